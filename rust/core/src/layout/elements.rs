//! A tensor or a view of one, as an offset and strides into some bytes.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use super::cache::{Cache, Owner};
use super::runs::Runs;
use super::strided::Strided;
use super::tiled::Tiled;
use super::transform::Transform;
use crate::catalog::{Dense, Shape};
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::store::{ReadAt, Slice};

/// Cutting one of these reads nothing, and gives another over the same bytes.
#[derive(Clone)]
pub(crate) struct Elements {
    source: Arc<dyn ReadAt>,
    /// Where element 0 lies in `source`.
    byte_offset: u64,
    dtype: DType,
    shape: Shape,
    /// In elements, as are `first` and `end`.
    strides: Shape,
    first: u64,
    /// One past the last element of the uncut tensor. Only there may a view end inside a byte.
    end: u64,
    transform: Transform,
    /// Stands for `source` in the cache.
    owner: Owner,
}

/// A matrix in the order in which it is stored.
pub(crate) struct StoredMatrix {
    /// Little-endian elements, among which the matrix lies.
    pub bytes: Arc<dyn ReadAt>,
    /// In elements.
    pub first: u64,
    pub row_step: u64,
    /// Whether the stored rows are the view's columns.
    pub is_transposed: bool,
}

impl Elements {
    /// `source` holds a validated tensor, row-major and little-endian.
    pub(crate) fn row_major(source: Arc<dyn ReadAt>, dtype: DType, shape: &Shape) -> Self {
        let strides = row_major_strides(shape);
        let end = shape.iter().product();
        let transform = Transform::default();
        Self {
            source,
            byte_offset: 0,
            dtype,
            shape: shape.clone(),
            strides,
            first: 0,
            end,
            transform,
            owner: Owner::unique(),
        }
    }

    /// `source` is the decoded blob of `dense`.
    pub(super) fn dense(source: Arc<dyn ReadAt>, dense: &Dense, dtype: DType, shape: &Shape) -> Result<Self> {
        let mut elements = Self::row_major(source, dtype, shape);
        if elements.count() > 0 {
            elements.byte_offset = dense.byte_offset;
            elements.transform = Transform::of(dense, dtype)?;
            if let Some(strides) = &dense.strides {
                elements.strides = Shape::from_slice(strides);
            }
        }
        Ok(elements)
    }

    pub(super) fn owned_by(self, owner: Owner) -> Self {
        Self { owner, ..self }
    }

    pub(crate) fn shape(&self) -> &[u64] {
        &self.shape
    }

    pub(crate) fn count(&self) -> u64 {
        self.shape.iter().product()
    }

    /// Whether the stored bytes are already the little-endian values.
    pub(crate) fn is_as_stored(&self) -> bool {
        self.transform.is_identity()
    }

    /// Keeps `range` of `axis`. Both must be in bounds.
    pub(crate) fn narrow(mut self, axis: usize, range: Range<u64>) -> Self {
        self.shape[axis] = range.end - range.start;
        // The strides of an empty tensor were never validated.
        self.first = if self.count() > 0 { self.first + range.start * self.strides[axis] } else { 0 };
        self
    }

    /// Swaps two axes, which must exist.
    pub(crate) fn transpose(mut self, axis_a: usize, axis_b: usize) -> Self {
        self.shape.swap(axis_a, axis_b);
        self.strides.swap(axis_a, axis_b);
        self
    }

    /// Where its first and its last element lie in the uncut tensor. It must not be empty.
    pub(crate) fn corners(&self) -> [u64; 2] {
        let reach: u64 = self.shape.iter().zip(&self.strides).map(|(size, stride)| (size - 1) * stride).sum();
        [self.first, self.first + reach]
    }

    /// The same elements in another shape. They must be one run, and as many as `shape` has.
    pub(crate) fn reshape(self, shape: &[u64]) -> Self {
        Self { shape: shape.into(), strides: row_major_strides(shape), ..self }
    }

    /// Removes an axis of size 1.
    pub(crate) fn squeeze(mut self, axis: usize) -> Self {
        self.shape.remove(axis);
        self.strides.remove(axis);
        self
    }

    /// How this matrix, which is not empty, lies in its source. `None` if neither of its axes is contiguous there.
    pub(crate) fn as_stored_matrix(&self) -> Result<Option<StoredMatrix>> {
        let (row_step, is_transposed) = match self.strides[..] {
            [row_step, 1] => (row_step, false),
            [1, row_step] => (row_step, true),
            _ => return Ok(None),
        };
        let stored = Slice::new(&self.source, self.byte_offset, self.source.size() - self.byte_offset)?;
        let bytes = self.transform.apply_to(Arc::new(stored), self.dtype);
        Ok(Some(StoredMatrix { bytes, first: self.first, row_step, is_transposed }))
    }

    /// The bytes of `source` that hold these elements, or `None` if they begin or end inside a block.
    pub(crate) fn runs(&self) -> Option<Runs> {
        let count = self.count();
        if count == 0 {
            return Some(Runs::new(self.byte_offset, 0, []));
        }
        // The innermost axes that are stored without gaps make one run. The others step from run to run.
        let mut axes = self.shape.iter().zip(&self.strides).filter(|(size, _)| **size > 1).rev().peekable();
        let mut run = 1;
        while let Some((size, _)) = axes.next_if(|(_, stride)| **stride == run) {
            run *= size;
        }
        let block_elements = self.dtype.block_elements();
        let block_bytes = self.dtype.block_bytes();
        let bytes = |elements: u64| {
            elements.is_multiple_of(block_elements).then(|| elements / block_elements * block_bytes)
        };
        let ends_the_tensor = run == count && self.first + count == self.end;
        let run_bytes = if ends_the_tensor { self.dtype.size_in_bytes(run) } else { bytes(run) }?;
        let steps: Vec<_> =
            axes.rev().map(|(size, stride)| Some((*size, bytes(*stride)?))).collect::<Option<_>>()?;
        Some(Runs::new(self.byte_offset + bytes(self.first)?, run_bytes, steps))
    }

    /// For a caller that will read them all. If they are permuted, it does so out of their stored order, and the kernel
    /// does not read ahead. So unless they are cached, this prefetches them in that order.
    pub(crate) fn prefetch_if_permuted(&self) {
        // Asking what is cached would show in the time of a smaller read. A larger one might evict its own pages.
        const SIZES: RangeInclusive<u64> = 4 << 20..=256 << 20;
        if !self.dtype.size_in_bytes(self.count()).is_some_and(|size| SIZES.contains(&size)) {
            return;
        }
        let Some(runs) = self.runs().filter(|runs| runs.is_permuted() && self.source.is_quick_with_ranges())
        else {
            return;
        };
        let size = runs.result_bytes();
        // The ends may be cached only because a header or another tensor lies there.
        let middle = runs.start.midpoint(runs.locate(size - 1));
        if matches!(self.source.read_if_cached(middle, &mut [0]), Ok(false)) {
            runs.prefetch(&*self.source, 0..size);
        }
    }

    /// The row-major, little-endian bytes. This reads nothing yet.
    pub(crate) fn open(&self, cache: &Arc<Cache>) -> Result<Arc<dyn ReadAt>> {
        let runs = self.runs().ok_or_else(|| {
            let dtype = self.dtype;
            let block = self.dtype.block_elements();
            Error::unsupported(format!("its strides cut {dtype} blocks of {block} elements"))
        })?;
        let gathered: Arc<dyn ReadAt> = match runs.as_range() {
            Some(range) => Arc::new(Slice::new(&self.source, range.start, range.end - range.start)?),
            None if runs.is_permuted() => {
                let owner = self.owner.of(&runs);
                Arc::new(Tiled::new(&self.source, runs, cache, owner))
            }
            None => Arc::new(Strided::new(&self.source, runs)),
        };
        Ok(self.transform.apply_to(gathered, self.dtype))
    }
}

fn row_major_strides(shape: &[u64]) -> Shape {
    let mut strides = Shape::from_elem(1, shape.len());
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis] * shape[axis].max(1);
    }
    strides
}
