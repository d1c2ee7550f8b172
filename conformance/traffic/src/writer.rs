//! Writes a recording as a vector file, as it comes.

use std::fmt::NumBuffer;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::mpsc::Receiver;
use std::time::SystemTime;

use anyhow::{Result, anyhow};
use lockstep_model::commands::NULL;

use crate::entry::Entry;
use crate::entry::REQUIREMENT;
use crate::feed::Parcel;
use crate::transcribe::Transcriber;
use lockstep_model::stock::StockRequest;
use lockstep_suite::report::OWNER_ONLY;
use lockstep_suite::server::vector::FORMAT;
use lockstep_suite::text::{escape, escape_word, printable};
use lockstep_suite::vector::FORMAT_VERSION;

#[derive(Debug)]
pub(super) struct Writer {
    file: File,
    /// Up to the end of the last whole entry.
    length: u64,
    text: String,
    connection: Option<u32>,
    pub transcriber: Transcriber,
}

impl Writer {
    /// A recording cannot be made again, so none is ever replaced.
    pub fn create(path: &Path, server: &str) -> Result<Self> {
        let now = humantime::format_rfc3339_seconds(SystemTime::now());
        let text = format!(
            "{FORMAT} {FORMAT_VERSION}\n\ncase traffic/recording\nrequires {REQUIREMENT}\n\
             origin recorded from {} at {now}\ndisposable it writes an application's own keys\n",
            printable(server)
        );
        let create = || {
            let file = File::options().write(true).create_new(true).mode(OWNER_ONLY).open(path)?;
            let transcriber = Transcriber::default();
            let mut writer = Writer { file, length: 0, text, connection: None, transcriber };
            writer.flush().map(|()| writer)
        };
        create().map_err(|error: io::Error| match error.kind() {
            ErrorKind::AlreadyExists => {
                anyhow!("{} exists; remove it, or name another file", path.display())
            }
            _ => anyhow!("cannot write {}: {error}", path.display()),
        })
    }

    /// Writes until the feed ends. After an error the file still holds a whole recording.
    pub fn run(&mut self, parcels: Receiver<Parcel>) -> io::Result<()> {
        for parcel in parcels {
            for seen in parcel.iter() {
                self.transcriber.transcribe(seen).for_each(|entry| self.append(&entry));
            }
            self.flush()?;
        }
        self.file.sync_all()
    }

    fn flush(&mut self) -> io::Result<()> {
        if let Err(error) = self.file.write_all(self.text.as_bytes()) {
            return self.file.set_len(self.length).and(Err(error));
        }
        self.length += self.text.len() as u64;
        self.text.clear();
        Ok(())
    }

    fn append(&mut self, entry: &Entry<'_>) {
        let text = &mut self.text;
        if self.connection.replace(entry.connection) != Some(entry.connection) {
            text.extend(["on ", entry.connection.format_into(&mut NumBuffer::new()), "\n"]);
        }
        match StockRequest::parse(&entry.request) {
            Some(StockRequest { name, key, md5, value }) => {
                text.push_str(if entry.is_given { "given" } else { name });
                for word in [key, &md5].into_iter().filter(|word| !word.is_empty()) {
                    text.push(' ');
                    escape_word(word, text);
                }
                end_line(if entry.is_given && value.is_empty() { NULL } else { value }, text);
            }
            None => {
                text.push_str("send");
                end_line(&entry.request, text);
            }
        }
        if let Some(reply) = entry.reply.as_ref().filter(|_| !entry.is_given) {
            text.push_str("reply");
            end_line(reply, text);
        }
        if entry.is_refused() {
            text.push_str("disconnect\n");
        }
    }
}

fn end_line(argument: &[u8], text: &mut String) {
    if !argument.is_empty() {
        text.push(' ');
        escape(argument, text);
    }
    text.push('\n');
}
