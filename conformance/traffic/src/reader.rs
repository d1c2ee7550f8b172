//! Reads a recording one entry at a time.

use std::fs::File;
use std::io::BufReader;

use anyhow::{Result, anyhow};
use lockstep_model::commands::TRUE;
use lockstep_model::frame;
use lockstep_php::Document;

use crate::entry::Entry;
use crate::entry::REQUIREMENT;
use lockstep_suite::namespace::Namespace;
use lockstep_suite::server::script::{Action, Expectation};
use lockstep_suite::server::vector::action;
use lockstep_suite::text::{Scope, number};
use lockstep_suite::vector::{Line, LineReader};

const NOT_RECORDED: &str = "a recording holds only `on`, `given`, `disconnect`, and requests that are each followed by their `reply`";

#[derive(Debug)]
pub(super) struct Reader {
    lines: LineReader<BufReader<File>>,
    namespace: Namespace,
    connection: u32,
    /// The file ends in the middle of an entry, as when the recorder's machine went down.
    pub is_cut_short: bool,
}

impl Reader {
    /// Reads on after the first line. `None` if the file is an ordinary vector file.
    pub fn open(mut lines: LineReader<BufReader<File>>) -> Result<Option<Self>> {
        while let Some(line) = lines.next_line()? {
            match &*line.word {
                "requires" if line.rest == REQUIREMENT => {
                    let namespace = Namespace::fresh();
                    return Ok(Some(Reader {
                        lines,
                        namespace,
                        connection: 0,
                        is_cut_short: false,
                    }));
                }
                "case" | "origin" | "disposable" => {}
                _ => break,
            }
        }
        Ok(None)
    }

    pub fn next_entry(&mut self) -> Result<Option<Entry<'static>>> {
        let entry = self.read_entry();
        self.is_cut_short |= entry.is_err() && self.lines.is_unterminated();
        if self.is_cut_short { Ok(None) } else { entry }
    }

    fn read_entry(&mut self) -> Result<Option<Entry<'static>>> {
        let line = loop {
            let Some(line) = self.lines.next_line()? else { return Ok(None) };
            match &*line.word {
                "on" => {
                    self.connection = number(&line.rest).map_err(|cause| self.lines.error(cause))?
                }
                "origin" | "disposable" | "disconnect" => {}
                _ => break line,
            }
        };
        let Action::Send(request) = self.action(&line)? else {
            return Err(self.lines.error(NOT_RECORDED));
        };
        let is_given = line.word == "given";
        self.is_cut_short = is_given && self.is_cut(&request);
        let reply = match &*request {
            frame::PING => None,
            _ if is_given => Some(TRUE.into()),
            _ => Some(self.reply()?.into()),
        };
        let (connection, line) = (self.connection, self.lines.number());
        Ok(Some(Entry { connection, request: request.into(), reply, is_given, line }))
    }

    fn reply(&mut self) -> Result<Vec<u8>> {
        let line = self.lines.next_line()?;
        self.is_cut_short = line.is_none();
        match self.action(&line.ok_or_else(|| anyhow!("the last request has no reply"))?)? {
            Action::Expect(Expectation::Reply(reply)) => {
                self.is_cut_short = self.is_cut(&reply);
                Ok(reply)
            }
            _ => Err(self.lines.error("expected the `reply` to the request above")),
        }
    }

    /// Whether the file ended before the last line's value did.
    fn is_cut(&self, value: &[u8]) -> bool {
        self.lines.is_unterminated() && Document::parse(value).is_err()
    }

    fn action(&self, line: &Line) -> Result<Action> {
        if matches!(&*line.word, "case" | "requires" | "repeat" | "either" | "or" | "end") {
            return Err(self.lines.error(NOT_RECORDED));
        }
        let scope = Scope { namespace: &self.namespace, round: None };
        action(line, |text| scope.expand(text))
            .map_err(|cause| self.lines.error(format!("{cause:#}")))
    }
}
