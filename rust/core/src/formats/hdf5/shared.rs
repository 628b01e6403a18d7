//! The table of shared messages, in which a file may keep each dataspace, datatype or attribute once.
//!
//! ```text
//! superblock extension   an object header, with a message that gives the table's address and its number of indexes
//! table                  "SMTB", then for each index: which messages it has, and the fractal heap in which they lie
//! ```

use std::rc::Rc;

use super::cursor::{Block, Cursor};
use super::file::File;
use super::header::Kind;
use super::heap::FractalHeap;
use crate::error::Result;

/// Of an index, between its mask of messages and its two addresses: a size, two thresholds and a count.
const INDEX_TUNING_BYTES: u64 = 10;

pub(super) enum SharedTable {
    Absent,
    /// It has not been needed yet, and the superblock extension at this address may lead to it.
    InExtension(u64),
    /// Each heap, after a mask with the bit of each message id that it holds.
    Read(Vec<(u64, Rc<FractalHeap>)>),
}

impl File<'_> {
    /// The message that the heap id at `id` names.
    pub(super) fn message_in_table(&mut self, kind: Kind, id: Cursor) -> Result<Block> {
        if let SharedTable::InExtension(address) = self.shared_table {
            self.shared_table = SharedTable::Read(self.read_shared_table(address)?);
        }
        let heaps = if let SharedTable::Read(heaps) = &self.shared_table { &heaps[..] } else { &[] };
        let heap = heaps.iter().find(|(mask, _)| mask & bit_of(kind) != 0).map(|(_, heap)| Rc::clone(heap));
        let heap =
            heap.ok_or_else(|| id.damaged("it refers to a table of shared messages that the file lacks"))?;
        let message = self.heap_object(&heap, id)?;
        self.charge(message.bytes.len())?;
        Ok(message)
    }

    fn read_shared_table(&mut self, extension: u64) -> Result<Vec<(u64, Rc<FractalHeap>)>> {
        let header = self.header(extension)?;
        let Some(message) = header.first(Kind::SharedTable) else { return Ok(Vec::new()) };
        let mut fields = message.body.after(&[0])?;
        let address = fields.address()?;
        let count = u64::from(fields.byte()?);
        let index_bytes = 4 + INDEX_TUNING_BYTES + 2 * self.widths.address;
        let table = self.read_checked("table of shared messages", address, 4 + count * index_bytes)?;

        let mut indexes = table.after(b"SMTB")?;
        let mut heaps = Vec::new();
        for _ in 0..count {
            let mask = indexes.skip(2)?.number(2)?;
            if let Some(heap) = indexes.skip(INDEX_TUNING_BYTES + self.widths.address)?.optional_address()? {
                heaps.push((mask, Rc::new(self.fractal_heap(heap)?)));
            }
        }
        Ok(heaps)
    }
}

/// Both kinds of fill value go by the newer one's id.
fn bit_of(kind: Kind) -> u64 {
    match kind {
        Kind::Dataspace => 1 << 1,
        Kind::Datatype => 1 << 3,
        Kind::OldFillValue | Kind::FillValue => 1 << 5,
        Kind::Filters => 1 << 11,
        Kind::Attribute => 1 << 12,
        _ => 0,
    }
}
