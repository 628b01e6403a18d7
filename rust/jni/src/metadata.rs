//! Metadata on the wire: each value is a tag and what Kotlin's `MetadataWire` expects after it.

use jni::objects::JByteArray;
use tensormap::{Metadata, Value};

use crate::handle::Handle;
use crate::wire::{self, Writer};

/// A longer array crosses only when it is asked for.
const EAGER_ITEMS: usize = 64;

natives! {
    object NativeMetadata;

    fn value(env, long_lists: Handle<Metadata>, key: JByteArray<'local>) -> JByteArray<'local> {
        let mut writer = Writer::default();
        write(&mut writer, long_lists.get(&wire::text(env, key)?).unwrap_or(&Value::Null));
        writer.finish(env)
    }

    fn parse(env, json: JByteArray<'local>) -> JByteArray<'local> {
        let Some(value) = tensormap::bridge::parse_json_value(&env.convert_byte_array(json)?) else {
            return Ok(JByteArray::default());
        };
        let mut writer = Writer::default();
        write(&mut writer, &value);
        writer.finish(env)
    }
}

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

/// All of it, as one value.
pub(crate) fn whole(metadata: Metadata) -> Writer {
    let mut writer = Writer::default();
    write(&mut writer, &Value::Map(metadata));
    writer
}

/// A copy of the pairs whose items [`outline`] leaves out. The arrays stay packed.
pub(crate) fn long_lists(metadata: &Metadata) -> Metadata {
    let is_long = |value: &Value| matches!(value, Value::Array(items) if items.len() > EAGER_ITEMS);
    let pairs = metadata.iter().filter(|(_, value)| is_long(value));
    pairs.map(|(key, value)| (key.clone(), value.clone())).collect()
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
