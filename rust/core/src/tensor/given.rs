//! Tensors that were given to a checkpoint under new names, and where a tensor in memory lies.

use std::ops::Range;

use super::{Kind, Tensor};
use crate::catalog::Layout;

#[derive(Clone, Copy)]
pub(super) struct Given {
    /// Its place among the given tensors, counted from one.
    number: usize,
    /// Where its bytes started in their source, if they were one piece of one.
    start: Option<u64>,
}

impl Tensor {
    /// It as the tensor `name` of a checkpoint that is put together from others. `number` counts those from one.
    pub(crate) fn given_as(self, name: &str, number: usize) -> Self {
        let given = Given { number, start: self.source_range().map(|range| range.start) };
        Self { given: Some(given), ..self.known_as(name) }
    }

    /// The number of the [`Source`](crate::Source) in which its row-major bytes lie in one piece, and where they start
    /// there. A checkpoint's own source is 0. Each tensor that was given to a checkpoint counts as a source too.
    #[doc(hidden)]
    pub fn place_in_memory(&self) -> Option<(usize, u64)> {
        let start = self.source_range()?.start;
        match (self.given, &self.kind) {
            (Some(given), _) => Some((given.number, start.saturating_sub(given.start?))),
            (None, Kind::Stored(stored)) => match &stored.entry().layout {
                Layout::Dense(dense) if dense.blob.file == 0 => Some((0, start)),
                _ => None,
            },
            (None, _) => None,
        }
    }

    /// Where its row-major bytes lie in the [`Source`](crate::Source) that it came from, if they lie there in one piece. It
    /// is `None` for a tensor from a file, which has a [`file_range`](Self::file_range).
    #[doc(hidden)]
    pub fn source_range(&self) -> Option<Range<u64>> {
        let (origin, range) = self.in_one_piece().ok()?;
        origin.on_disk().is_none().then_some(range)
    }
}
