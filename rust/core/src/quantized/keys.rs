//! Every key that a scheme's writers can emit is listed as used, harmless or refused. Any other key is harmless, unless
//! it is switched on and speaks of rotation, transforms, layout, packing or what scales mean.

use super::settings::Settings;
use crate::catalog::Value;
use crate::error::Result;
use crate::support::text::excerpt;

/// The keys of one scheme, at any depth of its settings.
pub(super) struct Keys {
    /// The scheme reads them, and refuses a value that it does not know.
    pub used: &'static [&'static str],
    /// They say how the model was made or is to be run, or they repeat what the stored tensors show.
    pub harmless: &'static [&'static str],
    /// Once switched on, they mean weights that we cannot restore.
    pub refused: &'static [&'static str],
    /// Their values map names of modules to settings. Such a name may have any word in it.
    pub by_module: &'static [&'static str],
}

/// Of every scheme.
const COMMON: &[&str] =
    &["quant_method", "modules_to_not_convert", "modules_to_convert", "ignored_layers", "ignore"];

const ROTATION: &[&str] = &["rotat", "hadamard", "convrot", "quarot", "spinquant", "krot"];

const ARRANGEMENT: &[&str] = &[
    "transform",
    "layout",
    "pack",
    "swizzl",
    "interleav",
    "shuffl",
    "permut",
    "transpos",
    "tiled",
    "tiling",
    "marlin",
    "nibble",
    "semantics",
];

/// They hold one of the words above by chance.
const LOOKALIKES: &[&str] = &["transformer", "package"];

/// Scales that a key qualifies with one of these words are not those of weights.
const NOT_WEIGHTS: &[&str] =
    &["act", "activation", "activations", "input", "output", "kv", "cache", "search"];

impl Keys {
    pub(super) const NONE: Self = Self { used: &[], harmless: &[], refused: &[], by_module: &[] };

    pub(super) fn check(&self, settings: &Settings) -> Result<()> {
        for (key, value) in settings.pairs().iter().filter(|(_, value)| is_switched_on(value)) {
            let key = key.as_str();
            let section = settings.section_if_any(key);
            if self.by_module.contains(&key) {
                let mut modules = section.iter().flat_map(Settings::sections);
                modules.try_for_each(|(_, own)| self.check(&own))?;
                continue;
            }
            if self.harmless.contains(&key) || COMMON.contains(&key) {
                continue;
            }
            // MLX has the names of modules among its keys.
            let is_module = key.contains('.') && matches!(value, Value::Bool(_) | Value::Map(_));
            if self.refused.contains(&key)
                || !self.used.contains(&key) && !is_module && may_change_weights(key, value)
            {
                return Err(settings.unsupported(refusal(key, value)));
            }
            section.map_or(Ok(()), |section| self.check(&section))?;
        }
        Ok(())
    }
}

fn refusal(key: &str, value: &Value) -> String {
    let value = match value {
        Value::String(text) => format!(" ('{}')", excerpt(text)),
        _ => String::new(),
    };
    let key = excerpt(key);
    format!(
        "the quantisation setting '{key}'{value} may change what the stored weights mean, and is not supported"
    )
}

pub(crate) fn is_switched_on(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) | Value::Integer(0) => false,
        Value::Float(number) => *number != 0.0,
        Value::String(text) => !["", "none", "false", "off"].iter().any(|off| off.eq_ignore_ascii_case(text)),
        Value::Array(items) => !items.is_empty(),
        Value::Map(pairs) => !pairs.is_empty() && pairs.get("enabled") != Some(&Value::Bool(false)),
        _ => true,
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_ascii_alphanumeric())
}

pub(super) fn speaks_of_rotation(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    ROTATION.iter().any(|word| text.contains(word)) || words(&text).any(|word| word == "rot")
}

fn may_change_weights(key: &str, value: &Value) -> bool {
    let key = LOOKALIKES.iter().fold(key.to_ascii_lowercase(), |key, word| key.replace(word, ""));
    let is_about_scales = key.contains("scale") && !words(&key).any(|word| NOT_WEIGHTS.contains(&word));
    // A path or a sentence may hold any word, so only a plain name counts.
    let names_rotation =
        matches!(value, Value::String(text) if !text.contains(['/', ' ']) && speaks_of_rotation(text));
    speaks_of_rotation(&key)
        || ARRANGEMENT.iter().any(|word| key.contains(word))
        || is_about_scales
        || names_rotation
}
