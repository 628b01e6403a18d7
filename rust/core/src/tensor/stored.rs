//! Tensors that one shard's catalog describes.

use std::sync::Arc;

use smallvec::SmallVec;

use super::digests::{Verdicts, verdicts_of};
use super::{Kind, Tensor};
use crate::catalog::Entry;
use crate::error::{Error, ErrorKind, Result};
use crate::layout::{self, Elements};
use crate::shard::Shard;
use crate::store::{DiskFile, ReadAt};
use crate::support::verdict::Verdict;

/// An entry of a shard, or a part of one.
#[derive(Clone)]
pub(crate) struct Stored {
    shard: Arc<Shard>,
    /// Its position in the shard's entries.
    position: usize,
    /// Its position among that entry's parts, if it is one.
    part: Option<usize>,
    /// The local files that hold its bytes.
    files: SmallVec<[Arc<DiskFile>; 1]>,
    verdicts: Option<Verdicts>,
}

impl Tensor {
    /// The tensor at `position` in the entries of `shard`.
    pub(crate) fn open(shard: &Arc<Shard>, position: usize) -> Result<Self> {
        let entry = &shard.catalog.entries[position];
        if let Some(missing) = shard.missing_for(entry) {
            missing.source().map_err(|error| error.in_tensor(&entry.name))?;
        }
        Stored::new(shard, position, None).open()
    }
}

impl Stored {
    fn new(shard: &Arc<Shard>, position: usize, part: Option<usize>) -> Self {
        let stored =
            Self { shard: Arc::clone(shard), position, part, files: SmallVec::new(), verdicts: None };
        Self {
            files: files_of(shard, stored.entry()),
            verdicts: verdicts_of(shard, stored.entry()),
            ..stored
        }
    }

    pub(crate) fn files(&self) -> &[Arc<DiskFile>] {
        &self.files
    }

    /// One for each digest that is to be checked.
    pub(super) fn verdicts(&self) -> &[Arc<Verdict>] {
        self.verdicts.as_deref().unwrap_or_default()
    }

    pub(crate) fn shard(&self) -> &Shard {
        &self.shard
    }

    pub(crate) fn entry(&self) -> &Entry {
        let entry = &self.shard.catalog.entries[self.position];
        self.part.map_or(entry, |part| &entry.extras().parts[part])
    }

    pub(super) fn parts(&self) -> impl Iterator<Item = Self> {
        let count = if self.part.is_none() { self.entry().extras().parts.len() } else { 0 };
        (0..count).map(|part| Self::new(&self.shard, self.position, Some(part)))
    }

    pub(crate) fn named(&self, error: Error) -> Error {
        error.in_file(&self.shard.origins[0].path).in_tensor(&self.shard.catalog.entries[self.position].name)
    }

    pub(super) fn open(self) -> Result<Tensor> {
        let entry = self.entry();
        let dtype = entry.dtype;
        let (elements, bytes) = match self.decoded() {
            Ok(decoded) => decoded,
            // What cannot be decoded still has a description, and perhaps parts.
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                let size = dtype.size_in_bytes(entry.shape.iter().product()).unwrap_or(0);
                let refusal: Arc<dyn ReadAt> = Arc::new(Refusal { size, reason: error.to_string() });
                (Elements::row_major(Arc::clone(&refusal), dtype, &entry.shape), refusal)
            }
            Err(error) => return Err(self.named(error.in_tensor(&entry.name))),
        };
        Ok(Tensor::new(Kind::Stored(self), dtype, elements, bytes))
    }

    fn decoded(&self) -> Result<(Elements, Arc<dyn ReadAt>)> {
        let context = &self.shard.context;
        let elements = layout::elements(self.entry(), context)?;
        let bytes = elements.open(&context.cache)?;
        Ok((elements, bytes))
    }
}

fn files_of(shard: &Shard, entry: &Entry) -> SmallVec<[Arc<DiskFile>; 1]> {
    let mut numbers = SmallVec::<[u32; 1]>::new();
    if shard.origins.len() == 1 {
        numbers.push(0);
    } else {
        entry.for_each_blob(&mut |blob| numbers.push(blob.file));
        numbers.sort_unstable();
        numbers.dedup();
    }
    numbers.into_iter().filter_map(|number| Some(shard.origins[number as usize].on_disk()?.file)).collect()
}

/// The bytes of a tensor that is listed but cannot be decoded.
struct Refusal {
    size: u64,
    reason: String,
}

impl ReadAt for Refusal {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, _: u64, _: &mut [u8]) -> Result<()> {
        Err(Error::unsupported(self.reason.clone()))
    }
}
