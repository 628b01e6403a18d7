//! The choices that a writer and a conversion take.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use crate::catalog::{Metadata, Value};
use crate::dtype::DType;
use crate::error::{Error, Result};

/// How messages name the options, so that callers from a program and from a shell both find them.
pub(crate) const USE_CAST: &str = "the cast option (--cast)";
pub(crate) const USE_FILTER: &str = "the name filter (--exclude)";
pub(crate) const USE_KEEP_DTYPE: &str = "the option to keep its dtype (--keep-dtype)";
pub(crate) const USE_DEQUANTIZED: &str = "dequantized() (--dequantize)";
pub(crate) const USE_DROP_METADATA: &str = "the option to drop metadata (--drop-metadata)";

/// A choice of tensors by name. One that calls into a JVM can fail.
pub(crate) type NameTest = Arc<dyn Fn(&str) -> Result<bool> + Send + Sync>;
type Progress = Arc<dyn Fn(u64, u64) -> Result<()> + Send + Sync>;

/// Options for [`CheckpointWriter`](crate::CheckpointWriter) and [`convert`](crate::convert). They are checked when used, and one
/// that the target's format lacks is an error. So is a filter, a prefix or progress outside a conversion.
#[derive(Clone, Default)]
#[must_use]
pub struct WriteOptions {
    pub(crate) overwrite: bool,
    pub(crate) shard_size_in_bytes: Option<u64>,
    pub(crate) cast: Option<DType>,
    pub(crate) recipe: Option<String>,
    pub(crate) keep_dtype: Option<NameTest>,
    pub(crate) alignment: Option<u64>,
    pub(crate) compress: bool,
    pub(crate) tenso_protocol: Option<u8>,
    pub(crate) metadata: Metadata,
    /// Set by a conversion from GGUF: the type that each number of the metadata had there.
    pub(crate) gguf_types: Option<BTreeMap<String, DType>>,
    pub(crate) drop_metadata: bool,
    pub(crate) filter: Option<NameTest>,
    pub(crate) dropped_prefix: Option<String>,
    pub(crate) progress: Option<Progress>,
}

impl WriteOptions {
    /// One new, uncompressed file, with every tensor as it is.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether to replace a checkpoint of the same name, with all of its shards.
    pub fn overwrite(self, overwrite: bool) -> Self {
        Self { overwrite, ..self }
    }

    /// Starts a new shard before the tensors of one exceed `bytes`. A larger tensor has a shard to itself.
    /// If everything fits in one shard, the result is one plain file.
    pub fn shard_size_in_bytes(self, bytes: u64) -> Self {
        Self { shard_size_in_bytes: Some(bytes), ..self }
    }

    /// Stores float and quantised tensors as F32, F16 or BF16, rounding to nearest even. BOOL, complex and
    /// whole-byte integer tensors stay as they are. A finite value that is too large for `dtype` is an error.
    pub fn cast(self, dtype: DType) -> Self {
        Self { cast: Some(dtype), ..self }
    }

    /// Quantises the matrices of a .gguf or .zt file by one of llama.cpp's recipes: `q8_0`, `q4_0`, `q5_0`, `q4_k_s`, `q4_k_m`,
    /// `q5_k_s`, `q5_k_m` or `q6_k`. A conversion decodes the weights of other schemes first.
    ///
    /// A tensor that is already in a ggml type as small stays as it is. NaN or infinity in a weight is an error.
    pub fn quantize(self, recipe: impl Into<String>) -> Self {
        Self { recipe: Some(recipe.into()), ..self }
    }

    /// Exempts the tensors whose names `is_kept` accepts from the [cast](Self::cast) or the [recipe](Self::quantize). A
    /// conversion gives it the source's names. It replaces any earlier choice.
    pub fn keep_dtype(self, is_kept: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        Self { keep_dtype: Some(Arc::new(move |name| Ok(is_kept(name)))), ..self }
    }

    /// Starts each tensor of a .zt file at a multiple of `bytes`, a power of two from 4,096 to 2 MiB. The
    /// default, 65,536, is the canonical one. In a .gguf file it is a power of two from 8, and 32 by default.
    pub fn alignment_in_bytes(self, bytes: u64) -> Self {
        Self { alignment: Some(bytes), ..self }
    }

    /// Whether to compress each tensor, which then cannot be mapped. A .zt file uses seekable zstd, and a
    /// .tenso file LZ4.
    pub fn compress(self, compress: bool) -> Self {
        Self { compress, ..self }
    }

    /// The protocol of a .tenso file: 4, the default, or 2.
    pub fn tenso_protocol(self, protocol: u8) -> Self {
        Self { tenso_protocol: Some(protocol), ..self }
    }

    /// Adds one pair of metadata. In a conversion it replaces the source's pair of that key.
    pub fn metadata(mut self, key: impl Into<String>, value: Value) -> Self {
        self.metadata.insert(key.into(), value);
        self
    }

    /// Whether to leave out the metadata of a converted checkpoint and the attributes of copied tensors.
    pub fn drop_metadata(self, drop_metadata: bool) -> Self {
        Self { drop_metadata, ..self }
    }

    /// Has a conversion keep only the tensors whose names `keep` accepts, as must any earlier filter.
    /// The parts of a quantised weight are kept or left out with that weight.
    pub fn filter(self, keep: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        let earlier = self.filter;
        let both = move |name: &str| Ok(earlier.as_ref().map_or(Ok(true), |keep| keep(name))? && keep(name));
        Self { filter: Some(Arc::new(both)), ..self }
    }

    /// Has a conversion take `prefix`, such as `state_dict.`, off the names that start with it. Other tensors keep their
    /// names, and a filter sees the source's. It is an error if no name has the prefix, or if two names would be the same.
    pub fn drop_prefix(self, prefix: impl Into<String>) -> Self {
        Self { dropped_prefix: Some(prefix.into()), ..self }
    }

    /// Has a conversion call `report` with the source's bytes copied so far and in all. An error from it stops
    /// the conversion and leaves the target as it was.
    pub fn progress(self, report: impl Fn(u64, u64) -> Result<()> + Send + Sync + 'static) -> Self {
        Self { progress: Some(Arc::new(report)), ..self }
    }

    /// The name under which a conversion writes a tensor.
    pub(crate) fn new_name<'a>(&self, name: &'a str) -> &'a str {
        self.dropped_prefix.as_ref().and_then(|prefix| name.strip_prefix(prefix)).unwrap_or(name)
    }

    /// Checks what holds for every format.
    pub(crate) fn validate(&self) -> Result<()> {
        if self.shard_size_in_bytes == Some(0) {
            return Err(Error::invalid_argument("the shard size must be at least one byte"));
        }
        match self.cast {
            None | Some(DType::F32 | DType::F16 | DType::BF16) => Ok(()),
            Some(other) => {
                Err(Error::invalid_argument(format!("a cast is to F32, F16 or BF16, not to {other}")))
            }
        }
    }

    /// Whether a shard that holds `held` bytes of tensors is too full for `more`.
    pub(crate) fn overflows_shard(&self, held: u64, more: u64) -> bool {
        held > 0 && more > 0 && self.shard_size_in_bytes.is_some_and(|size| held.saturating_add(more) > size)
    }
}

impl fmt::Debug for WriteOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WriteOptions")
            .field("overwrite", &self.overwrite)
            .field("shard_size_in_bytes", &self.shard_size_in_bytes)
            .field("cast", &self.cast)
            .field("recipe", &self.recipe)
            .field("alignment", &self.alignment)
            .field("compress", &self.compress)
            .field("tenso_protocol", &self.tenso_protocol)
            .field("drop_metadata", &self.drop_metadata)
            .finish_non_exhaustive()
    }
}
