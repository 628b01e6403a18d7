//! One piece of a verification, which one thread does.

use std::hash::{Hash, Hasher as StdHasher};
use std::ops::Range;
use std::sync::Arc;

use crate::catalog::{Blob, Check, Encoding, Entry, Layout};
use crate::dtype::DType;
use crate::dtype::ValueRules;
use crate::error::{Error, ErrorKind, Result};
use crate::layout;
use crate::shard::{JobKey, Shard};
use crate::support::digest::Hasher;
use crate::support::interrupt;
use crate::support::scratch::with_scratch_of;
use crate::support::verdict::Verdict;

/// Compressed blobs are read in pieces of whole frames, which then need no caching.
const DECODED_PIECE_BYTES: u64 = 16 << 20;

#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Job<'a> {
    shard: Same<'a, Shard>,
    work: Work<'a>,
}

#[derive(PartialEq, Eq, Hash)]
enum Work<'a> {
    Digest(Check),
    /// So many elements of a dtype, under [`ValueRules`].
    Values(&'a Blob, DType, u64),
    /// The indices of a sparse tensor, or the checksums of chunks.
    Layout(Same<'a, Entry>),
}

/// Compares by address.
struct Same<'a, T>(&'a T);

impl<T> PartialEq for Same<'_, T> {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl<T> Eq for Same<'_, T> {}

impl<T> Hash for Same<'_, T> {
    fn hash<H: StdHasher>(&self, state: &mut H) {
        std::ptr::hash(self.0, state);
    }
}

/// The digests of `entry` and of its parts.
pub(super) fn checks_of(entry: &Entry) -> impl Iterator<Item = &Check> {
    std::iter::once(entry).chain(&entry.extras().parts).flat_map(|array| &array.extras().checks)
}

/// Whether reading the last of its bytes checks them all.
pub(super) fn checks_itself(blob: &Blob) -> bool {
    matches!(blob.encoding, Encoding::Deflate { crc32: Some(_), .. })
}

impl<'a> Job<'a> {
    pub(super) fn for_digest(shard: &'a Shard, check: &Check) -> Self {
        Self { shard: Same(shard), work: Work::Digest(check.clone()) }
    }

    pub(crate) fn for_entry(shard: &'a Shard, entry: &'a Entry) -> impl Iterator<Item = Self> {
        let arrays = || std::iter::once(entry).chain(&entry.extras().parts);
        let digests = checks_of(entry).cloned().map(Work::Digest);
        let values = arrays().filter(|array| array.extras().strict_values).filter_map(|array| {
            let (Layout::Dense(dense), count) = (&array.layout, array.shape.iter().product()) else {
                return None;
            };
            ValueRules::apply_to(array.dtype, count).then_some(Work::Values(&dense.blob, array.dtype, count))
        });
        let has_structure = matches!(entry.layout, Layout::Sparse(_)) || entry.layout.has_checksums();
        let layout = has_structure.then_some(Work::Layout(Same(entry)));
        digests.chain(values).chain(layout).map(|work| Self { shard: Same(shard), work })
    }

    /// The digests of the whole files that `header` names.
    pub(crate) fn for_files(shard: &'a Shard) -> impl Iterator<Item = Self> {
        (1..).zip(&shard.catalog.files).filter_map(|(file, reference)| {
            let size = shard.origins[file as usize].source.as_ref()?.size();
            let check =
                Check { blob: Blob { file, ..Blob::raw(0, size) }, digest: reference.digest.clone()? };
            Some(Self { shard: Same(shard), work: Work::Digest(check) })
        })
    }

    pub(crate) fn size(&self) -> u64 {
        self.blob().map_or(0, Blob::decoded_length)
    }

    fn blob(&self) -> Option<&Blob> {
        match &self.work {
            Work::Digest(check) => Some(&check.blob),
            Work::Values(blob, ..) => Some(blob),
            Work::Layout(_) => None,
        }
    }

    pub(crate) fn verdict(&self) -> Arc<Verdict> {
        self.shard.0.verified.verdict(self.key())
    }

    fn key(&self) -> JobKey {
        match &self.work {
            Work::Digest(check) => JobKey::Digest(check.clone()),
            Work::Values(blob, ..) => JobKey::Address(std::ptr::from_ref(*blob).addr()),
            Work::Layout(entry) => JobKey::Address(std::ptr::from_ref(entry.0).addr()),
        }
    }

    pub(crate) fn run(&self) -> Result<()> {
        self.blame_file(|| self.check())
    }

    /// Runs the job, but a stream that checks this very digest is only read to its end, from wherever it is.
    pub(super) fn run_cheaply(&self) -> Result<()> {
        match self.blob() {
            Some(blob) if checks_itself(blob) => {
                let size = blob.decoded_length();
                self.blame_file(|| self.read(blob, size.saturating_sub(1)..size, |_| Ok(())))
            }
            _ => self.run(),
        }
    }

    /// Names the file in a failure of `work`.
    pub(super) fn blame_file(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let origin = &self.shard.0.origins[self.blob().map_or(0, |blob| blob.file as usize)];
        origin.source()?;
        work().map_err(|error| error.in_file(&origin.path))
    }

    fn check(&self) -> Result<()> {
        match &self.work {
            Work::Digest(check) => self.finish(check, Hasher::like(&check.digest), 0),
            Work::Values(blob, dtype, count) => {
                let mut rules = ValueRules::new(*dtype, *count);
                self.read(blob, 0..blob.decoded_length(), |piece| {
                    rules.broken_by(piece).map_or(Ok(()), |rule| Err(Error::malformed(rule)))
                })
            }
            Work::Layout(Same(entry @ Entry { layout: Layout::Chunked(chunked), .. })) => {
                layout::chunked::verify(entry, chunked, &self.shard.0.context)
            }
            Work::Layout(Same(entry)) => {
                let context = &self.shard.0.context;
                let first_read = layout::elements(entry, context).and_then(|elements| {
                    let dense = elements.open(&context.cache)?;
                    dense.read_at(0, &mut [0][..dense.size().min(1) as usize])
                });
                first_read
                    .or_else(|error| if error.kind() == ErrorKind::Unsupported { Ok(()) } else { Err(error) })
            }
        }
    }

    /// Compares the digest. `hasher` has had the bytes before `offset`, and gets the others here.
    pub(super) fn finish(
        &self,
        Check { blob, digest }: &Check,
        mut hasher: Hasher,
        offset: u64,
    ) -> Result<()> {
        self.hash(blob, offset..blob.decoded_length(), &mut hasher)?;
        let found = hasher.finish();
        if found == *digest {
            return Ok(());
        }
        let message = format!("digest mismatch: the bytes give {found}, but {digest} is recorded");
        Err(Error::new(ErrorKind::DigestMismatch, message))
    }

    pub(super) fn hash(&self, blob: &Blob, range: Range<u64>, hasher: &mut Hasher) -> Result<()> {
        self.read(blob, range, |piece| {
            hasher.update(piece);
            Ok(())
        })
    }

    fn read(&self, blob: &Blob, range: Range<u64>, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        if range.is_empty() {
            return Ok(());
        }
        let source = layout::open_blob(blob, &self.shard.0.context)?;
        let piece_bytes = match blob.encoding == Encoding::Raw || source.is_sequential() {
            true => source.best_read_bytes() as u64,
            false => DECODED_PIECE_BYTES,
        };
        with_scratch_of(piece_bytes.min(range.end - range.start) as usize, |buffer| {
            let step = buffer.len();
            range.clone().step_by(step).try_for_each(|offset| {
                interrupt::check()?;
                let piece = &mut buffer[..(range.end - offset).min(step as u64) as usize];
                source.read_at(offset, piece)?;
                visit(piece)
            })
        })
    }
}
