//! The directory of a zip archive, which PyTorch, NumPy and Keras use as a container.
//!
//! It follows PKWARE's APPNOTE, with ZIP64. Sizes come from the central directory, and a member's data offset
//! from its local header, whose padding differs. Members that overlap or share a name are refused, and so is
//! reading one that is encrypted, compressed with anything but deflate, or named otherwise in its local header.

#![cfg_attr(not(any(feature = "numpy", feature = "pytorch")), allow(dead_code))]

use std::io::{self, BufReader, Read};
use std::sync::Arc;

use flate2::bufread::DeflateDecoder;
use rawzip::{CompressionMethod, ReaderAt, ZipArchive, ZipArchiveEntryWayfinder, ZipLocator};

use crate::catalog::{Blob, Check, Digest, Encoding};
use crate::error::{Error, Result};
use crate::limits;
use crate::store::{ReadAt, Slice, checked_range};

/// Holds the longest directory record: a name, an extra field and a comment of 64 KiB each.
const RECORD_BYTES: usize = 3 << 16;

/// The end record and the longest comment that may follow it.
const TAIL_BYTES: u64 = 22 + 0xffff;

const LOCAL_HEADER_BYTES: usize = 30;

/// The name of the first member, if `head` starts an archive that has one. A name cut short is empty.
pub(super) fn first_name(head: &[u8]) -> Option<&[u8]> {
    let (header, rest) = head.split_first_chunk::<LOCAL_HEADER_BYTES>()?;
    let length = u16::from_le_bytes([header[26], header[27]]);
    header.starts_with(b"PK\x03\x04").then(|| rest.get(..length.into()).unwrap_or_default())
}

/// Whether the file is several whole archives, one after another. A zip reader would see just one of them.
#[cfg(feature = "pytorch")]
pub(super) fn is_concatenation(source: &dyn ReadAt) -> Result<bool> {
    const END_RECORD_BYTES: usize = 22;
    /// The ZIP64 end record and its locator, which come before the end record.
    const ZIP64_BYTES: usize = 56 + 20;

    let Some(tail_offset) = source.size().checked_sub((ZIP64_BYTES + END_RECORD_BYTES) as u64) else {
        return Ok(false);
    };
    let tail: [u8; ZIP64_BYTES + END_RECORD_BYTES] = source.read_array("the end record", tail_offset)?;
    let (zip64, end) = tail.split_at(ZIP64_BYTES);
    let number = |bytes: &[u8]| bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte));
    // The directory's size and offset say where it ends, counted from the start of its own archive.
    let (recorded_end, true_end) = if zip64.starts_with(b"PK\x06\x06") {
        (number(&zip64[40..48]).saturating_add(number(&zip64[48..56])), tail_offset)
    } else if end.starts_with(b"PK\x05\x06") {
        (number(&end[12..16]) + number(&end[16..20]), tail_offset + ZIP64_BYTES as u64)
    } else {
        return Ok(false);
    };
    let archive_start = true_end.saturating_sub(recorded_end);
    let Some(previous_end) = archive_start.checked_sub(END_RECORD_BYTES as u64) else { return Ok(false) };
    Ok(source.read_array("an end record", previous_end)? == *b"PK\x05\x06")
}

pub(crate) struct Archive {
    zip: ZipArchive<Positional>,
    /// Sorted by name, without folders.
    members: Vec<Member>,
}

pub(crate) struct Member {
    pub name: Vec<u8>,
    place: ZipArchiveEntryWayfinder,
    header_offset: u64,
    method: CompressionMethod,
    encrypted: bool,
    crc32: u32,
}

/// Where a member's bytes lie.
#[derive(Clone)]
pub(crate) struct Contents {
    pub blob: Blob,
    pub crc32: Option<u32>,
}

impl Archive {
    pub(crate) fn open(source: &Arc<dyn ReadAt>) -> Result<Self> {
        let mut buffer = vec![0; RECORD_BYTES];
        let zip = ZipLocator::new()
            .max_search_space(TAIL_BYTES)
            .locate_in_reader(Positional(Arc::clone(source)), &mut buffer[..16 << 10], source.size())
            .map_err(|(_, error)| damage("its directory", error))?;
        let directory_bytes = zip.eocd_offset().saturating_sub(zip.directory_offset());
        if directory_bytes > limits::ZIP_DIRECTORY_BYTES {
            let what = "the size of the zip directory";
            return Err(Error::limit(what, directory_bytes, limits::ZIP_DIRECTORY_BYTES));
        }
        let mut members = Vec::new();
        let mut records = zip.entries(&mut buffer);
        while let Some(record) = records.next_entry().map_err(|error| damage("its directory", error))? {
            if !record.is_dir() {
                members.push(Member {
                    name: record.file_path().as_bytes().to_vec(),
                    place: record.wayfinder(),
                    header_offset: record.local_header_offset(),
                    method: record.compression_method(),
                    encrypted: record.flags().is_encrypted(),
                    crc32: record.crc32(),
                });
            }
        }
        members.sort_unstable_by_key(|member| member.header_offset);
        check_disjoint(&members, zip.directory_offset())?;
        members.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        if let Some(pair) = members.windows(2).find(|pair| pair[0].name == pair[1].name) {
            return Err(Error::malformed(format!("the zip archive holds {} twice", pair[0])));
        }
        Ok(Self { zip, members })
    }

    pub(super) fn members(&self) -> &[Member] {
        &self.members
    }

    pub(crate) fn find(&self, name: &[u8]) -> Option<&Member> {
        let index = self.members.binary_search_by(|member| member.name.as_slice().cmp(name)).ok()?;
        Some(&self.members[index])
    }

    /// Reads the member's local header.
    pub(crate) fn locate(&self, member: &Member) -> Result<Contents> {
        if member.encrypted {
            return Err(Error::unsupported(format!("{member} is encrypted")));
        }
        let entry = self.zip.get_entry(member.place).map_err(|error| damage(member, error))?;
        self.check_name(member)?;
        let offset = entry.compressed_data_range().0;
        let length = member.place.compressed_size_hint();
        checked_range("a zip member", offset, length, self.zip.get_ref().0.size())?;
        // PyTorch leaves the field zero when it is told to skip checksums.
        let crc32 = Some(member.crc32).filter(|&crc32| crc32 != 0);
        let decoded_length = member.place.uncompressed_size_hint();
        let encoding = match member.method {
            CompressionMethod::STORE if decoded_length == length => Encoding::Raw,
            CompressionMethod::DEFLATE if decoded_length / limits::DEFLATE_EXPANSION <= length => {
                Encoding::Deflate { decoded_length, crc32 }
            }
            CompressionMethod::STORE | CompressionMethod::DEFLATE => {
                let message = format!("{member} cannot hold its declared {decoded_length} bytes in {length}");
                return Err(Error::malformed(message));
            }
            method => {
                return Err(Error::unsupported(format!(
                    "{member} is compressed with method {method}; only stored and deflated members are read"
                )));
            }
        };
        Ok(Contents { blob: Blob { encoding, ..Blob::raw(offset, length) }, crc32 })
    }

    /// No checksum covers a name, but the archive has two copies of it.
    fn check_name(&self, member: &Member) -> Result<()> {
        let length = LOCAL_HEADER_BYTES + member.name.len();
        let header =
            self.zip.get_ref().0.read_vec("a zip member's header", member.header_offset, length as u64)?;
        if first_name(&header) == Some(&member.name) {
            return Ok(());
        }
        let message = format!("the zip archive is damaged: {member} has another name in its own header");
        Err(Error::malformed(message))
    }

    /// A member's decoded bytes, in order and unbuffered. Pass its errors through [`Member::failure`].
    pub(super) fn reader(&self, contents: &Contents) -> Result<Box<dyn Read>> {
        let Contents { blob, .. } = contents;
        let stored = Slice::new(&self.zip.get_ref().0, blob.offset, blob.length)?;
        Ok(match blob.encoding {
            Encoding::Raw => Box::new(stored),
            _ => {
                let decoder = DeflateDecoder::new(BufReader::with_capacity(4096, stored));
                Box::new(decoder.take(blob.decoded_length()))
            }
        })
    }

    /// A whole member of at most `limit` bytes, checked against its CRC-32.
    #[cfg(feature = "pytorch")]
    pub(super) fn read(&self, member: &Member, limit: u64) -> Result<Vec<u8>> {
        let contents = self.locate(member)?;
        let length = contents.blob.decoded_length();
        if length > limit {
            return Err(Error::limit(format_args!("the size of {member}"), length, limit));
        }
        let mut bytes = vec![0; length as usize];
        self.reader(&contents)?.read_exact(&mut bytes).map_err(|error| member.failure(error))?;
        let found = crc32fast::hash(&bytes);
        match contents.crc32 {
            Some(expected) if expected != found => Err(Error::malformed(format!(
                "{member} is damaged: its CRC-32 is {found:08x}, but the archive records {expected:08x}"
            ))),
            _ => Ok(bytes),
        }
    }
}

impl Member {
    /// The error for a failed read of this member's bytes.
    pub(super) fn failure(&self, error: io::Error) -> Error {
        error.downcast().unwrap_or_else(|error| Error::malformed(format!("{self} is damaged: {error}")))
    }
}

impl std::fmt::Display for Member {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the member '{}'", String::from_utf8_lossy(&self.name))
    }
}

impl Contents {
    pub(super) fn check(&self) -> Option<Check> {
        self.crc32.map(|crc32| Check { blob: self.blob.clone(), digest: Digest::Crc32(crc32) })
    }
}

/// Members that share bytes would let a small file ask for any amount of inflating.
fn check_disjoint(by_offset: &[Member], directory_offset: u64) -> Result<()> {
    let next_offsets = by_offset.iter().skip(1).map(|next| next.header_offset).chain([directory_offset]);
    for (member, next_offset) in by_offset.iter().zip(next_offsets) {
        let length = member.place.compressed_size_hint().saturating_add(LOCAL_HEADER_BYTES as u64);
        if member.header_offset.saturating_add(length) > next_offset {
            let message = format!("the zip archive is damaged: {member} overlaps what follows it");
            return Err(Error::malformed(message));
        }
    }
    Ok(())
}

fn damage(place: impl std::fmt::Display, error: rawzip::Error) -> Error {
    let cause = match error.into_kind() {
        rawzip::ErrorKind::MissingEndOfCentralDirectory => {
            return Error::malformed(
                "the file is truncated: it starts as a zip archive, but no directory ends it; \
                 download or copy it again",
            );
        }
        rawzip::ErrorKind::IO(error) => match error.downcast::<Error>() {
            Ok(error) => return error,
            Err(error) => error.to_string(),
        },
        other => other.to_string(),
    };
    Error::malformed(format!("the zip archive is damaged at {place}: {cause}"))
}

struct Positional(Arc<dyn ReadAt>);

impl ReaderAt for Positional {
    fn read_at(&self, dst: &mut [u8], offset: u64) -> io::Result<usize> {
        let count = self.0.size().saturating_sub(offset).min(dst.len() as u64) as usize;
        if count > 0 {
            self.0.read_at(offset, &mut dst[..count])?;
        }
        Ok(count)
    }
}
