//! The names that .zt gives to types, layouts and encodings, for the reader and the writer alike.

use crate::dtype::DType;

pub(crate) const DENSE: &str = "dense";
pub(crate) const CSR: &str = "zt.sparse_csr/1";
pub(crate) const COO: &str = "zt.sparse_coo/1";
pub(crate) const SEEKABLE_ZSTD: &str = "zt.zstd-seekable/1";

/// The role of the only part of a dense or a ggml tensor.
pub(crate) const DATA: &str = "data";

/// The attributes that a ggml layout must have.
pub(crate) const BLOCK_BYTES: &str = "block_bytes";
pub(crate) const BLOCK_ELEMENTS: &str = "elems_per_block";

const STORAGE_TYPES: [(&str, DType); 12] = [
    ("f64", DType::F64),
    ("f32", DType::F32),
    ("f16", DType::F16),
    ("bf16", DType::BF16),
    ("i64", DType::I64),
    ("i32", DType::I32),
    ("i16", DType::I16),
    ("i8", DType::I8),
    ("u64", DType::U64),
    ("u32", DType::U32),
    ("u16", DType::U16),
    ("u8", DType::U8),
];

/// The name, the storage type that it refines, and the dtype that results.
const LOGICAL_TYPES: [(&str, DType, DType); 9] = [
    ("bool", DType::U8, DType::BOOL),
    ("f8_e4m3fn", DType::U8, DType::F8_E4M3),
    ("f8_e5m2", DType::U8, DType::F8_E5M2),
    ("f8_e4m3fnuz", DType::U8, DType::F8_E4M3FNUZ),
    ("f8_e5m2fnuz", DType::U8, DType::F8_E5M2FNUZ),
    ("f8_e8m0", DType::U8, DType::F8_E8M0),
    ("f4_e2m1", DType::U8, DType::F4),
    ("complex64", DType::F32, DType::C64),
    ("complex128", DType::F64, DType::C128),
];

pub(super) fn storage_type(name: &str) -> Option<DType> {
    STORAGE_TYPES.iter().find(|row| row.0 == name).map(|row| row.1)
}

/// The storage type that a logical type needs, and its own dtype.
pub(super) fn logical_type(name: &str) -> Option<(DType, DType)> {
    LOGICAL_TYPES.iter().find(|row| row.0 == name).map(|row| (row.1, row.2))
}

/// The storage type and the logical type that stand for `dtype`, if .zt has any.
pub(crate) fn type_names(dtype: DType) -> Option<(&'static str, Option<&'static str>)> {
    let logical = LOGICAL_TYPES.iter().find(|row| row.2 == dtype);
    let storage = logical.map_or(dtype, |row| row.1);
    Some((STORAGE_TYPES.iter().find(|row| row.1 == storage)?.0, logical.map(|row| row.0)))
}

/// The layout of a quantised dtype.
pub(crate) fn ggml_layout(dtype: DType) -> String {
    format!("gguf.{}/1", dtype.name().to_ascii_lowercase())
}

/// The quantised dtype that a layout names.
pub(super) fn ggml_dtype(layout: &str) -> Option<DType> {
    let name = layout.strip_prefix("gguf.")?.strip_suffix("/1")?;
    DType::from_name(&name.to_ascii_uppercase())
        .filter(|&dtype| dtype.is_quantized() && ggml_layout(dtype) == layout)
}

/// Whether `name` may name an object, a part or an attribute.
pub(crate) fn is_name(name: &str) -> bool {
    (1..=1024).contains(&name.len()) && !name.contains('\0')
}
