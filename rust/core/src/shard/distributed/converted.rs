//! Tells a rank's file from a conversion by tensormap 0.1, which copied the sharding record of its source.
//!
//! PyTorch records exactly the tensors of the file, and has the safetensors library write it. That orders them by dtype,
//! the widest first, and then by name, and pads the header with fewer than eight spaces. A file that starts as ours do and
//! breaks one of those rules is a conversion. One that keeps them all cannot be told from the first rank's.

use super::Record;
use crate::catalog::{Catalog, Entry, Layout};
use crate::error::Result;
use crate::store::ReadAt;

/// Our writer sorts the keys of the metadata.
const OUR_START: &[u8; 37] = br#"{"__metadata__":{"DCP_SHARDING_INFO":"#;

pub(super) fn is_conversion(catalog: &Catalog, record: &Record, file: &dyn ReadAt) -> Result<bool> {
    if file.read_array("the header", 8)? != *OUR_START {
        return Ok(false);
    }
    let header_bytes = u64::from_le_bytes(file.read_array("the header's size", 0)?);
    let has_spare_room = file.read_array("the header's end", header_bytes)? == [b' '; 8];
    let entries = &catalog.entries;
    let is_recorded =
        record.len() == entries.len() && entries.iter().all(|entry| record.contains_key(&*entry.name));
    Ok(has_spare_room || !is_recorded || !is_in_the_librarys_order(entries))
}

fn is_in_the_librarys_order(entries: &[Entry]) -> bool {
    let place_of = |entry: &Entry| match &entry.layout {
        Layout::Dense(dense) if dense.blob.length > 0 && entry.dtype.block_elements() == 1 => {
            Some(dense.blob.offset)
        }
        _ => None,
    };
    let mut stored: Vec<_> = entries.iter().filter(|entry| place_of(entry).is_some()).collect();
    stored.sort_by_key(|entry| place_of(entry));
    stored.is_sorted_by(|entry, next| {
        if entry.dtype == next.dtype {
            entry.name < next.name
        } else {
            entry.dtype.block_bytes() >= next.dtype.block_bytes()
        }
    })
}
