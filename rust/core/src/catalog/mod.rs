//! What a format says about one file: its tensors, and where their bytes lie, as plain data.

#![forbid(unsafe_code)]

mod affine;
mod chunked;
mod joined;
mod json_value;
mod layout;
mod metadata;
mod quantization;
mod sparse;
mod validate;

use std::collections::BTreeMap;

use smallvec::SmallVec;

pub(crate) use self::affine::Affine;
pub(crate) use self::chunked::*;
pub(crate) use self::joined::Joined;
pub(crate) use self::json_value::{JsonValue, parse_object};
pub(crate) use self::layout::*;
pub use self::metadata::{Array, Metadata, Value};
pub use self::quantization::Quantization;
pub(crate) use self::sparse::*;
use crate::dtype::DType;
pub(crate) use crate::support::digest::Digest;

/// The name of a tensor whose file gives it none.
pub(crate) const LONE_TENSOR: &str = "tensor";

/// Dimensions, outermost first.
pub(crate) type Shape = SmallVec<[u64; 4]>;

/// The description of one file. [`Catalog::validate`] checks what holds for every format.
#[derive(Default)]
pub(crate) struct Catalog {
    /// In any order.
    pub entries: Vec<Entry>,
    pub metadata: Metadata,
    /// The stored type of each number in `metadata`, where the format has several.
    pub number_types: BTreeMap<String, DType>,
    /// Other files that hold bytes of these tensors. A [`Blob`] counts them from 1.
    pub files: Vec<FileReference>,
    /// Set when the file says that it is one of a numbered set.
    pub split: Option<Split>,
}

impl Catalog {
    /// The position of `name` in the entries, once they are sorted.
    pub(crate) fn position_of(&self, name: &str) -> Option<usize> {
        self.entries.binary_search_by(|entry| entry.name.as_str().cmp(name)).ok()
    }
}

/// One tensor.
#[derive(Clone)]
pub(crate) struct Entry {
    pub name: String,
    pub dtype: DType,
    pub shape: Shape,
    pub layout: Layout,
    extras: Option<Box<Extras>>,
}

/// What most tensors lack, kept apart so that a million entries stay small.
#[derive(Clone, Default)]
pub(crate) struct Extras {
    /// The arrays that a sparse, quantised or unknown layout is made of, each named by its role.
    pub parts: Vec<Entry>,
    pub attributes: Metadata,
    pub checks: Vec<Check>,
    /// Whether the format forbids a BOOL byte above 1, and set bits after the last element.
    pub strict_values: bool,
    pub verbatim: Option<Box<Verbatim>>,
}

/// What a file says that the rest of an [`Entry`] cannot, kept so that a copy of the tensor says the same.
#[derive(Clone, Default)]
pub(crate) struct Verbatim {
    /// The name of the layout, as .zt spells it, where the tensor consists of its parts.
    pub layout: Option<String>,
    /// The storage dtype and the logical type, if any, behind [`DType::UNKNOWN`].
    pub element_type: Option<(DType, Option<String>)>,
    /// The attributes as deterministic CBOR.
    pub attributes: Option<Vec<u8>>,
}

impl Entry {
    pub(crate) fn new(name: String, dtype: DType, shape: Shape, layout: Layout) -> Self {
        Self { name, dtype, shape, layout, extras: None }
    }

    pub(crate) fn extras(&self) -> &Extras {
        static NONE: Extras = Extras {
            parts: Vec::new(),
            attributes: Metadata::new(),
            checks: Vec::new(),
            strict_values: false,
            verbatim: None,
        };
        self.extras.as_deref().unwrap_or(&NONE)
    }

    pub(crate) fn extras_mut(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }

    /// Calls `visit` with every blob that reading this tensor may touch.
    pub(crate) fn for_each_blob(&self, visit: &mut dyn FnMut(&Blob)) {
        self.layout.for_each_blob(visit);
        self.extras().parts.iter().for_each(|part| part.for_each_blob(visit));
    }
}

/// The product of `shape`, unless it overflows the signed 64 bits that every caller can hold.
///
/// Zeros do not excuse the other dimensions, so strides and row lengths never overflow either.
pub(crate) fn element_count(shape: &[u64]) -> Option<u64> {
    let product = shape.iter().try_fold(1u64, |product, &size| product.checked_mul(size.max(1)))?;
    i64::try_from(product).ok()?;
    Some(if shape.contains(&0) { 0 } else { product })
}

/// A file named by another.
pub(crate) struct FileReference {
    pub name: FileName,
    /// Its exact size, where the format records one.
    pub size: Option<u64>,
    /// The digest of the whole file.
    pub digest: Option<Digest>,
}

/// How to find a file from the one that names it. Both forms are untrusted text.
pub(crate) enum FileName {
    /// A path from the folder of the naming file.
    Relative(String),
    /// `<stem>-<label>.<extension>`, beside `<stem>.<extension>`.
    Labelled(String),
}

/// A file's place in a set named `<stem>-00001-of-0000N`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Split {
    /// From zero.
    pub number: usize,
    pub count: usize,
    /// Tensors in all parts together.
    pub tensor_count: Option<u64>,
    /// The alignments of the set under which this part was read rightly, each a power of two, added up.
    /// The first part gives just its own, which every other must include.
    pub alignments: u64,
}

/// A digest that the decoded bytes of a blob must have.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Check {
    pub blob: Blob,
    pub digest: Digest,
}
