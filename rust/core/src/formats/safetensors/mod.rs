//! safetensors, as the "Format" section of huggingface/safetensors describes it.
//!
//! ```text
//! u64 N | N bytes of JSON: {name: {dtype, shape, data_offsets: [begin, end]}, "__metadata__": {...}} | data
//! ```
//!
//! Offsets count from the start of the data, and the ranges must cover it exactly, with no gap or overlap. A name
//! that is defined twice is refused. Unknown fields, padding around the JSON and metadata values of any JSON type
//! are accepted, since none of them makes a tensor doubtful. A tensor of an unknown dtype is listed, and its bytes
//! are its one part.

mod writer;

pub(crate) use self::writer::header::text_of;
pub(crate) use self::writer::index::replaced_files;
pub(crate) use self::writer::{replaceable_files, roots_of};
use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::Format;
use crate::catalog::JsonValue;
use crate::catalog::{Catalog, Entry, Layout, Shape, Value, element_count};
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::limits;
use crate::store::{ReadAt, checked_range};
use crate::support::json::{self, Text};
use crate::support::text::excerpt;

pub(super) static FORMAT: Format = Format {
    name: "safetensors",
    extensions: &["safetensors", "sft"],
    recognises,
    describe,
    writer: Some(&writer::TARGET),
};

/// The dtypes of the format, which calls them as we do. The common ones come first.
pub(crate) const DTYPES: [DType; 22] = [
    DType::BF16,
    DType::F32,
    DType::F16,
    DType::F8_E4M3,
    DType::U8,
    DType::I8,
    DType::I32,
    DType::I64,
    DType::BOOL,
    DType::F4,
    DType::F6_E2M3,
    DType::F6_E3M2,
    DType::F8_E5M2,
    DType::F8_E4M3FNUZ,
    DType::F8_E5M2FNUZ,
    DType::F8_E8M0,
    DType::U16,
    DType::I16,
    DType::U32,
    DType::U64,
    DType::F64,
    DType::C64,
];

/// There is no magic number, but no other format has four zero bytes and a brace at this place.
fn recognises(head: &[u8], _: &Arc<dyn ReadAt>) -> bool {
    matches!(head, [_, _, _, _, 0, 0, 0, 0, json @ ..] if json.trim_ascii_start().starts_with(b"{"))
}

fn describe(source: &Arc<dyn ReadAt>) -> Result<Catalog> {
    let length = u64::from_le_bytes(source.read_array("the length of its header", 0)?);
    if length > limits::SAFETENSORS_HEADER_BYTES {
        return Err(Error::limit(
            "the header's declared size in bytes",
            length,
            limits::SAFETENSORS_HEADER_BYTES,
        ));
    }
    let header = source.read_vec("its header", 8, length)?;
    let unpadded = header.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1);
    let header = &header[..unpadded];
    let size = source.size();
    parse(header, 8 + length, size)
        .or_else(|error| parse(&json::quote_non_finite(header).ok_or(error)?, 8 + length, size))
}

fn parse(header: &[u8], data_start: u64, size: u64) -> Result<Catalog> {
    let mut reader =
        Header { data_start, catalog: Catalog::default(), ranges: Vec::new(), refusal: None, tensor: None };
    // Growing the list would copy it again and again. A tensor seldom takes fewer bytes of the header than this.
    reader.catalog.entries.reserve((header.len() / 96).min(1 << 12));
    let outcome = json::parse("the header", header, &mut reader);
    let Header { data_start, catalog, ranges, refusal, tensor } = reader;
    if let Some(error) = refusal.or(outcome.err()) {
        return Err(match tensor {
            Some(name) => error.in_tensor(&name),
            None => error,
        });
    }
    check_coverage(&catalog.entries, ranges, data_start, size)?;
    Ok(catalog)
}

/// `ranges` holds each entry's begin, end and position in `entries`.
fn check_coverage(
    entries: &[Entry],
    mut ranges: Vec<(u64, u64, usize)>,
    data_start: u64,
    size: u64,
) -> Result<()> {
    ranges.sort_unstable();
    let mut covered = 0;
    let mut previous = "";
    for (begin, end, position) in ranges {
        let name = &entries[position].name;
        if begin != covered {
            let fault = match begin < covered {
                true => format!("overlaps tensor '{previous}', which ends at {covered}"),
                false => format!("leaves a gap after the data before it, which ends at {covered}"),
            };
            return Err(Error::malformed(format!("its range [{begin}, {end}] {fault}")).in_tensor(name));
        }
        checked_range("its data", data_start, end, size).map_err(|error| error.in_tensor(name))?;
        covered = end;
        previous = name;
    }
    match size - data_start - covered {
        0 => Ok(()),
        extra => Err(Error::malformed(format!(
            "the file is too long: {extra} trailing bytes follow the last tensor, so its data may be shifted, \
             as by a resumed transfer that repeated some bytes"
        ))),
    }
}

/// Builds the catalog while the JSON is parsed.
struct Header {
    data_start: u64,
    catalog: Catalog,
    ranges: Vec<(u64, u64, usize)>,
    /// Why parsing was stopped, when that was not for the JSON's syntax.
    refusal: Option<Error>,
    /// The tensor at which parsing stopped.
    tensor: Option<String>,
}

impl Header {
    fn add(&mut self, name: &str, Fields { dtype, shape, offsets: [begin, end] }: Fields<'_>) -> Result<()> {
        if self.ranges.len() == limits::TENSORS {
            return Err(Error::limit(
                "the number of tensors",
                format_args!("at least {}", limits::TENSORS + 1),
                limits::TENSORS,
            ));
        }
        if shape.len() > limits::RANK {
            return Err(Error::limit("the rank", format_args!("at least {}", shape.len()), limits::RANK));
        }
        let overflow = || Error::malformed(format!("the shape {shape:?} overflows 64 bits"));
        let count = element_count(&shape).ok_or_else(overflow)?;
        let known = DTYPES.iter().copied().find(|known| known.name() == dtype);
        let mismatch = |what: String| {
            Error::malformed(format!("{what}, which does not match its data_offsets [{begin}, {end}]"))
        };
        let size = match known {
            Some(dtype) if !count.is_multiple_of(dtype.block_elements()) => {
                return Err(Error::malformed(format!("{count} elements of {dtype} do not fill whole bytes")));
            }
            Some(dtype) => {
                let size = dtype.size_in_bytes(count).ok_or_else(overflow)?;
                if end.checked_sub(begin) != Some(size) {
                    return Err(mismatch(format!("{dtype} {shape:?} takes {size} bytes")));
                }
                size
            }
            None => {
                end.checked_sub(begin).ok_or_else(|| mismatch("its data must end after it begins".into()))?
            }
        };
        self.ranges.push((begin, end, self.catalog.entries.len()));
        // A sum that saturates fails the check of coverage.
        let layout = Layout::contiguous(self.data_start.saturating_add(begin), size);
        self.catalog.entries.push(match known {
            Some(dtype) => Entry::new(name.to_owned(), dtype, shape, layout),
            None => of_unknown_dtype(name, &dtype, shape, layout, size),
        });
        Ok(())
    }
}

/// The format gains dtypes, and the offsets say where each tensor lies whatever its dtype is.
fn of_unknown_dtype(name: &str, dtype: &str, shape: Shape, bytes: Layout, size: u64) -> Entry {
    let reason = format!("its dtype {:?} is unknown, and may be newer than this library", excerpt(dtype));
    let mut entry = Entry::new(name.to_owned(), DType::UNKNOWN, shape, Layout::Opaque(reason));
    let extras = entry.extras_mut();
    extras.parts.push(Entry::new("data".into(), DType::U8, [size][..].into(), bytes));
    extras.attributes.insert("dtype".into(), Value::String(dtype.to_owned()));
    entry
}

impl<'de> Visitor<'de> for &mut Header {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object of tensors")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let mut values = 0;
        while let Some(name) = map.next_key_seed(Text)? {
            if name == "__metadata__" {
                match map.next_value_seed(JsonValue::counted_in(&mut values))? {
                    Value::Map(pairs) => self.catalog.metadata.extend(pairs),
                    Value::Null => {}
                    other => drop(self.catalog.metadata.insert(name.into_owned(), other)),
                }
                continue;
            }
            let added = map.next_value_seed(FieldsSeed).and_then(|fields| {
                self.refusal = self.add(&name, fields).err();
                self.refusal.as_ref().map_or(Ok(()), |error| Err(de::Error::custom(error)))
            });
            added.inspect_err(|_| self.tensor = Some(name.into_owned()))?;
        }
        Ok(())
    }
}

struct Fields<'de> {
    dtype: Cow<'de, str>,
    shape: Shape,
    offsets: [u64; 2],
}

struct FieldsSeed;

impl<'de> DeserializeSeed<'de> for FieldsSeed {
    type Value = Fields<'de>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for FieldsSeed {
    type Value = Fields<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object with dtype, shape and data_offsets")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut dtype = None;
        let mut shape = None;
        let mut offsets = None;
        while let Some(key) = map.next_key_seed(Text)? {
            let repeated = match &*key {
                "dtype" => dtype.replace(map.next_value_seed(Text)?).is_some(),
                "shape" => shape.replace(map.next_value_seed(Numbers("shape"))?).is_some(),
                "data_offsets" => offsets.replace(map.next_value_seed(Numbers("data_offsets"))?).is_some(),
                _ => map.next_value::<IgnoredAny>().map(|_| false)?,
            };
            if repeated {
                return Err(de::Error::custom(format_args!("`{key}` is given twice")));
            }
        }
        let offsets = offsets.ok_or_else(|| de::Error::missing_field("data_offsets"))?;
        Ok(Fields {
            dtype: dtype.ok_or_else(|| de::Error::missing_field("dtype"))?,
            shape: shape.ok_or_else(|| de::Error::missing_field("shape"))?,
            offsets: offsets[..]
                .try_into()
                .map_err(|_| de::Error::custom("data_offsets must hold two numbers"))?,
        })
    }
}

/// The list of unsigned numbers in the named field. It keeps one more than a rank allows, and skips the rest.
struct Numbers(&'static str);

impl<'de> DeserializeSeed<'de> for Numbers {
    type Value = Shape;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Shape, D::Error> {
        let field = self.0;
        deserializer
            .deserialize_seq(self)
            .map_err(|error| de::Error::custom(format_args!("in {field}: {error}")))
    }
}

impl<'de> Visitor<'de> for Numbers {
    type Value = Shape;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of whole numbers")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Shape, A::Error> {
        let mut numbers = Shape::new();
        while let Some(number) = items.next_element()? {
            if numbers.len() <= limits::RANK {
                numbers.push(number);
            }
        }
        Ok(numbers)
    }
}
