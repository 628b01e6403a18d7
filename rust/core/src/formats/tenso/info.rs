//! What the first bytes of a packet say about it.

use std::ops::Range;

use super::header::{Cursor, Kind, PacketHeader, Stop, flag};
use super::packet::{Contents, Packet};
use crate::dtype::DType;
use crate::error::Result;
use crate::store::{ReadAt, checked_range};

/// The description of a packet, without its body.
#[derive(Clone, Debug)]
pub struct PacketInfo {
    header: PacketHeader,
    element_count: u64,
    /// If the packet is dense and uncompressed.
    pub(crate) plain_body: Option<Range<u64>>,
}

impl PacketInfo {
    /// Parses the header that starts `head`. The rest of the packet need not be there.
    ///
    /// A header that is cut short or damaged is `Malformed`; an unknown protocol, dtype or flag is `Unsupported`.
    #[inline]
    pub fn parse(head: &[u8]) -> Result<Self> {
        let source = Borrowed(head);
        Self::read(&mut Cursor::new(&source, 0..source.size())).map_err(|stop| stop.into_error(source.size()))
    }

    #[inline]
    fn read(cursor: &mut Cursor<Borrowed>) -> Result<Self, Stop> {
        let header = PacketHeader::read(cursor)?;
        let element_count =
            if matches!(header.kind, Kind::Bundle(_)) { 0 } else { header.element_count()? };
        if !matches!(header.kind, Kind::Dense(_)) || header.has(flag::COMPRESSED) {
            return Ok(Self { header, element_count, plain_body: None });
        }
        let Packet { header, contents, .. } = Packet::after(header, cursor, &mut 0)?;
        let plain_body = if let Contents::Dense { body, .. } = contents { Some(body) } else { None };
        Ok(Self { header, element_count, plain_body })
    }

    /// 2, 3 or 4.
    pub fn protocol(&self) -> u8 {
        self.header.protocol
    }

    /// One of `dense`, `quantized`, `coo`, `csr`, `csc`, `bundle` and `ragged`.
    pub fn layout(&self) -> &'static str {
        match self.header.kind {
            Kind::Dense(_) => "dense",
            Kind::Quantized(_) => "quantized",
            Kind::Coo => "coo",
            Kind::Csr => "csr",
            Kind::Csc => "csc",
            Kind::Bundle(_) => "bundle",
            Kind::Ragged => "ragged",
        }
    }

    /// The dtype of a dense packet, or of a quantised one's integers. The other headers do not say.
    pub fn dtype(&self) -> Option<DType> {
        if let Kind::Dense(dtype) | Kind::Quantized(dtype) = self.header.kind { Some(dtype) } else { None }
    }

    /// The dimensions, outermost first. A bundle has none.
    pub fn shape(&self) -> &[u64] {
        &self.header.shape
    }

    /// The product of the shape; zero for a bundle.
    pub fn element_count(&self) -> u64 {
        self.element_count
    }

    /// Whether an XXH3 checksum follows the body. A bundle's members each say so for themselves.
    pub fn has_checksum(&self) -> bool {
        self.header.has(flag::CHECKSUM)
    }

    /// Whether the body is an LZ4 frame.
    pub fn is_compressed(&self) -> bool {
        self.header.has(flag::COMPRESSED)
    }
}

/// Finds where a packet ends while its bytes are still arriving. Once it has, it is ready for the next.
#[derive(Clone, Debug, Default)]
pub struct Framer {
    next_block: u64,
}

impl Framer {
    /// A length that the packet which starts with `received` has at least.
    ///
    /// If that is no more than has been received, it is the exact length. Otherwise, receive that much and ask
    /// again. The number comes from the sender, so check it against a limit before allocating.
    pub fn needed(&mut self, received: &[u8]) -> Result<u64> {
        let source = Borrowed(received);
        match Packet::read(&mut Cursor::new(&source, 0..source.size()), &mut self.next_block) {
            Ok(Packet { end, .. }) if end <= source.size() => {
                self.next_block = 0;
                Ok(end)
            }
            Ok(Packet { end, .. }) | Err(Stop::Short { end, .. }) => Ok(end),
            Err(Stop::Failed(error)) => Err(error),
        }
    }
}

struct Borrowed<'a>(&'a [u8]);

impl ReadAt for Borrowed<'_> {
    fn size(&self) -> u64 {
        self.0.len() as u64
    }

    #[inline]
    fn read_at(&self, offset: u64, dst: &mut [u8]) -> Result<()> {
        checked_range("a read", offset, dst.len() as u64, self.size())?;
        dst.copy_from_slice(&self.0[offset as usize..][..dst.len()]);
        Ok(())
    }
}
