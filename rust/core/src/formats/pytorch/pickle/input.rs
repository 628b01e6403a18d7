//! The bytes of a pickle, with a position for messages.

use std::fmt::Display;
use std::io::{self, BufRead, Read};

use crate::error::{Error, Result};
use crate::limits;

/// Longer than any name or number that is written as a line.
const LINE_BYTES: u64 = 4096;

pub(super) struct Input<'a, R> {
    reader: &'a mut R,
    position: u64,
}

impl<'a, R: BufRead> Input<'a, R> {
    pub(super) fn new(reader: &'a mut R) -> Self {
        Self { reader, position: 0 }
    }

    pub(super) fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.reader.read_exact(&mut bytes).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => self.truncated(),
            _ => error.into(),
        })?;
        self.position += N as u64;
        Ok(bytes)
    }

    /// An unsigned integer of `N` bytes.
    pub(super) fn number<const N: usize>(&mut self) -> Result<u64> {
        let mut wide = [0; 8];
        wide[..N].copy_from_slice(&self.array::<N>()?);
        Ok(u64::from_le_bytes(wide))
    }

    /// A length of `N` bytes, and then that many. Memory is taken only as they arrive.
    pub(super) fn counted<const N: usize>(&mut self) -> Result<Vec<u8>> {
        let length = self.number::<N>()?;
        let end = self.position.saturating_add(length);
        if end > limits::PICKLE_BYTES {
            return Err(Error::limit(
                "the size of the pickle",
                format!("at least {end}"),
                limits::PICKLE_BYTES,
            ));
        }
        let mut bytes = Vec::with_capacity(length.min(LINE_BYTES) as usize);
        self.position += self.reader.take(length).read_to_end(&mut bytes)? as u64;
        if self.position < end { Err(self.truncated()) } else { Ok(bytes) }
    }

    pub(super) fn line(&mut self) -> Result<String> {
        let mut bytes = Vec::new();
        let length = self.reader.take(LINE_BYTES).read_until(b'\n', &mut bytes)? as u64;
        self.position += length;
        match bytes.pop() {
            Some(b'\n') => String::from_utf8(bytes).map_err(|_| self.damaged("a line is not UTF-8")),
            _ if length == LINE_BYTES => Err(self.damaged("a line does not end")),
            _ => Err(self.truncated()),
        }
    }

    pub(super) fn damaged(&self, cause: impl Display) -> Error {
        Error::malformed(format!("the pickle is damaged before its byte {}: {cause}", self.position))
    }

    fn truncated(&self) -> Error {
        Error::malformed("the file is truncated inside a pickle; download or copy it again")
    }
}
