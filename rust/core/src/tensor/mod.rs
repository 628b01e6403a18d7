//! A tensor or a view of one: reading, mapping and cutting it.
//!
//! A tensor is [`Stored`] in one shard, or made from other tensors, which are its *inputs*. Any read or view can ignore
//! the difference, and see only its [`Elements`].

#![forbid(unsafe_code)]

mod codes;
mod concat;
mod decoded;
mod derived;
mod digests;
mod dot;
mod extents;
mod given;
mod inputs;
mod mapping;
mod plan;
mod preparing;
mod reading;
mod stored;
mod views;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use self::codes::Meaning;
use self::concat::Concat;
use self::derived::Derived;
pub(crate) use self::derived::{CodeSpans, Derivation, DerivedDot, Shortcut, Tile};
pub(crate) use self::digests::Job;
pub use self::dot::MOST_VECTORS;
pub(crate) use self::extents::Holder;
use self::given::Given;
use self::inputs::Summary;
pub use self::mapping::FileRange;
pub use self::plan::{Output, Piece, Plan, Slot};
pub(crate) use self::preparing::{ReadAhead, Usage};
pub(crate) use self::stored::Stored;
use crate::catalog::Metadata;
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::layout::Elements;
use crate::shard::{Settings, Shared};
use crate::store::{DiskRange, ReadAt, SourceReader};

/// A tensor, or a view of one. It holds no data, is cheap to clone, and may be shared by threads.
///
/// A file that is damaged during a copying read gives an error, and never a crash.
#[derive(Clone)]
pub struct Tensor {
    kind: Kind,
    /// The name that it goes by instead of its own: its role as a part, or its name in a scope.
    alias: Option<Arc<str>>,
    meaning: Meaning,
    dtype: DType,
    elements: Elements,
    /// The row-major, little-endian bytes of `elements`.
    bytes: Arc<dyn ReadAt>,
    /// Where `bytes` lie, if that is one range of a local file.
    on_disk: Option<DiskRange>,
    summary: Summary,
    /// If it has digests to check, how far its bytes have been read in order from the start.
    read_up_to: Option<Arc<AtomicU64>>,
    read_ahead: Option<Arc<dyn ReadAhead>>,
    given: Option<Given>,
}

#[derive(Clone)]
enum Kind {
    Stored(Stored),
    Derived(Arc<Derived>),
    /// All of it, as it is. A view of it is made from views of its parts.
    Concat(Arc<Concat>),
    /// Its elements lie among the row-major bytes of this tensor.
    Reshaped(Arc<Tensor>),
}

impl Tensor {
    fn new(kind: Kind, dtype: DType, elements: Elements, bytes: Arc<dyn ReadAt>) -> Self {
        let mut tensor = Self {
            kind,
            alias: None,
            meaning: Meaning::Values,
            dtype,
            elements,
            bytes,
            on_disk: None,
            summary: Summary::default(),
            read_up_to: None,
            read_ahead: None,
            given: None,
        };
        tensor.on_disk = tensor.find_on_disk();
        tensor.summary = Summary::of(&tensor);
        tensor.read_up_to = tensor.summary.has_digests.then(Arc::default);
        tensor
    }

    /// Passes on to `view` what any view of this tensor keeps.
    fn bequeath(&self, view: Self) -> Self {
        let has_its_name = view.name() == self.name();
        Self {
            alias: if has_its_name {
                view.alias
            } else {
                self.alias.clone().or_else(|| Some(self.name().into()))
            },
            meaning: self.meaning,
            read_ahead: self.read_ahead.clone().or(view.read_ahead),
            given: self.given.or(view.given),
            ..view
        }
    }

    /// Its name in the checkpoint. A view keeps the name, and a part is named by its role.
    pub fn name(&self) -> &str {
        match (&self.alias, &self.kind) {
            (Some(alias), _) => alias,
            (None, Kind::Stored(stored)) => &stored.entry().name,
            (None, Kind::Derived(derived)) => &derived.name,
            (None, Kind::Concat(_) | Kind::Reshaped(_)) => self.inputs()[0].name(),
        }
    }

    /// How its elements are stored.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Its dimensions in elements, outermost first. A scalar has none.
    pub fn shape(&self) -> &[u64] {
        self.elements.shape()
    }

    /// The product of the shape.
    pub fn element_count(&self) -> u64 {
        self.elements.count()
    }

    /// The size of its row-major bytes, however they are stored.
    pub fn size_in_bytes(&self) -> u64 {
        self.bytes.size()
    }

    /// What the file records about this tensor besides its dtype and shape.
    pub fn attributes(&self) -> &Metadata {
        static NONE: Metadata = Metadata::new();
        match &self.kind {
            Kind::Stored(stored) => &stored.entry().extras().attributes,
            Kind::Reshaped(input) => input.attributes(),
            Kind::Derived(_) | Kind::Concat(_) => &NONE,
        }
    }

    /// The arrays that a sparse, dequantised or specially laid out tensor is made of, each named by its role. Others have none.
    /// A view has the parts of its whole tensor.
    pub fn parts(&self) -> Result<Vec<Self>> {
        self.check_open()?;
        match &self.kind {
            Kind::Stored(stored) => stored.parts().map(Stored::open).collect(),
            Kind::Derived(derived) => Ok(derived.parts.clone()),
            Kind::Concat(_) => Ok(Vec::new()),
            Kind::Reshaped(input) => input.parts(),
        }
    }

    /// `None` if it is made from other tensors, or was given to a checkpoint of such.
    pub(crate) fn stored(&self) -> Option<&Stored> {
        match &self.kind {
            Kind::Stored(stored) if self.given.is_none() => Some(stored),
            _ => None,
        }
    }

    /// Reads its row-major bytes, from the mapping where that suits.
    #[inline]
    pub(crate) fn reader(&self) -> SourceReader<'_> {
        SourceReader::new(&*self.bytes, self.on_disk.as_ref())
    }

    /// Its row-major, little-endian bytes.
    pub(crate) fn bytes(&self) -> &Arc<dyn ReadAt> {
        &self.bytes
    }

    /// Errors still give its own name.
    pub(crate) fn known_as(self, alias: &str) -> Self {
        Self { alias: Some(alias.into()), ..self }
    }

    fn shared(&self) -> &Shared {
        &self.first_stored().shard().shared
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.shared().settings
    }

    #[inline]
    pub(crate) fn check_open(&self) -> Result<()> {
        match &self.kind {
            Kind::Stored(stored) => stored.shard().shared.check_open(),
            Kind::Concat(concat) => concat.check_open(),
            Kind::Derived(_) | Kind::Reshaped(_) => self.inputs()[0].check_open(),
        }
    }

    /// Adds the file and the tensor to an error, unless it names them already.
    pub(crate) fn named(&self, error: Error) -> Error {
        match &self.kind {
            Kind::Stored(stored) => stored.named(error),
            Kind::Derived(derived) => self.first_stored().named(error.in_tensor(&derived.name)),
            Kind::Concat(_) | Kind::Reshaped(_) => self.inputs()[0].named(error),
        }
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {} {:?}", self.name(), self.dtype, self.shape())
    }
}
