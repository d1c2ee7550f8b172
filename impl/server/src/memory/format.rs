//! The bytes of a snapshot. docs/run-the-server.md describes them, and later releases must read them.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};

use crc32fast::Hasher;

use crate::Failure;

const NAME: &[u8] = b"lockstep-snapshot ";
const VERSION: &[u8] = b"1\n";
/// In place of a key's length.
const END: u32 = u32::MAX;
const BUFFER_BYTES: usize = 256 << 10;
/// Writing a whole snapshot to disk in one burst can stall a virtual machine, and its clients.
const SYNC_BYTES: usize = 4 << 20;

pub(super) struct Writer<'f> {
    file: BufWriter<&'f File>,
    checksum: Hasher,
    unsynced: usize,
}

impl<'f> Writer<'f> {
    pub fn new(file: &'f File) -> io::Result<Self> {
        let file = BufWriter::with_capacity(BUFFER_BYTES, file);
        let mut writer = Writer { file, checksum: Hasher::new(), unsynced: 0 };
        writer.write([NAME, VERSION]).map(|()| writer)
    }

    pub fn entry(&mut self, key: &[u8], value: &[u8]) -> io::Result<()> {
        let length = |bytes: &[u8]| match u32::try_from(bytes.len()) {
            Ok(length) if length != END => Ok(length.to_be_bytes()),
            _ => Err(io::Error::other("a key or a value has 4 GiB or more")),
        };
        if self.unsynced >= SYNC_BYTES {
            self.file.get_ref().sync_data()?;
            self.unsynced = 0;
        }
        self.unsynced += key.len() + value.len();
        self.write([&length(key)?, key, &length(value)?, value])
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.write([&END.to_be_bytes()])?;
        self.file.write_all(&self.checksum.finalize().to_be_bytes())?;
        self.file.flush()
    }

    fn write<const N: usize>(&mut self, parts: [&[u8]; N]) -> io::Result<()> {
        parts.iter().for_each(|part| self.checksum.update(part));
        parts.iter().try_for_each(|part| self.file.write_all(part))
    }
}

/// Hands each key and value of a snapshot to `visit`, once its checksum is known to be right.
pub fn read_snapshot(
    mut file: &File,
    mut visit: impl FnMut(&[u8], &[u8]) -> Result<(), Failure>,
) -> Result<(), Failure> {
    verify(file)?;
    io::Seek::seek(&mut file, io::SeekFrom::Start((NAME.len() + VERSION.len()) as u64))?;
    let mut file = BufReader::with_capacity(BUFFER_BYTES, file);
    let mut field = |bytes: &mut Vec<u8>| -> Result<bool, Failure> {
        let mut length = [0; 4];
        file.read_exact(&mut length)?;
        let length = u32::from_be_bytes(length);
        bytes.clear();
        let is_whole = length == END
            || file.by_ref().take(length.into()).read_to_end(bytes)? == length as usize;
        is_whole.ok_or("it is damaged: an entry runs past its end")?;
        Ok(length != END)
    };
    let (mut key, mut value) = (Vec::new(), Vec::new());
    while field(&mut key)? {
        field(&mut value)?;
        visit(&key, &value)?;
    }
    Ok(())
}

fn verify(file: &File) -> Result<(), Failure> {
    let mut checksum = [0; 4];
    let covered = file.metadata()?.len().saturating_sub(checksum.len() as u64);
    let mut body = BufReader::with_capacity(BUFFER_BYTES, file).take(covered);
    let rest = body.fill_buf()?.strip_prefix(NAME).ok_or("it is damaged, or is not a snapshot")?;
    if !rest.starts_with(VERSION) {
        let version = rest.iter().take(9).take_while(|byte| byte.is_ascii_digit());
        let version = String::from_iter(version.map(|digit| char::from(*digit)));
        return Err(format!("it has format version `{version}`, and this release reads 1").into());
    }
    let mut hasher = Hasher::new();
    while let bytes @ [_, ..] = body.fill_buf()? {
        let count = (hasher.update(bytes), bytes.len()).1;
        body.consume(count);
    }
    body.into_inner().read_exact(&mut checksum)?;
    let is_right = hasher.finalize().to_be_bytes() == checksum;
    Ok(is_right.ok_or("it is damaged or cut short: its checksum is wrong")?)
}
