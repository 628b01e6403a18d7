//! Views: parts of a tensor that are tensors themselves. Making one reads nothing.

use std::sync::Arc;

use super::{Concat, Kind, Tensor, inputs};
use crate::catalog::element_count;
use crate::error::{Error, Result};
use crate::layout::Elements;
use crate::limits;

impl Tensor {
    /// The `length` indices of `axis` from `start`. A view that is contiguous in its file can be mapped; any other
    /// reads only its own bytes. A cut inside a block is `InvalidArgument`.
    pub fn narrow(&self, axis: usize, start: u64, length: u64) -> Result<Self> {
        self.view(self.cut(axis, start, length)?, |concat| concat.narrow(axis, start, length).ok())
    }

    /// One index of `axis`, without that axis: an expert of a stacked tensor, say.
    pub fn select(&self, axis: usize, index: u64) -> Result<Self> {
        self.view(self.cut(axis, index, 1)?.squeeze(axis), |concat| concat.select(axis, index).ok())
    }

    /// Consecutive views of the given `sizes`, which must add up to the size of `axis`.
    pub fn split(&self, axis: usize, sizes: &[u64]) -> Result<Vec<Self>> {
        let size = self.size_of_axis(axis)?;
        if sizes.iter().try_fold(0u64, |sum, size| sum.checked_add(*size)) != Some(size) {
            return Err(
                self.refuse(format!("the sizes {sizes:?} do not add up to {size}, the size of axis {axis}"))
            );
        }
        let mut start = 0;
        let next = |length: &u64| {
            start += length;
            self.narrow(axis, start - length, *length)
        };
        sizes.iter().map(next).collect()
    }

    /// The share of `axis` that belongs to `rank`, counted from zero, among `world_size` ranks.
    ///
    /// Where the axis does not divide evenly, the first ranks get one index more, as in `torch.tensor_split`.
    pub fn partition(&self, axis: usize, rank: u64, world_size: u64) -> Result<Self> {
        let size = self.size_of_axis(axis)?;
        if rank >= world_size {
            return Err(self.refuse(format!("rank {rank} is not among {world_size} ranks")));
        }
        let share = size / world_size;
        let longer = size % world_size;
        self.narrow(axis, rank * share + rank.min(longer), share + u64::from(rank < longer))
    }

    /// A view with two axes swapped. It cannot be mapped, unless that leaves them in the same order.
    ///
    /// If it would move the elements of a block apart, as with the last axis of Q4_0 or F4, the view's dtype is F32.
    pub fn transpose(&self, axis_a: usize, axis_b: usize) -> Result<Self> {
        self.size_of_axis(axis_a)?;
        self.size_of_axis(axis_b)?;
        let elements = self.elements.clone().transpose(axis_a, axis_b);
        if elements.runs().is_some() {
            self.view(elements, |concat| concat.transpose(axis_a, axis_b).ok())
        } else {
            self.decoded()?.transpose(axis_a, axis_b)
        }
    }

    /// A view of its elements, in row-major order, in another shape. If the tensor can be mapped, so can the view.
    ///
    /// A shape with another number of elements is an `InvalidArgument`.
    pub fn reshape(&self, shape: &[u64]) -> Result<Self> {
        self.check_open()?;
        let count = self.element_count();
        if shape.len() > limits::RANK || element_count(shape) != Some(count) {
            let message = format!(
                "its {count} elements in the shape {:?} cannot take the shape {shape:?}",
                self.shape()
            );
            return Err(self.refuse(message));
        }
        match &self.kind {
            _ if shape == self.shape() => Ok(self.clone()),
            Kind::Stored(_) | Kind::Reshaped(_) | Kind::Concat(_) if self.is_in_stored_order() => {
                self.view(self.elements.clone().reshape(shape), |concat| concat.reshape(shape))
            }
            // A derivation needs its views to be rectangles of its matrix.
            _ => self.over_own_bytes(Elements::row_major(Arc::clone(&self.bytes), self.dtype, &shape.into())),
        }
    }

    /// Whether its elements lie in one run, in the order in which they are read.
    pub(crate) fn is_in_stored_order(&self) -> bool {
        self.elements.runs().is_some_and(|runs| runs.as_range().is_some())
    }

    pub(super) fn size_of_axis(&self, axis: usize) -> Result<u64> {
        self.check_open()?;
        let shape = self.shape();
        shape.get(axis).copied().ok_or_else(|| self.refuse(format!("the shape {shape:?} has no axis {axis}")))
    }

    fn cut(&self, axis: usize, start: u64, length: u64) -> Result<Elements> {
        self.check_range(&format!("indices of axis {axis}"), start, length, self.size_of_axis(axis)?)?;
        let elements = self.elements.clone().narrow(axis, start..start + length);
        if elements.runs().is_none() {
            let dtype = self.dtype;
            let block = self.dtype.block_elements();
            return Err(self.refuse(format!(
                "{length} indices of axis {axis} from {start} cut inside a block; the block size of {dtype} is \
                 {block} elements"
            )));
        }
        Ok(elements)
    }

    /// The view with `elements`. That of a concatenation is what `of_parts` makes from its parts, if it can.
    fn view(&self, elements: Elements, of_parts: impl FnOnce(&Concat) -> Option<Self>) -> Result<Self> {
        let Kind::Concat(concat) = &self.kind else { return self.view_as(self.kind.clone(), elements) };
        match of_parts(concat).filter(|view| view.dtype == self.dtype) {
            Some(view) => Ok(self.bequeath(view)),
            None => self.over_own_bytes(elements),
        }
    }

    /// A view whose `elements` lie among this tensor's row-major bytes.
    fn over_own_bytes(&self, elements: Elements) -> Result<Self> {
        let input = self.unscaled();
        inputs::check_limits(std::slice::from_ref(&input)).map_err(|error| self.named(error))?;
        self.view_as(Kind::Reshaped(Arc::new(input)), elements)
    }

    fn view_as(&self, kind: Kind, elements: Elements) -> Result<Self> {
        let bytes = elements.open(&self.shared().cache).map_err(|error| self.named(error))?;
        Ok(self.bequeath(Self::new(kind, self.dtype, elements, bytes)))
    }

    pub(super) fn refuse(&self, message: String) -> Error {
        self.named(Error::invalid_argument(message))
    }
}
