//! The superblock, and the reading of structures by address within fixed budgets.

use hashbrown::{HashMap, HashSet};

use super::cursor::{Block, Origin, Widths};
use super::header::Kind;
use super::shared::SharedTable;
use crate::catalog::{Blob, FileName, FileReference};
use crate::error::{Error, Result};
use crate::limits;
use crate::store::{ReadAt, checked_range};

const SIGNATURE: [u8; 8] = *b"\x89HDF\r\n\x1a\n";

/// How often, on average, a byte may be read before the file's structures are taken to overlap.
const READS_OF_EACH_BYTE: u64 = 8;

/// Charged for each thing that is kept, besides its own bytes.
const ITEM_OVERHEAD_BYTES: u64 = 32;

/// One pass over a file.
pub(super) struct File<'a> {
    source: &'a dyn ReadAt,
    base: u64,
    pub widths: Widths,
    read_bytes: u64,
    kept_bytes: u64,
    chunk_bytes: u64,
    claimed: HashSet<u64>,
    /// Messages that several objects refer to, by the address of their header.
    pub shared_messages: HashMap<(u64, Kind), Block>,
    pub shared_table: SharedTable,
    /// The objects of each global heap read so far.
    pub global_heaps: HashMap<u64, HashMap<u64, Vec<u8>>>,
    pub external_files: Vec<FileReference>,
    external_numbers: HashMap<String, u32>,
}

pub(super) fn find_superblock(source: &dyn ReadAt) -> Result<u64> {
    let mut offset = 0;
    while source.read_array("the HDF5 signature", offset)? != SIGNATURE {
        offset = offset.saturating_mul(2).max(512);
    }
    Ok(offset)
}

impl<'a> File<'a> {
    /// Reads the superblock. The address is that of the root group.
    pub(super) fn open(source: &'a dyn ReadAt) -> Result<(Self, u64)> {
        let base = find_superblock(source)?;
        let start: [u8; 16] = source.read_array("the HDF5 superblock", base)?;
        let version = start[8];
        let (address, length, addresses_at) = match version {
            0 => (start[13], start[14], 24),
            1 => (start[13], start[14], 28),
            2 | 3 => (start[9], start[10], 12),
            _ => return Err(Error::unsupported(format!("HDF5 superblock version {version} is unknown"))),
        };
        if ![address, length].iter().all(|width| matches!(width, 2 | 4 | 8)) {
            return Err(Error::malformed(format!(
                "the HDF5 superblock has addresses of {address} bytes and lengths of {length}, not 2, 4 or 8"
            )));
        }
        let widths = Widths { address: address.into(), length: length.into() };
        let mut file = Self {
            source,
            base,
            widths,
            read_bytes: 0,
            kept_bytes: 0,
            chunk_bytes: 0,
            claimed: HashSet::new(),
            shared_messages: HashMap::new(),
            shared_table: SharedTable::Absent,
            global_heaps: HashMap::new(),
            external_files: Vec::new(),
            external_numbers: HashMap::new(),
        };
        let block = match version {
            0 | 1 => file.read("superblock", 0, addresses_at + 5 * widths.address + widths.length)?,
            _ => file.read_checked("superblock", 0, addresses_at + 4 * widths.address)?,
        };
        let mut fields = block.cursor();
        let recorded_base = fields.skip(addresses_at)?.address()?;
        if let Some(extension) = fields.optional_address()?.filter(|_| version >= 2) {
            file.shared_table = SharedTable::InExtension(extension);
        }
        let end = fields.address()?;
        if version < 2 {
            if fields.optional_address()?.is_some() {
                return Err(Error::unsupported("this is one file of an HDF5 family or split set"));
            }
            fields.skip(widths.length)?;
        }
        // A user block that was added later moves the superblock without changing it.
        checked_range("its content", base, end.saturating_sub(recorded_base), source.size())?;
        Ok((file, fields.address()?))
    }

    pub(super) fn read(&mut self, what: &'static str, address: u64, length: u64) -> Result<Block> {
        let origin = Origin { what, file_offset: self.locate(what, address, length)?, widths: self.widths };
        if length > limits::HDF5_STRUCTURE_BYTES {
            return Err(Error::limit(
                format_args!("the size of one {what}"),
                length,
                limits::HDF5_STRUCTURE_BYTES,
            ));
        }
        self.read_bytes += length;
        if self.read_bytes / READS_OF_EACH_BYTE > self.source.size() {
            return Err(origin.damaged("it overlaps other structures"));
        }
        if self.read_bytes > limits::HDF5_READ_BYTES {
            return Err(Error::limit("the size of all structures", self.read_bytes, limits::HDF5_READ_BYTES));
        }
        Ok(Block { bytes: self.source.read_vec(what, origin.file_offset, length)?, origin })
    }

    /// Reads `length` bytes, and checks them against the checksum that follows.
    pub(super) fn read_checked(&mut self, what: &'static str, address: u64, length: u64) -> Result<Block> {
        let mut block = self.read(what, address, length.saturating_add(4))?;
        let expected = block.cursor().skip(length)?.number(4)?;
        block.bytes.truncate(length as usize);
        block.verify(expected)?;
        Ok(block)
    }

    /// Where in the file an address lies, if `length` bytes follow it.
    fn locate(&self, what: &str, address: u64, length: u64) -> Result<u64> {
        let offset = self.base.saturating_add(address);
        let size = self.source.size();
        // The superblock has shown that the file is whole, unless this is the superblock.
        match checked_range(what, offset, length, size) {
            Err(_) if address > 0 => Err(Error::malformed(format!(
                "the HDF5 {what} of {length} bytes at byte {offset} lies outside the file's {size} bytes"
            ))),
            outcome => outcome.map(|range| range.start),
        }
    }

    pub(super) fn blob(&self, address: u64, length: u64) -> Result<Blob> {
        Ok(Blob::raw(self.locate("data", address, length)?, length))
    }

    /// Where a chunk lies. Chunks share no bytes, which bounds the work of decoding them all.
    pub(super) fn locate_chunk(&mut self, address: u64, length: u64) -> Result<u64> {
        let offset = self.locate("chunk", address, length)?;
        self.chunk_bytes = self.chunk_bytes.saturating_add(length);
        if self.chunk_bytes > self.source.size() {
            return Err(Error::malformed("the HDF5 chunks add up to more than the file holds"));
        }
        Ok(offset)
    }

    /// Refuses a second visit to a node of a tree, which would be a cycle or a blow-up.
    pub(super) fn claim(&mut self, node: &Block) -> Result<()> {
        if !self.claimed.insert(node.origin.file_offset) {
            return Err(node.origin.damaged("it is reached twice"));
        }
        self.charge(0)
    }

    /// Accounts for one thing of `bytes` that is about to be kept in memory.
    pub(super) fn charge(&mut self, bytes: usize) -> Result<()> {
        self.kept_bytes = self.kept_bytes.saturating_add(bytes as u64).saturating_add(ITEM_OVERHEAD_BYTES);
        if self.kept_bytes > limits::HDF5_KEPT_BYTES {
            let what = "the size of names, attributes and chunk lists";
            return Err(Error::limit(what, self.kept_bytes, limits::HDF5_KEPT_BYTES));
        }
        Ok(())
    }

    pub(super) fn kept_bytes(&self) -> u64 {
        self.kept_bytes
    }

    /// The number by which a blob refers to an external file.
    pub(super) fn external_file(&mut self, name: &str) -> u32 {
        *self.external_numbers.entry_ref(name).or_insert_with(|| {
            let name = FileName::Relative(name.to_owned());
            self.external_files.push(FileReference { name, size: None, digest: None });
            self.external_files.len() as u32
        })
    }
}
