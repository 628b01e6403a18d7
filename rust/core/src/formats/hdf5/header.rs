//! Object headers: the list of messages that makes up a group, a dataset or a named datatype.

use hashbrown::HashSet;

use super::cursor::{Block, Cursor, Origin};
use super::file::File;
use crate::error::{Error, Result};
use crate::limits;

/// The messages that matter here.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Dataspace,
    LinkInfo,
    Datatype,
    OldFillValue,
    FillValue,
    Link,
    ExternalFiles,
    Layout,
    Filters,
    Attribute,
    SharedTable,
    Continuation,
    SymbolTable,
    AttributeInfo,
}

impl Kind {
    fn of(id: u64) -> Option<(Self, &'static str)> {
        Some(match id {
            1 => (Self::Dataspace, "dataspace in the object header"),
            2 => (Self::LinkInfo, "link index in the object header"),
            3 => (Self::Datatype, "datatype in the object header"),
            4 => (Self::OldFillValue, "fill value in the object header"),
            5 => (Self::FillValue, "fill value in the object header"),
            6 => (Self::Link, "link in the object header"),
            7 => (Self::ExternalFiles, "file list in the object header"),
            8 => (Self::Layout, "layout in the object header"),
            11 => (Self::Filters, "filter list in the object header"),
            12 => (Self::Attribute, "attribute in the object header"),
            15 => (Self::SharedTable, "address of shared messages in the object header"),
            16 => (Self::Continuation, "continuation in the object header"),
            17 => (Self::SymbolTable, "symbol table in the object header"),
            21 => (Self::AttributeInfo, "attribute index in the object header"),
            _ => return None,
        })
    }
}

/// The highest message id that the specification defines.
const LAST_MESSAGE: u64 = 24;

/// The flag of a message that only says where the real one is.
pub(super) const SHARED: u8 = 2;

/// The flag of a message without which the object must not be read.
const ESSENTIAL: u8 = 128;

pub(super) struct Message {
    pub kind: Kind,
    pub is_shared: bool,
    pub body: Block,
}

pub(super) struct ObjectHeader {
    pub origin: Origin,
    messages: Vec<Message>,
}

/// How messages are framed.
#[derive(Clone, Copy)]
struct Framing {
    id_bytes: u64,
    /// Between a message's flags and its body.
    unused_bytes: u64,
}

impl ObjectHeader {
    pub(super) fn all(&self, kind: Kind) -> impl Iterator<Item = &Message> {
        self.messages.iter().filter(move |message| message.kind == kind)
    }

    pub(super) fn first(&self, kind: Kind) -> Option<&Message> {
        self.all(kind).next()
    }

    fn add(&mut self, mut fields: Cursor, framing: Framing) -> Result<()> {
        while fields.rest.len() as u64 >= framing.id_bytes + 3 + framing.unused_bytes {
            let id = fields.number(framing.id_bytes)?;
            let length = fields.number(2)?;
            let flags = fields.byte()?;
            let body = fields.skip(framing.unused_bytes)?.bytes(length)?;
            if let Some((kind, what)) = Kind::of(id) {
                if self.messages.len() == limits::METADATA_VALUES {
                    let found = self.messages.len() + 1;
                    return Err(Error::limit(
                        "the number of an object's messages",
                        found,
                        limits::METADATA_VALUES,
                    ));
                }
                let body = Origin { what, ..self.origin }.block(body);
                self.messages.push(Message { kind, is_shared: flags & SHARED != 0, body });
            } else if id > LAST_MESSAGE && flags & ESSENTIAL != 0 {
                return Err(Error::unsupported(format!("HDF5 message {id} is unknown")));
            }
        }
        Ok(())
    }
}

impl File<'_> {
    pub(super) fn header(&mut self, address: u64) -> Result<ObjectHeader> {
        const WHAT: &str = "object header";

        let start = self.read(WHAT, address, 12)?;
        let is_old = start.bytes[0] == 1;
        let (block, messages_at, framing) = if is_old {
            let length = start.cursor().skip(8)?.number(4)?;
            (self.read(WHAT, address, 16 + length)?, 16, Framing { id_bytes: 2, unused_bytes: 3 })
        } else {
            let flags = start.after(b"OHDR\x02")?.byte()?;
            let bytes_if = |flag: u8, bytes: u64| if flags & flag == 0 { 0 } else { bytes };
            let length_at = 6 + bytes_if(0x20, 16) + bytes_if(0x10, 4);
            let width = 1 << (flags & 3);
            let length =
                self.read(WHAT, address, length_at + width)?.cursor().skip(length_at)?.number(width)?;
            let block = self.read_checked(WHAT, address, length.saturating_add(length_at + width))?;
            (block, length_at + width, Framing { id_bytes: 1, unused_bytes: bytes_if(4, 2) })
        };
        let mut header = ObjectHeader { origin: block.origin, messages: Vec::new() };
        header.add(block.cursor().skip(messages_at)?.clone(), framing)?;

        let mut next = 0;
        let mut total = block.bytes.len() as u64;
        let mut visited = HashSet::new();
        while let Some(message) = header.messages.get(next) {
            next += 1;
            if message.kind != Kind::Continuation {
                continue;
            }
            let mut fields = message.body.cursor();
            let address = fields.address()?;
            let length = fields.length()?;
            total = total.saturating_add(length);
            if !visited.insert(address) || total > limits::HDF5_STRUCTURE_BYTES {
                return Err(header.origin.damaged("it does not end"));
            }
            if is_old {
                header.add(self.read(WHAT, address, length)?.cursor(), framing)?;
            } else {
                header.add(
                    self.read_checked(WHAT, address, length.saturating_sub(4))?.after(b"OCHK")?,
                    framing,
                )?;
            }
        }
        Ok(header)
    }

    /// The body of the first message of `kind`, wherever it is kept.
    pub(super) fn message(&mut self, header: &ObjectHeader, kind: Kind) -> Result<Option<Block>> {
        header
            .first(kind)
            .map(|message| self.resolve(message.body.cursor(), kind, message.is_shared))
            .transpose()
    }

    /// The message that `fields` hold or, if `is_shared`, refer to.
    pub(super) fn resolve(&mut self, mut fields: Cursor, kind: Kind, is_shared: bool) -> Result<Block> {
        if !is_shared {
            return Ok(fields.origin.block(fields.rest));
        }
        let address = match (fields.version(1..=3)?, fields.byte()?) {
            (1, _) => fields.skip(6 + self.widths.length)?.address()?,
            (3, 1) => return self.message_in_table(kind, fields),
            _ => fields.address()?,
        };
        let body = match self.shared_messages.get(&(address, kind)) {
            Some(body) => body.clone(),
            None => {
                let header = self.header(address)?;
                let message = header.first(kind).filter(|message| !message.is_shared);
                let body = &message.ok_or_else(|| fields.damaged("it refers to nothing"))?.body;
                self.shared_messages.insert((address, kind), body.clone());
                body.clone()
            }
        };
        self.charge(body.bytes.len())?;
        Ok(body)
    }
}
