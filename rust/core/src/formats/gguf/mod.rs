//! GGUF versions 2 and 3, in either byte order, as `docs/gguf.md` of ggml-org/ggml describes them.
//!
//! ```text
//! "GGUF" | u32 version | u64 tensors | u64 pairs | pairs | tensor infos | padding | data
//! pair:        string key | u32 kind | value
//! tensor info: string name | u32 rank | u64 sizes, innermost first | u32 type | u64 offset into the data
//! string:      u64 length | bytes
//! ```
//!
//! Refused: version 1, an unknown type or kind, a repeated key or name, rows that are not whole blocks, and data
//! that `placement` finds doubtful. Nested arrays, long names and more than four dimensions are accepted, though
//! ggml refuses them, since they can be read exactly.

mod block_size;
mod metadata;
mod placement;
mod reader;
#[cfg(test)]
mod tests;
mod types;
pub(crate) mod writer;

use std::sync::Arc;

use self::placement::{DEFAULT_ALIGNMENT, Extent, Placement};
use self::reader::Reader;
use super::Format;
use crate::catalog::{
    Blob, ByteOrder, Catalog, Dense, Entry, Layout, Metadata, Shape, Split, Value, element_count,
};
use crate::error::{Error, Result};
use crate::limits;
use crate::store::ReadAt;

pub(super) static FORMAT: Format =
    Format { name: "gguf", extensions: &["gguf"], recognises, describe, writer: Some(&writer::TARGET) };

const MAGIC: &[u8; 4] = b"GGUF";

/// ComfyUI-GGUF reshapes a tensor until its rows are whole blocks, and records the true shape under this prefix.
const SHAPE_PREFIX: &str = "comfy.gguf.orig_shape.";

/// An empty name, no dimensions, a type and an offset.
const SMALLEST_INFO_BYTES: u64 = 8 + 4 + 4 + 8;

fn recognises(head: &[u8], _: &Arc<dyn ReadAt>) -> bool {
    head.starts_with(MAGIC)
}

fn describe(source: &Arc<dyn ReadAt>) -> Result<Catalog> {
    let mut reader = Reader::new(source);
    read_version(&mut reader)?;
    let tensor_count = reader.u64()?;
    let pair_count = reader.u64()?;
    let (metadata, number_types) = metadata::read(&mut reader, pair_count)?;

    reader.now_reading(format!("the list of {tensor_count} tensors"));
    reader.expect(tensor_count, SMALLEST_INFO_BYTES)?;
    if tensor_count > limits::TENSORS as u64 {
        return Err(Error::limit("the number of tensors", tensor_count, limits::TENSORS));
    }
    let mut extents = Vec::new();
    for _ in 0..tensor_count {
        let name = reader.name("a tensor's name")?;
        let extent = read_extent(&mut reader).map_err(|error| error.in_tensor(&name))?;
        extents.push(Extent { name, ..extent });
    }

    let mut split = split(&metadata)?;
    let placement = Placement::new(reader.position(), extents);
    let alignment = match (recorded_alignment(&metadata)?, &mut split) {
        (recorded, Some(split)) if split.number == 0 => {
            split.alignments = recorded.unwrap_or(DEFAULT_ALIGNMENT);
            split.alignments
        }
        (None, Some(split)) => {
            let alignment;
            (alignment, split.alignments) = placement.unrecorded_alignment(&**source)?;
            alignment
        }
        (recorded, _) => recorded.unwrap_or(DEFAULT_ALIGNMENT),
    };
    let data_start = placement.check(alignment, &**source)?;

    let entry = |Extent { name, dtype, shape, offset, size }| {
        // A writer need not pad a file that holds no data.
        let blob = Blob::raw(if size == 0 { 0 } else { data_start + offset }, size);
        Entry::new(
            name,
            dtype,
            shape,
            Layout::Dense(Dense { byte_order: reader.byte_order, ..Dense::new(blob) }),
        )
    };
    let mut entries: Vec<_> = placement.into_extents().into_iter().map(entry).collect();
    if metadata.range(SHAPE_PREFIX.to_owned()..).next().is_some_and(|(key, _)| key.starts_with(SHAPE_PREFIX))
    {
        entries.iter_mut().try_for_each(|entry| restore_shape(entry, &metadata))?;
    }
    Ok(Catalog { entries, metadata, number_types, split, ..Catalog::default() })
}

fn restore_shape(entry: &mut Entry, metadata: &Metadata) -> Result<()> {
    let key = [SHAPE_PREFIX, &entry.name].concat();
    let Some(recorded) = metadata.get(&key) else { return Ok(()) };
    let size = |value| if let Value::Integer(size) = value { u64::try_from(size).ok() } else { None };
    let shape: Option<Shape> = match recorded {
        Value::Array(sizes) if sizes.len() <= limits::RANK => sizes.iter().map(size).collect(),
        _ => None,
    };
    let refusal = || {
        let message =
            format!("its metadata {SHAPE_PREFIX}… is not a shape with the elements of {:?}", entry.shape);
        Error::malformed(message).in_tensor(&entry.name)
    };
    entry.shape =
        shape.filter(|shape| element_count(shape) == element_count(&entry.shape)).ok_or_else(refusal)?;
    Ok(())
}

/// Nothing else marks the byte order: a big-endian version has its low half zero when read as little-endian.
fn read_version(reader: &mut Reader) -> Result<()> {
    if reader.u32()?.to_le_bytes() != *MAGIC {
        return Err(Error::malformed("the file does not start with GGUF"));
    }
    let mut version = reader.u32()?;
    if version & 0xFFFF == 0 {
        reader.byte_order = ByteOrder::Big;
        version = version.swap_bytes();
    }
    match version {
        2 | 3 => Ok(()),
        1 => Err(Error::unsupported("GGUF version 1 is obsolete; convert the model again to get version 3")),
        _ => Err(Error::malformed(format!("unknown GGUF version {version}; versions 2 and 3 can be read"))),
    }
}

/// What follows a tensor's name.
fn read_extent(reader: &mut Reader) -> Result<Extent> {
    let rank = reader.u32()?;
    if rank as usize > limits::RANK {
        return Err(Error::limit("the number of dimensions", rank, limits::RANK));
    }
    let mut shape = (0..rank).map(|_| reader.u64()).collect::<Result<Shape>>()?;
    shape.reverse();
    let dtype = types::dtype(reader.u32()?)?;
    let row = shape.last().copied().unwrap_or(1);
    let block = dtype.block_elements();
    if !row.is_multiple_of(block) {
        return Err(Error::malformed(format!(
            "its rows of {row} elements are not whole {dtype} blocks of {block}"
        )));
    }
    let size = element_count(&shape)
        .and_then(|count| dtype.size_in_bytes(count))
        .ok_or_else(|| Error::malformed(format!("the shape {shape:?} overflows 64 bits")))?;
    Ok(Extent { name: String::new(), dtype, shape, offset: reader.u64()?, size })
}

/// The value of a key that, if present, must be a count of any width.
fn count(metadata: &Metadata, key: &str) -> Result<Option<u32>> {
    let count = |value: &Value| match *value {
        Value::Integer(number) => u32::try_from(number)
            .map_err(|_| Error::malformed(format!("{key} is {number}, which is out of range"))),
        _ => Err(Error::malformed(format!("{key} is not an integer"))),
    };
    metadata.get(key).map(count).transpose()
}

fn recorded_alignment(metadata: &Metadata) -> Result<Option<u64>> {
    match count(metadata, "general.alignment")? {
        Some(bytes) if !bytes.is_power_of_two() => {
            Err(Error::malformed(format!("general.alignment is {bytes}, which is not a power of two")))
        }
        bytes => Ok(bytes.map(u64::from)),
    }
}

/// Merging parts leaves their keys behind, with a count of 0.
fn split(metadata: &Metadata) -> Result<Option<Split>> {
    let Some(parts @ 2..) = count(metadata, "split.count")? else { return Ok(None) };
    if parts as usize > limits::SHARDS {
        return Err(Error::limit("split.count", parts, limits::SHARDS));
    }
    match count(metadata, "split.no")? {
        Some(number) if number < parts => Ok(Some(Split {
            number: number as usize,
            count: parts as usize,
            tensor_count: count(metadata, "split.tensors.count")?.map(u64::from),
            alignments: u64::MAX,
        })),
        Some(number) => Err(Error::malformed(format!(
            "split.no is {number}, but it counts from 0 and split.count is {parts}"
        ))),
        None => Err(Error::malformed(format!("split.count is {parts}, but there is no split.no"))),
    }
}
