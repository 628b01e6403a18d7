//! Metadata on the wire: each value is a tag and what Kotlin's `MetadataWire` expects after it.

use tensormap::{Metadata, Value};

use crate::wire::Writer;

/// A longer array crosses only when it is asked for.
const EAGER_ITEMS: usize = 64;

/// Every pair, but for the items of long arrays.
pub(crate) fn outline(metadata: &Metadata) -> Writer {
    let mut writer = Writer::default();
    writer.count(metadata.len());
    for (key, value) in metadata {
        writer.text(key);
        match value {
            Value::Array(items) if items.len() > EAGER_ITEMS => drop(writer.byte(b'*').count(items.len())),
            _ => write(&mut writer, value),
        }
    }
    writer
}

/// The whole value of one key.
pub(crate) fn value_of(metadata: &Metadata, key: &str) -> Writer {
    let mut writer = Writer::default();
    write(&mut writer, metadata.get(key).unwrap_or(&Value::Null));
    writer
}

/// The recursion is as deep as the limit on nesting that every format keeps.
fn write(writer: &mut Writer, value: &Value) {
    match value {
        Value::Bool(value) => writer.byte(b'Z').byte((*value).into()),
        Value::Integer(value) => match i64::try_from(*value) {
            Ok(value) => writer.byte(b'J').long(value as u64),
            Err(_) => writer.byte(b'I').bytes(&value.to_be_bytes()),
        },
        Value::Float(value) => writer.byte(b'D').long(value.to_bits()),
        Value::String(text) => writer.byte(b'S').text(text),
        Value::Bytes(bytes) => writer.byte(b'B').bytes(bytes),
        Value::Array(items) => {
            writer.byte(b'[').count(items.len());
            items.iter().for_each(|item| write(writer, &item));
            writer
        }
        Value::Map(pairs) => {
            writer.byte(b'{').count(pairs.len());
            pairs.iter().for_each(|(key, value)| write(writer.text(key), value));
            writer
        }
        _ => writer.byte(b'N'),
    };
}
