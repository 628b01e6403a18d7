//! A file on a server, of which warming keeps ranges in a temporary file.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::RwLock;

use super::{ReadAt, checked_range, read_each};
use crate::error::{Error, Result};
use crate::sys;

/// Where the remote files of one checkpoint keep their ranges, end to end. The system removes the file when the checkpoint
/// is closed, or the process dies.
#[derive(Default)]
pub(crate) struct KeptBytes {
    state: RwLock<State>,
    size: AtomicU64,
}

#[derive(Default)]
enum State {
    #[default]
    Unused,
    Open(Arc<File>),
    Closed,
}

impl KeptBytes {
    pub(crate) fn close(&self) {
        *self.state.write() = State::Closed;
    }

    fn file(&self) -> Result<Arc<File>> {
        if let State::Open(file) = &*self.state.read() {
            return Ok(Arc::clone(file));
        }
        let mut state = self.state.write();
        let file = match &*state {
            State::Unused => Arc::new(tempfile::tempfile()?),
            State::Open(file) => Arc::clone(file),
            State::Closed => return Err(Error::closed()),
        };
        *state = State::Open(Arc::clone(&file));
        Ok(file)
    }

    /// Says where the bytes start.
    fn append(&self, bytes: &[u8]) -> Result<u64> {
        let offset = self.size.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        sys::write_all_at(&*self.file()?, offset, bytes)?;
        Ok(offset)
    }
}

pub(crate) struct RemoteFile {
    path: PathBuf,
    server: Box<dyn ReadAt>,
    kept_bytes: Arc<KeptBytes>,
    /// By their starts. They do not overlap.
    kept_ranges: RwLock<BTreeMap<u64, Kept>>,
}

struct Kept {
    end: u64,
    /// In the temporary file.
    offset: u64,
}

/// A range of the file, and where it starts in the temporary file if it is kept.
type Stretch = (Range<u64>, Option<u64>);

impl RemoteFile {
    pub(crate) fn new(path: &Path, server: impl ReadAt + 'static, kept_bytes: &Arc<KeptBytes>) -> Self {
        let kept_bytes = Arc::clone(kept_bytes);
        Self { path: path.to_owned(), server: Box::new(server), kept_bytes, kept_ranges: RwLock::default() }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn check_open(&self) -> Result<()> {
        if matches!(*self.kept_bytes.state.read(), State::Closed) { Err(Error::closed()) } else { Ok(()) }
    }

    /// Fetches and keeps what is not yet kept of `ranges`, which fit in memory, and says how many bytes that was.
    pub(crate) fn keep(&self, ranges: &[Range<u64>]) -> Result<u64> {
        let missing: Vec<_> = ranges.iter().flat_map(|range| self.missing(range.clone())).collect();
        let mut bytes = vec![0; missing.iter().map(|range| (range.end - range.start) as usize).sum()];
        match &missing[..] {
            [] => return Ok(0),
            [only] => self.server.read_at(only.start, &mut bytes)?,
            several => self.server.read_ranges(several, &mut bytes)?,
        }
        let cannot_keep =
            |error: Error| error.with_note("warming keeps it in the temporary folder").in_file(&self.path);
        let mut offset = self.kept_bytes.append(&bytes).map_err(cannot_keep)?;
        let mut kept_ranges = self.kept_ranges.write();
        for range in missing {
            // Another warming may have kept a part meanwhile.
            for (part, _) in
                stretches(&kept_ranges, range.clone()).into_iter().filter(|(_, kept)| kept.is_none())
            {
                kept_ranges
                    .insert(part.start, Kept { end: part.end, offset: offset + part.start - range.start });
            }
            offset += range.end - range.start;
        }
        Ok(bytes.len() as u64)
    }

    fn missing(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> + use<> {
        let all = stretches(&self.kept_ranges.read(), range);
        all.into_iter().filter_map(|(range, kept)| kept.is_none().then_some(range))
    }
}

/// Cuts `range` wherever a kept range begins or ends.
fn stretches(kept_ranges: &BTreeMap<u64, Kept>, range: Range<u64>) -> Vec<Stretch> {
    let mut all = Vec::new();
    let mut start = range.start;
    while start < range.end {
        let (end, offset) = match kept_ranges.range(..=start).next_back().filter(|(_, kept)| kept.end > start)
        {
            Some((kept_start, kept)) => (kept.end.min(range.end), Some(kept.offset + start - kept_start)),
            None => (kept_ranges.range(start..range.end).next().map_or(range.end, |(next, _)| *next), None),
        };
        all.push((start..end, offset));
        start = end;
    }
    all
}

impl ReadAt for RemoteFile {
    fn size(&self) -> u64 {
        self.server.size()
    }

    fn read_at(&self, offset: u64, dst: &mut [u8]) -> Result<()> {
        let mut read = || {
            let range = checked_range("a read", offset, dst.len() as u64, self.size())?;
            let all = stretches(&self.kept_ranges.read(), range);
            all.into_iter().try_for_each(|(range, kept)| {
                let part = &mut dst[(range.start - offset) as usize..(range.end - offset) as usize];
                match kept {
                    Some(kept) => Ok(sys::read_exact_at(&*self.kept_bytes.file()?, kept, part)?),
                    None => self.server.read_at(range.start, part),
                }
            })
        };
        read().map_err(|error: Error| error.in_file(&self.path))
    }

    fn best_read_bytes(&self) -> usize {
        self.server.best_read_bytes()
    }

    fn read_ranges(&self, ranges: &[Range<u64>], dst: &mut [u8]) -> Result<()> {
        ranges.iter().for_each(|range| self.prefetch(range.clone()));
        read_each(self, ranges, dst)
    }

    fn read_if_cached(&self, offset: u64, dst: &mut [u8]) -> Result<bool> {
        if self.missing(offset..offset.saturating_add(dst.len() as u64)).next().is_some() {
            return Ok(false);
        }
        self.read_at(offset, dst).map(|()| true)
    }

    fn prefetch(&self, range: Range<u64>) {
        self.missing(range).for_each(|range| self.server.prefetch(range));
    }

    fn remote(self: Arc<Self>) -> Option<Arc<RemoteFile>> {
        Some(self)
    }
}
