//! Every bound on what a file may ask for. Each lies well above real models; `docs/limits.md` lists them.

/// Bytes in a safetensors header, as its specification fixes it.
pub(crate) const SAFETENSORS_HEADER_BYTES: u64 = 100_000_000;

/// Bytes in an `index.json`.
pub(crate) const INDEX_BYTES: u64 = 256 << 20;

/// Tensors in one file or one index.
pub(crate) const TENSORS: usize = 2_000_000;

/// Dimensions of one tensor.
pub(crate) const RANK: usize = 64;

/// Containers within containers, in any header or metadata value.
pub(crate) const NESTING: usize = 64;

/// Values in one file's metadata, not counting the items of packed arrays.
pub(crate) const METADATA_VALUES: usize = 2_000_000;

/// Shards in one checkpoint.
pub(crate) const SHARDS: usize = 100_000;

/// Descriptors that one checkpoint keeps open. Beyond it, the oldest is closed and reopened when needed.
pub(crate) const OPEN_FILES: usize = 256;

/// Mappings alive in the process: a quarter of Linux's default `vm.max_map_count`, which the JVM needs too.
pub(crate) const LIVE_MAPPINGS: usize = 16_384;

/// Bytes of decoded blocks that one checkpoint keeps for later reads.
pub(crate) const CACHE_BYTES: usize = 96 << 20;
