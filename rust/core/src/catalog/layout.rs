//! Where a tensor's bytes lie, and how they are arranged.

use std::ops::Range;
use std::sync::Arc;

use super::{Affine, Sparse};

/// How a tensor's elements are arranged. `layout::open` turns each kind into row-major bytes.
#[derive(Clone)]
pub(crate) enum Layout {
    Dense(Dense),
    Sparse(Box<Sparse>),
    Chunked(Arc<super::Chunked>),
    Joined(Arc<super::Joined>),
    Affine(Box<Affine>),
    /// The tensor is listed, and reading it is refused for this reason.
    Opaque(String),
}

impl Layout {
    /// Row-major, little-endian bytes at a range of the described file.
    pub(crate) fn contiguous(offset: u64, length: u64) -> Self {
        Self::Dense(Dense::new(Blob::raw(offset, length)))
    }

    /// Whether the stored pieces carry checksums of their own, which decoding them checks.
    pub(crate) fn has_checksums(&self) -> bool {
        match self {
            Self::Chunked(chunked) => chunked.has_checksums(),
            _ => false,
        }
    }

    pub(super) fn for_each_blob(&self, visit: &mut dyn FnMut(&Blob)) {
        match self {
            Self::Dense(dense) => visit(&dense.blob),
            Self::Sparse(sparse) => sparse.for_each_blob(visit),
            Self::Chunked(chunked) => chunked.for_each_blob(visit),
            Self::Joined(joined) => joined.boxes.iter().for_each(visit),
            Self::Affine(affine) => {
                [&affine.values, &affine.scales, &affine.zero_points].into_iter().for_each(visit)
            }
            Self::Opaque(_) => {}
        }
    }
}

/// Elements at regular steps in one blob, which other tensors may share.
#[derive(Clone)]
pub(crate) struct Dense {
    pub blob: Blob,
    /// Where the first element lies in the decoded blob.
    pub byte_offset: u64,
    /// Steps in elements, one for each dimension. `None` is row-major.
    pub strides: Option<Box<[u64]>>,
    pub byte_order: ByteOrder,
    /// Whether each value is the negative of what is stored.
    pub negated: bool,
    /// Whether each value is the complex conjugate of what is stored.
    pub conjugated: bool,
}

impl Dense {
    /// Row-major and little-endian, from the start of `blob`.
    pub(crate) fn new(blob: Blob) -> Self {
        let byte_order = ByteOrder::Little;
        Self { blob, byte_offset: 0, strides: None, byte_order, negated: false, conjugated: false }
    }

    /// `None` where the order of the axes makes no difference. Validation refuses a shape that saturates.
    pub(crate) fn column_major_strides(shape: &[u64]) -> Option<Box<[u64]>> {
        let matters = !shape.contains(&0) && shape.iter().filter(|&&size| size > 1).count() > 1;
        let step =
            |stride: &mut u64, size: &u64| Some(std::mem::replace(stride, stride.saturating_mul(*size)));
        matters.then(|| shape.iter().scan(1, step).collect())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ByteOrder {
    Little,
    Big,
}

/// A range of a file, and how to decode it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Blob {
    /// 0 is the described file; n is `Catalog::files[n - 1]`.
    pub file: u32,
    pub offset: u64,
    /// Bytes as stored.
    pub length: u64,
    pub encoding: Encoding,
}

/// How a blob's stored bytes become its decoded bytes. `layout::open_blob` undoes each kind.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Encoding {
    Raw,
    /// A few bytes that the format already took from a header.
    Inline(Arc<Vec<u8>>),
    /// One raw deflate stream, with the CRC-32 of its decoded bytes where the file records one.
    Deflate {
        decoded_length: u64,
        crc32: Option<u32>,
    },
    /// One LZ4 frame.
    Lz4Frame {
        decoded_length: u64,
    },
    /// The stored bytes but for this range of them.
    Without(Range<u64>),
    /// A stretch of a protobuf message, in which one field holds numbers.
    Protobuf(Repeated),
    /// Independent zstd frames and a table of their sizes.
    SeekableZstd {
        decoded_length: u64,
    },
}

/// The numbers of a repeated protobuf field, packed or not.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Repeated {
    pub field: u8,
    pub count: u64,
    /// How many low bits of each number are kept: 64, 32, 16, or at most 8.
    pub bits: u8,
    /// Whether each is stored in just those bits, as floats are, rather than as a varint.
    pub is_fixed: bool,
}

impl Blob {
    pub(crate) fn raw(offset: u64, length: u64) -> Self {
        Self { file: 0, offset, length, encoding: Encoding::Raw }
    }

    pub(crate) fn inline(bytes: Vec<u8>) -> Self {
        Self { file: 0, offset: 0, length: 0, encoding: Encoding::Inline(Arc::new(bytes)) }
    }

    pub(crate) fn decoded_length(&self) -> u64 {
        match &self.encoding {
            Encoding::Raw => self.length,
            Encoding::Inline(bytes) => bytes.len() as u64,
            Encoding::Deflate { decoded_length, .. } | Encoding::Lz4Frame { decoded_length } => {
                *decoded_length
            }
            Encoding::Without(gap) => self.length - (gap.end - gap.start),
            Encoding::Protobuf(numbers) => numbers.count.saturating_mul(numbers.bits.into()).div_ceil(8),
            Encoding::SeekableZstd { decoded_length } => *decoded_length,
        }
    }
}
