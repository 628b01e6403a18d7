//! Output for programs.

use serde_json::{Value as Json, json};
use tensormap::{Metadata, Value};

use crate::output::Output;
use crate::text::is_control;

/// Prints one object: `fields`, and last a list with an item on each line. The list is never held whole.
pub fn print(out: &mut Output, fields: &[(&str, Json)], list: &str, items: impl Iterator<Item = Json>) {
    out.line("{");
    for (key, value) in fields {
        out.line(&format!("  \"{key}\": {},", spell(value)));
    }
    out.line(&format!("  \"{list}\": ["));
    let mut items = items.peekable();
    while let Some(item) = items.next().filter(|_| !out.is_closed()) {
        out.line(&format!("    {}{}", spell(&item), if items.peek().is_some() { "," } else { "" }));
    }
    out.line("  ]");
    out.line("}");
}

/// JSON escapes only the first 32 controls by itself. The others can stand nowhere but in a string.
fn spell(value: &Json) -> String {
    let text = value.to_string();
    if !text.contains(is_control) {
        return text;
    }
    let spell = |letter: char| match is_control(letter) {
        true => format!("\\u{:04x}", u32::from(letter)),
        false => letter.to_string(),
    };
    text.chars().map(spell).collect()
}

/// JSON has no numbers that are not finite, so those become strings.
pub fn float(value: f64) -> Json {
    match value {
        f64::INFINITY => json!("Infinity"),
        f64::NEG_INFINITY => json!("-Infinity"),
        _ if value.is_nan() => json!("NaN"),
        _ => json!(value),
    }
}

/// One that needs more than 64 bits becomes a string.
pub fn integer(value: i128) -> Json {
    serde_json::Number::from_i128(value).map_or_else(|| json!(value.to_string()), Json::Number)
}

pub fn metadata(metadata: &Metadata) -> Json {
    Json::Object(metadata.iter().map(|(key, item)| (key.clone(), value(item))).collect())
}

pub fn value(item: &Value) -> Json {
    match item {
        Value::Bool(flag) => json!(flag),
        Value::Integer(number) => integer(*number),
        Value::Float(number) => float(*number),
        Value::String(text) => json!(text),
        Value::Bytes(bytes) => json!(bytes),
        Value::Array(items) => items.iter().map(|item| value(&item)).collect(),
        Value::Map(map) => metadata(map),
        _ => Json::Null,
    }
}
