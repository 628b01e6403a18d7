//! The attributes of an object, as metadata. One that is neither numbers nor text is null.

use super::cursor::Cursor;
use super::datatype::{Class, Dataspace, Datatype};
use super::file::File;
use super::header::{Kind, ObjectHeader, SHARED};
use crate::catalog::{Array, ByteOrder, Metadata, Value, element_count};
use crate::dtype::DType;
use crate::error::{Error, ErrorKind, Result};
use crate::limits;

/// About what a map takes for each pair, with the room that it leaves unused.
const PAIR_BYTES: usize = 3 * size_of::<(String, Value)>();

impl File<'_> {
    pub(super) fn attributes(&mut self, header: &ObjectHeader) -> Result<Metadata> {
        let mut attributes = Metadata::new();
        for message in header.all(Kind::Attribute) {
            let message = self.resolve(message.body.cursor(), Kind::Attribute, message.is_shared)?;
            self.attribute(message.cursor(), &mut attributes)?;
        }
        if let Some(info) = header.first(Kind::AttributeInfo) {
            let mut fields = info.body.after(&[0])?;
            let order_bytes = 2 * u64::from(fields.byte()? & 1);
            if let Some(address) = fields.skip(order_bytes)?.optional_address()? {
                let heap = self.fractal_heap(address)?;
                self.btree(fields.address()?, 8, &mut |file, mut record| {
                    let id = record.part(8)?;
                    let message = match record.byte()? & SHARED {
                        0 => file.heap_object(&heap, id)?,
                        _ => file.message_in_table(Kind::Attribute, id)?,
                    };
                    file.attribute(message.cursor(), &mut attributes)
                })?;
            }
        }
        Ok(attributes)
    }

    fn attribute(&mut self, mut fields: Cursor, attributes: &mut Metadata) -> Result<()> {
        let version = fields.version(1..=3)?;
        let flags = fields.byte().map(|flags| if version == 1 { 0 } else { flags })?;
        let lengths = [fields.number(2)?, fields.number(2)?, fields.number(2)?];
        fields.skip(u64::from(version == 3))?;
        let mut part = |length: u64| fields.part(length.next_multiple_of(if version == 1 { 8 } else { 1 }));
        let name = part(lengths[0])?.terminated(1)?;
        let datatype = part(lengths[1])?;
        let dataspace = part(lengths[2])?;
        self.charge(name.len() + PAIR_BYTES)?;
        let value = || {
            let datatype = Datatype::parse(self.resolve(datatype, Kind::Datatype, flags & 1 != 0)?.cursor())?;
            let dataspace =
                Dataspace::parse(self.resolve(dataspace, Kind::Dataspace, flags & 2 != 0)?.cursor())?;
            self.attribute_value(fields, &datatype, dataspace)
        };
        let value = match { value }() {
            Err(error) if error.kind() == ErrorKind::Unsupported => Value::Null,
            outcome => outcome?,
        };
        attributes.insert(String::from_utf8_lossy(name).into_owned(), value);
        Ok(())
    }

    fn attribute_value(
        &mut self,
        mut fields: Cursor,
        datatype: &Datatype,
        dataspace: Dataspace,
    ) -> Result<Value> {
        let Dataspace { mut shape, is_null, .. } = dataspace;
        if is_null || matches!(datatype.class, Class::Other(_)) {
            return Ok(Value::Null);
        }
        let length = element_count(&shape).map_or(u64::MAX, |count| count.saturating_mul(datatype.bytes));
        let data = fields.part(length)?;
        shape.extend_from_slice(&datatype.shape);
        if shape.len() > limits::NESTING {
            return Err(Error::limit("the rank of an attribute", shape.len(), limits::NESTING));
        }
        self.nested_value(data, datatype.class, &shape)
    }

    /// `data` holds exactly the elements of `shape`.
    fn nested_value(&mut self, mut data: Cursor, class: Class, shape: &[u64]) -> Result<Value> {
        self.charge(size_of::<Value>() + if shape.len() > 1 { 0 } else { data.rest.len() })?;
        let Some((&count, inner)) = shape.split_first() else { return self.single_value(data, class) };
        if data.rest.is_empty() {
            return Ok(Value::Array(Vec::new().into()));
        }
        if let (Class::Number(dtype, order), []) = (class, inner)
            && is_plain(dtype)
        {
            return Ok(Value::Array(Array::of_numbers(dtype, little_endian(data.rest, dtype, order))));
        }
        let item_bytes = data.rest.len() as u64 / count;
        let items = (0..count).map(|_| self.nested_value(data.part(item_bytes)?, class, inner));
        Ok(Value::Array(items.collect::<Result<Vec<_>>>()?.into()))
    }

    fn single_value(&mut self, data: Cursor, class: Class) -> Result<Value> {
        Ok(match class {
            Class::Number(dtype, order) => {
                let bytes = little_endian(data.rest, dtype, order);
                match dtype.float_decoder() {
                    _ if is_plain(dtype) => Value::from_number(dtype, &bytes),
                    Some(decode) => {
                        let mut float = [0.0];
                        decode(&bytes, &mut float);
                        Value::Float(float[0].into())
                    }
                    None => Value::Null,
                }
            }
            Class::Text { space_padded } => {
                let text = data.rest.split(|&byte| byte == 0).next().unwrap_or_default();
                Value::from_text(if space_padded { text.trim_ascii_end() } else { text }.to_vec())
            }
            Class::VariableText => Value::from_text(self.variable_text(data)?),
            Class::Opaque => Value::Bytes(data.rest.to_vec()),
            Class::Other(_) => Value::Null,
        })
    }
}

/// Whether a [`Value`] can be made straight from its bytes.
fn is_plain(dtype: DType) -> bool {
    dtype.integer_decoder().is_some() || matches!(dtype, DType::F32 | DType::F64)
}

fn little_endian(bytes: &[u8], dtype: DType, order: ByteOrder) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    if let Some(swap) = dtype.byte_swapper().filter(|_| order == ByteOrder::Big) {
        swap(&mut bytes);
    }
    bytes
}
