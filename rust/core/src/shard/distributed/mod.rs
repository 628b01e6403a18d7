//! The safetensors files that `torch.distributed.checkpoint` writes, as its `HuggingFaceStorageWriter` defines them.
//!
//! ```text
//! shard-00002-model-00001-of-00003.safetensors    the first of up to three files of the second rank
//! model-00001-of-00003.safetensors                a file of a save that was not distributed
//! __metadata__.DCP_SHARDING_INFO                  {"NAME": {"saved_offsets": [4, 0]}}, as JSON text
//! ```
//!
//! A tensor in a rank's file is a slice under the name of the whole. Nothing records the shape of the whole, or the number
//! of ranks. So a slice at offset zero looks like a whole tensor, and only the files of all ranks together tell.

mod converted;
mod join;

use std::collections::BTreeMap;
use std::ffi::OsStr;

pub(crate) use self::join::join;
use super::Origin;
use crate::catalog::{Catalog, Entry, Layout, Shape, Value};
use crate::error::{Error, Result};

const SHARDING_KEY: &str = "DCP_SHARDING_INFO";

const SLICE: &str = "this is one rank's file of a distributed save (DCP_SHARDING_INFO), which holds slices under the \
    names of whole tensors; open the folder that has the files of all ranks, or if one process saved it, name it model.safetensors";

const CONVERTED: &str = "it was converted from a save of torch.distributed.checkpoint (DCP_SHARDING_INFO), and its \
    tensors are whole only if that was not one rank's file";

/// What [`SHARDING_KEY`] says of each tensor.
type Record = BTreeMap<String, serde_json::Value>;

/// The number of the rank, from one, whose file has this name.
pub(crate) fn rank_of(name: &OsStr) -> Option<u32> {
    let (rank, rest) = name.to_str()?.strip_prefix("shard-")?.split_once("-model-")?;
    let (number, count) = rest.strip_suffix(".safetensors")?.split_once("-of-")?;
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|digit| digit.is_ascii_digit());
    [rank, number, count].into_iter().all(is_number).then(|| rank.parse().ok())?
}

/// Refuses what may be a slice in a file that is opened without those of the other ranks.
///
/// `is_indexed` says whether the checkpoint's index has a name.
pub(super) fn refuse_slices(
    catalog: &mut Catalog,
    origin: &Origin,
    is_indexed: &dyn Fn(&str) -> bool,
) -> Result<()> {
    let Some(record) = take_record(catalog)? else { return Ok(()) };
    let name = origin.path.file_name().unwrap_or_default();
    let is_zero = |offsets: &Vec<serde_json::Value>| offsets.iter().all(|offset| offset == 0);
    let starts_at_zero = record.values().all(|slice| slice["saved_offsets"].as_array().is_some_and(is_zero));
    if starts_at_zero && rank_of(name).is_none() {
        // Only a save that is not distributed writes an index, or names its files `model`.
        let has_whole_name =
            name.to_str().is_some_and(|name| name.starts_with("model-") || name == "model.safetensors");
        if has_whole_name || catalog.entries.iter().all(|entry| is_indexed(&entry.name)) {
            return Ok(());
        }
        if converted::is_conversion(catalog, &record, &**origin.source()?)? {
            log::warn!("{}: {CONVERTED}", origin.path.display());
            return Ok(());
        }
    }
    // A scalar has no axis to be cut along.
    let is_whole = |entry: &Entry| entry.shape.is_empty();
    if !catalog.entries.iter().any(is_whole) {
        return Err(Error::unsupported(SLICE));
    }
    for entry in catalog.entries.iter_mut().filter(|entry| !is_whole(entry)) {
        *entry =
            Entry::new(entry.name.clone(), entry.dtype, entry.shape.clone(), Layout::Opaque(SLICE.into()));
    }
    Ok(())
}

/// The record leaves the metadata, since it would make a copy of whole tensors look like a rank's file.
fn take_record(catalog: &mut Catalog) -> Result<Option<Record>> {
    let Some(record) = catalog.metadata.remove(SHARDING_KEY) else { return Ok(None) };
    let Value::String(text) = record else {
        return Err(Error::malformed(format!("{SHARDING_KEY} is not text")));
    };
    serde_json::from_str(&text)
        .map(Some)
        .map_err(|error| Error::malformed(format!("{SHARDING_KEY} is not a JSON object: {error}")))
}

/// Where each entry begins in its whole tensor, if the file says.
fn take_offsets(catalog: &mut Catalog) -> Result<Option<Vec<Shape>>> {
    let Some(slices) = take_record(catalog)? else { return Ok(None) };
    let offsets_of = |entry: &Entry| {
        let listed = slices.get(&entry.name).and_then(|slice| slice["saved_offsets"].as_array());
        let offsets =
            listed.and_then(|listed| listed.iter().map(|offset| offset.as_u64()).collect::<Option<Shape>>());
        offsets.filter(|offsets| offsets.len() == entry.shape.len()).ok_or_else(|| {
            Error::malformed(format!("{SHARDING_KEY} lacks an offset for each of its axes"))
                .in_tensor(&entry.name)
        })
    };
    catalog.entries.iter().map(offsets_of).collect::<Result<_>>().map(Some)
}
