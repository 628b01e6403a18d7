//! What a header says about a tensor.

use std::fmt;
use std::path::Path;

use crate::catalog::{Entry, Quantization};
use crate::dtype::DType;
use crate::quantized::Logical;
use crate::shard::Shard;

/// The description of a tensor, borrowed from its [`Checkpoint`](crate::Checkpoint).
#[derive(Clone, Copy)]
pub struct TensorInfo<'a> {
    pub(super) shard: &'a Shard,
    /// That of its codes, if it is a logical tensor.
    pub(super) entry: &'a Entry,
    pub(super) logical: Option<&'a Logical>,
    /// How much of its full name a scope leaves out.
    pub(super) prefix_bytes: usize,
}

impl<'a> TensorInfo<'a> {
    /// Its name in the checkpoint.
    #[inline]
    pub fn name(&self) -> &'a str {
        &self.full_name()[self.prefix_bytes..]
    }

    #[inline]
    pub(super) fn full_name(&self) -> &'a str {
        self.logical.map_or(&self.entry.name, |logical| &logical.name)
    }

    /// How its elements are stored, or F32 if it is dequantised.
    #[inline]
    pub fn dtype(&self) -> DType {
        if self.logical.is_some() { DType::F32 } else { self.entry.dtype }
    }

    /// Its dimensions in elements, outermost first. A scalar has none.
    #[inline]
    pub fn shape(&self) -> &'a [u64] {
        self.logical.map_or(&self.entry.shape, |logical| &logical.shape)
    }

    /// The product of the shape.
    pub fn element_count(&self) -> u64 {
        self.shape().iter().product()
    }

    /// The size of its row-major bytes, however they are stored.
    pub fn size_in_bytes(&self) -> u64 {
        self.dtype().size_in_bytes(self.element_count()).expect("the catalog was validated")
    }

    /// How it is stored, if it is a quantised weight of a [dequantised](crate::Checkpoint::dequantized) checkpoint.
    #[inline]
    pub fn quantization(&self) -> Option<&'a Quantization> {
        self.logical.map(|logical| &logical.quantization)
    }

    /// The shard that holds its bytes, or its codes.
    pub fn shard(&self) -> &'a Path {
        match &self.shard.origins[..] {
            [only] => &only.path,
            origins => &origins[self.stored_at().0 as usize].path,
        }
    }

    pub(crate) fn described(&self) -> (&'a Shard, &'a Entry) {
        (self.shard, self.entry)
    }

    /// The number of the file in which its bytes begin, and the offset there.
    pub(super) fn stored_at(&self) -> (u32, u64) {
        let mut first = None;
        self.entry.for_each_blob(&mut |blob| first = first.or(Some((blob.file, blob.offset))));
        first.unwrap_or_default()
    }
}

impl fmt::Debug for TensorInfo<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {} {:?}", self.name(), self.dtype(), self.shape())
    }
}
