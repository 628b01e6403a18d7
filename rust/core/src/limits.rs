//! Every bound on what a file may ask for. Each lies well above real models; `docs/safety.md` lists them.

/// Bytes in a safetensors header, as its specification fixes it.
pub(crate) const SAFETENSORS_HEADER_BYTES: u64 = 100_000_000;

/// Bytes in an `index.json`.
pub(crate) const INDEX_BYTES: u64 = 256 << 20;

/// Bytes in a `config.json`, or another file of settings.
pub(crate) const CONFIG_BYTES: u64 = 16 << 20;

/// Bytes in one file of a tokenizer that is written to GGUF.
pub(crate) const TOKENIZER_BYTES: u64 = 128 << 20;

/// Tokens in a vocabulary that is written to GGUF.
pub(crate) const TOKENS: u64 = 1 << 20;

/// Files and folders that a conversion to a folder looks at below its source.
pub(crate) const MODEL_FILES: usize = 1_000_000;

/// Patterns in one quantisation config.
pub(crate) const PATTERNS: usize = 1024;

/// Bytes in one such pattern, and in a name that it is matched against.
pub(crate) const PATTERN_BYTES: usize = 4096;

/// Bytes that one pattern may compile to.
pub(crate) const COMPILED_PATTERN_BYTES: usize = 256 << 10;

/// Times that matching one pattern may step back, which only one with a look-around or a back-reference does.
pub(crate) const PATTERN_STEPS: usize = 10_000;

/// Different settings for the weights of one quantised model, where its parts must say which applies.
pub(crate) const QUANTIZATION_SETTINGS: usize = 256;

/// Elements in one part of a quantised weight, so that no count of its bits overflows.
pub(crate) const PART_ELEMENTS: u64 = 1 << 48;

/// Tensors in one file or one index.
pub(crate) const TENSORS: usize = 2_000_000;

/// Dimensions of one tensor.
pub(crate) const RANK: usize = 64;

/// Containers within containers, in any header or metadata value.
pub(crate) const NESTING: usize = 64;

/// Values in one file's metadata, not counting the items of packed arrays.
pub(crate) const METADATA_VALUES: usize = 2_000_000;

/// Decoded bytes for each stored byte of a deflate stream: the most that the encoding can express.
pub(crate) const DEFLATE_EXPANSION: u64 = 1032;

/// Decoded bytes for each stored byte of an LZ4 frame: the most that the encoding can express.
pub(crate) const LZ4_EXPANSION: u64 = 255;

/// Bytes in all the names of one file of Tenso bundles.
pub(crate) const TENSO_NAME_BYTES: u64 = 256 << 20;

/// Bytes in the temporary file that serves out-of-order reads of one compressed stream.
pub(crate) const SPILL_BYTES: u64 = 16 << 30;

/// Bytes in a zip archive's directory.
pub(crate) const ZIP_DIRECTORY_BYTES: u64 = 256 << 20;

/// Bytes in the header of a NumPy array.
pub(crate) const NPY_HEADER_BYTES: u64 = 1 << 20;

/// Bytes in one pickle.
pub(crate) const PICKLE_BYTES: u64 = 256 << 20;

/// Bytes of names, text and array data that one pickle may expand to.
pub(crate) const PICKLE_EXPANDED_BYTES: usize = 512 << 20;

/// Shards in one checkpoint.
pub(crate) const SHARDS: usize = 100_000;

/// Descriptors that one checkpoint keeps open. Beyond it, the oldest is closed and reopened when needed.
pub(crate) const OPEN_FILES: usize = 256;

/// Mappings alive in the process: a quarter of Linux's default `vm.max_map_count`, which the JVM needs too.
pub(crate) const LIVE_MAPPINGS: usize = 16_384;

/// Places at which access advice may cut the mappings of the process. Each counts against `vm.max_map_count` too.
pub(crate) const ADVICE_BOUNDARIES: usize = 8192;

/// Background threads in the process, for all reads and warmings together.
pub(crate) const THREADS: usize = 256;

/// Guarded mappings alive in the process. Files beyond it are read positionally.
pub(crate) const GUARDED_MAPPINGS: usize = 4096;

/// Runs of whole blocks that the warmings of the process mark for huge pages. Each cuts a mapping in two places.
pub(crate) const HUGE_PAGE_RUNS: usize = 2048;

/// Bytes of decoded blocks that one checkpoint keeps for later reads.
pub(crate) const CACHE_BYTES: usize = 96 << 20;

/// Stored values in a sparse tensor that is read as a dense one.
pub(crate) const SPARSE_VALUES: u64 = 1 << 31;

/// Bytes in a .zt manifest, as its specification fixes it.
#[cfg(feature = "zt")]
pub(crate) const ZT_MANIFEST_BYTES: u64 = 1 << 30;

/// Containers within containers in a .zt manifest, as its specification fixes it.
#[cfg(feature = "zt")]
pub(crate) const ZT_NESTING: usize = 32;

/// Decoded bytes in one frame of a seekable zstd stream, as the .zt profile fixes it.
#[cfg(feature = "zt")]
pub(crate) const ZSTD_FRAME_BYTES: u64 = 16 << 20;

/// Frames in one seekable zstd stream.
#[cfg(feature = "zt")]
pub(crate) const ZSTD_FRAMES: u64 = 1 << 22;

/// Bytes in a GGUF header, with its metadata.
pub(crate) const GGUF_HEADER_BYTES: u64 = 256 << 20;

/// Bytes in a GGUF tensor name or metadata key, as the specification fixes it for keys.
pub(crate) const GGUF_NAME_BYTES: u64 = 65_535;

/// Bytes of names and metadata that are kept from one ONNX model.
#[cfg(feature = "onnx")]
pub(crate) const ONNX_TEXT_BYTES: u64 = 256 << 20;

/// Bytes in one HDF5 structure, such as an object header, a heap or a node of an index.
#[cfg(feature = "hdf5")]
pub(crate) const HDF5_STRUCTURE_BYTES: u64 = 128 << 20;

/// Bytes of structures that are read to describe one HDF5 file.
#[cfg(feature = "hdf5")]
pub(crate) const HDF5_READ_BYTES: u64 = 4 << 30;

/// Bytes of names, attributes and chunk lists that are kept from one HDF5 file. A chunk counts 64.
#[cfg(feature = "hdf5")]
pub(crate) const HDF5_KEPT_BYTES: u64 = 512 << 20;

/// Times that opening starts afresh because the checkpoint was replaced meanwhile.
pub(crate) const OPEN_ATTEMPTS: usize = 64;

/// Subfolders that the error for a folder with no checkpoint looks into.
pub(crate) const SEARCHED_FOLDERS: usize = 20_000;
