//! Where a plan gets its bytes: from the tensor, or straight from the parts of one that is split by rows.
//!
//! Offsets here count from the start of the plan's tensor.

use std::ops::Range;
use std::sync::OnceLock;

use crate::error::Result;
use crate::store::SourceReader;
use crate::sys;
use crate::tensor::digests::SMALL_BYTES;
use crate::tensor::{Concat, Tensor};

pub(super) enum Sources<'a> {
    One(Source<'a>),
    /// Each is opened for the first of its rows, so a read costs nothing for the parts that it does not touch.
    Parts(&'a Concat, Box<[OnceLock<Source<'a>>]>),
}

pub(super) struct Source<'a> {
    pub tensor: &'a Tensor,
    start: u64,
    pub reader: SourceReader<'a>,
}

impl<'a> Sources<'a> {
    /// For a read of `bytes`, whose digests this checks.
    #[inline]
    pub(super) fn of_range(tensor: &'a Tensor, bytes: Range<u64>) -> Result<Self> {
        let Some(concat) = tensor.split_by_rows().filter(|_| !bytes.is_empty()) else {
            tensor.prepare_read(bytes)?;
            return Ok(Self::of_tensor(tensor));
        };
        let number = concat.bytes.part_at(bytes.start);
        let Range { start, end } = concat.bytes.run_of(number);
        if bytes.end <= end {
            let part = &concat.parts()[number];
            part.prepare_read(bytes.start - start..bytes.end - start)?;
            return Ok(Self::One(Source::new(part, start)));
        }
        concat
            .bytes
            .shares_of(bytes)
            .try_for_each(|(number, share)| concat.parts()[number].prepare_read(share))?;
        Ok(Self::of_parts(concat))
    }

    /// For a gather. The digest of a small part is checked when that is opened.
    pub(super) fn of_rows(tensor: &'a Tensor) -> Self {
        tensor.split_by_rows().map_or_else(|| Self::of_tensor(tensor), Self::of_parts)
    }

    #[inline]
    pub(super) fn of_tensor(tensor: &'a Tensor) -> Self {
        Self::One(Source::new(tensor, 0))
    }

    fn of_parts(concat: &'a Concat) -> Self {
        Self::Parts(concat, concat.parts().iter().map(|_| OnceLock::new()).collect())
    }

    /// The number of the source that has the byte at `offset`, which this opens, and where that source ends.
    #[inline]
    pub(super) fn open_at(&self, offset: u64) -> Result<(usize, u64)> {
        let Self::Parts(concat, opened) = self else { return Ok((0, u64::MAX)) };
        let number = concat.bytes.part_at(offset);
        let bytes = concat.bytes.run_of(number);
        if opened[number].get().is_none() {
            let part = &concat.parts()[number];
            part.check_digests(SMALL_BYTES)?;
            opened[number].get_or_init(|| Source::new(part, bytes.start));
        }
        Ok((number, bytes.end))
    }

    /// One that [`open_at`](Self::open_at) has given.
    #[inline]
    pub(super) fn get(&self, number: usize) -> &Source<'a> {
        match self {
            Self::One(source) => source,
            Self::Parts(_, opened) => opened[number].get().expect("it has been opened"),
        }
    }

    /// Fails if a file that has been read was written over.
    #[inline]
    pub(super) fn check_unchanged(&self) -> Result<()> {
        let now = sys::tick();
        let check = |source: &Source| source.tensor.check_unchanged_at(now);
        match self {
            Self::One(source) => check(source),
            Self::Parts(_, opened) => opened.iter().filter_map(OnceLock::get).try_for_each(check),
        }
    }
}

impl<'a> Source<'a> {
    #[inline]
    fn new(tensor: &'a Tensor, start: u64) -> Self {
        Self { tensor, start, reader: tensor.reader() }
    }

    /// Where `bytes` of the plan's tensor lie for [`reader`](Self::reader).
    #[inline]
    pub(super) fn own(&self, bytes: Range<u64>) -> Range<u64> {
        bytes.start - self.start..bytes.end - self.start
    }
}
