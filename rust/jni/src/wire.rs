//! The bytes that cross the bridge; Kotlin's `WireReader` and `WireWriter` are the other end.
//!
//! Numbers are little-endian. A list is an `i32` count and its items; text is the list of its UTF-8 bytes.

use std::path::{Path, PathBuf};

use jni::Env;
use jni::objects::JByteArray;
use tensormap::{DType, Error, ErrorKind};

use crate::entry::Result;
use crate::jvm;

#[derive(Default)]
pub(crate) struct Writer(Vec<u8>);

impl Writer {
    pub(crate) fn with_capacity(bytes: usize) -> Self {
        Self(Vec::with_capacity(bytes))
    }

    pub(crate) fn byte(&mut self, value: u8) -> &mut Self {
        self.0.push(value);
        self
    }

    /// One that does not fit makes the whole too long for [`finish`](Self::finish).
    pub(crate) fn count(&mut self, count: usize) -> &mut Self {
        self.0.extend((count as u32).to_le_bytes());
        self
    }

    pub(crate) fn long(&mut self, value: u64) -> &mut Self {
        self.0.extend(value.to_le_bytes());
        self
    }

    pub(crate) fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.count(bytes.len()).0.extend_from_slice(bytes);
        self
    }

    pub(crate) fn text(&mut self, text: &str) -> &mut Self {
        self.bytes(text.as_bytes())
    }

    /// The system's own bytes on Unix, and UTF-8 on Windows.
    pub(crate) fn path(&mut self, path: &Path) -> &mut Self {
        self.bytes(path.as_os_str().as_encoded_bytes())
    }

    pub(crate) fn paths<'a>(&mut self, paths: impl ExactSizeIterator<Item = &'a Path>) -> &mut Self {
        self.count(paths.len());
        paths.fold(self, |writer, path| writer.path(path))
    }

    /// A tensor's name, its dtype by position in [`DType::all`], its shape and its size in bytes.
    pub(crate) fn description(
        &mut self,
        name: &str,
        dtype: DType,
        shape: &[u64],
        size_in_bytes: u64,
    ) -> &mut Self {
        self.text(name).byte(dtype_position(dtype)).shape(shape).long(size_in_bytes)
    }

    pub(crate) fn shape(&mut self, shape: &[u64]) -> &mut Self {
        shape.iter().fold(self.count(shape.len()), |writer, size| writer.long(*size))
    }

    /// What another writer wrote, as a list of bytes, so that a reader can skip it.
    pub(crate) fn nested(&mut self, other: &Self) -> &mut Self {
        self.bytes(&other.0)
    }

    pub(crate) fn finish<'local>(&self, env: &mut Env<'local>) -> Result<JByteArray<'local>> {
        if self.0.len() > i32::MAX as usize - 8 {
            return Err(
                Error::new(ErrorKind::LimitExceeded, "the answer is too large for a JVM array").into()
            );
        }
        jvm::new_byte_array(env, &self.0)
    }
}

/// Reads what Kotlin wrote. Running past the end is a bug there, and panics.
pub(crate) struct Reader {
    bytes: Vec<u8>,
    position: usize,
}

impl Reader {
    pub(crate) fn of(env: &mut Env<'_>, array: JByteArray<'_>) -> Result<Self> {
        Ok(Self { bytes: env.convert_byte_array(array)?, position: 0 })
    }

    fn take(&mut self, length: usize) -> &[u8] {
        self.position += length;
        &self.bytes[self.position - length..self.position]
    }

    fn array<const N: usize>(&mut self) -> [u8; N] {
        self.take(N).try_into().expect("the length is N")
    }

    pub(crate) fn count(&mut self) -> usize {
        u32::from_le_bytes(self.array()) as usize
    }

    pub(crate) fn long(&mut self) -> i64 {
        i64::from_le_bytes(self.array())
    }

    pub(crate) fn bytes(&mut self) -> &[u8] {
        let length = self.count();
        self.take(length)
    }

    pub(crate) fn text(&mut self) -> String {
        String::from_utf8_lossy(self.bytes()).into_owned()
    }

    /// What Kotlin's `dtypeAndShape` wrote.
    pub(crate) fn dtype_and_shape(&mut self) -> (DType, Vec<u64>) {
        let dtype = DType::all().nth(self.count()).expect("Kotlin has its dtypes from here");
        (dtype, self.list(|shape| shape.long() as u64))
    }

    pub(crate) fn path(&mut self) -> PathBuf {
        #[cfg(unix)]
        return <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(self.bytes()).into();
        #[cfg(not(unix))]
        return self.text().into();
    }

    pub(crate) fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.count()).map(|_| item(self)).collect()
    }
}

pub(crate) fn dtype_position(dtype: DType) -> u8 {
    DType::all().position(|known| known == dtype).unwrap_or_default() as u8
}

/// The text in an array of UTF-8 bytes.
pub(crate) fn text(env: &mut Env<'_>, array: JByteArray<'_>) -> Result<String> {
    Ok(String::from_utf8_lossy(&env.convert_byte_array(array)?).into_owned())
}
