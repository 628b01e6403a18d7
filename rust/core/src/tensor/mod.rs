//! A tensor or a view of one: reading, mapping and cutting it.
//!
//! A tensor is [`Stored`] in one shard, or [`Derived`] from other tensors. Reads and views do not tell the two apart:
//! they see only its [`Elements`].

#![forbid(unsafe_code)]

mod codes;
mod decoded;
mod derived;
mod dot;
mod extents;
mod mapping;
mod plan;
mod reading;
mod stored;
mod views;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use self::codes::Meaning;
use self::derived::Derived;
pub(crate) use self::derived::{Derivation, Tile};
pub(crate) use self::extents::Holder;
pub use self::mapping::FileRange;
pub use self::plan::{Lane, Output, Piece, Plan};
pub(crate) use self::stored::Stored;
use crate::catalog::Metadata;
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::layout::Elements;
use crate::shard::{Settings, Shared};
use crate::store::{DiskRange, Lender, ReadAt};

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
}

#[derive(Clone)]
enum Kind {
    Stored(Stored),
    Derived(Arc<Derived>),
}

impl Tensor {
    fn new(kind: Kind, dtype: DType, elements: Elements, bytes: Arc<dyn ReadAt>) -> Self {
        let tensor = Self { kind, alias: None, meaning: Meaning::Values, dtype, elements, bytes, on_disk: None };
        Self { on_disk: tensor.find_on_disk(), ..tensor }
    }

    /// Its name in the checkpoint. A view keeps the name, and a part is named by its role.
    pub fn name(&self) -> &str {
        match (&self.alias, &self.kind) {
            (Some(alias), _) => alias,
            (None, Kind::Stored(stored)) => &stored.entry().name,
            (None, Kind::Derived(derived)) => &derived.name,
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
        self.stored().map_or(&NONE, |stored| &stored.entry().extras().attributes)
    }

    /// The arrays that a sparse, dequantised or specially laid out tensor is made of, each named by its role. Others have none.
    /// A view has the parts of its whole tensor.
    pub fn parts(&self) -> Result<Vec<Self>> {
        self.check_open()?;
        match &self.kind {
            Kind::Stored(stored) => stored.parts().map(Stored::open).collect(),
            Kind::Derived(derived) => Ok(derived.parts.clone()),
        }
    }

    /// `None` if it is derived.
    pub(crate) fn stored(&self) -> Option<&Stored> {
        match &self.kind {
            Kind::Stored(stored) => Some(stored),
            Kind::Derived(_) => None,
        }
    }

    /// The stored tensors that it is read from: itself, or those behind each of its parts. There is at least one.
    pub(crate) fn all_stored(&self) -> Vec<&Stored> {
        match &self.kind {
            Kind::Stored(stored) => vec![stored],
            Kind::Derived(derived) => derived.parts.iter().flat_map(Self::all_stored).collect(),
        }
    }

    fn first_stored(&self) -> &Stored {
        match &self.kind {
            Kind::Stored(stored) => stored,
            Kind::Derived(derived) => derived.parts[0].first_stored(),
        }
    }

    /// Whether all that it is read from lies in local files, just as it is used.
    fn reads_only_the_disk(&self) -> bool {
        match &self.kind {
            Kind::Stored(_) => self.on_disk.is_some(),
            Kind::Derived(derived) => derived.parts.iter().all(Self::reads_only_the_disk),
        }
    }

    /// Lends its row-major bytes to kernels.
    pub(crate) fn lender(&self) -> Lender<'_> {
        Lender::new(&*self.bytes, self.on_disk.as_ref())
    }

    /// Its row-major, little-endian bytes.
    pub(crate) fn bytes(&self) -> &Arc<dyn ReadAt> {
        &self.bytes
    }

    /// Errors still give its own name.
    pub(crate) fn known_as(self, alias: &str) -> Self {
        Self { alias: Some(alias.into()), ..self }
    }

    /// The file that describes it, or its first part.
    pub(crate) fn file(&self) -> &Path {
        &self.first_stored().shard().origins[0].path
    }

    fn shared(&self) -> &Shared {
        &self.first_stored().shard().shared
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.shared().settings
    }

    pub(crate) fn check_open(&self) -> Result<()> {
        self.shared().check_open()
    }

    /// Adds the file and the tensor to an error, unless it names them already.
    pub(crate) fn named(&self, error: Error) -> Error {
        match &self.kind {
            Kind::Stored(stored) => stored.named(error),
            Kind::Derived(derived) => self.first_stored().named(error.in_tensor(&derived.name)),
        }
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {} {:?}", self.name(), self.dtype, self.shape())
    }
}
