//! Makes a model's settings true of its converted weights. Only the values that must change are touched, and every other
//! byte stays as it is.

use std::fmt;
use std::ops::Range;
use std::path::Path;

use serde::de::{DeserializeSeed, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::checkpoint::SETTINGS_FILES;
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::limits;
use crate::shard::Origin;
use crate::store::Disk;
use crate::support::json::{self, non_finite_words, without_byte_order_mark};

/// Like config.json, it describes the whole model. The other [`SETTINGS_FILES`] describe only its quantisation.
const MISTRAL_CONFIG: &str = "params.json";

const DTYPE_KEYS: [&str; 2] = ["dtype", "torch_dtype"];
const QUANTIZATION_KEYS: [&str; 4] =
    ["quantization_config", "quantization", "compression_config", "expert_dtype"];

/// Has transformers load a file of another name than the standard one.
pub(super) const WEIGHTS_KEY: &str = "transformers_weights";

/// How the new weights differ from those that the settings describe.
#[derive(Clone, Copy)]
pub(super) struct Changes {
    pub dtype: Option<DType>,
    pub drops_quantization: bool,
    /// Whether they get the standard name.
    pub renames_weights: bool,
}

/// What becomes of one file.
pub(super) enum Edit {
    Unchanged,
    Rewritten(Vec<u8>),
    Dropped,
}

impl Changes {
    /// These contradict the settings that call a model quantised, and no others.
    pub(super) const DEQUANTIZING: Self =
        Self { dtype: None, drops_quantization: true, renames_weights: false };

    pub(super) fn edit(&self, name: &str, file: &Origin) -> Result<Edit> {
        match name {
            "config.json" => self.edit_config(file),
            _ if !self.drops_quantization || !SETTINGS_FILES.contains(&name) => Ok(Edit::Unchanged),
            // Other programs have a file of this name too.
            MISTRAL_CONFIG if !read(file)?.windows(12).any(|word| word == b"quantization") => {
                Ok(Edit::Unchanged)
            }
            MISTRAL_CONFIG => self.edit_config(file),
            _ => Ok(Edit::Dropped),
        }
        .map_err(|error| error.in_file(&file.path))
    }

    /// Whether the settings `name` would have to change. A missing `file` would not.
    pub(super) fn contradict(&self, name: &str, file: &Origin) -> Result<bool> {
        Ok(match file.source.as_ref().map(|_| self.edit(name, file)).transpose()? {
            Some(Edit::Rewritten(text)) => text != without_byte_order_mark(read(file)?),
            Some(Edit::Dropped) => true,
            Some(Edit::Unchanged) | None => false,
        })
    }

    /// The first file of settings in the local `folder` that would have to change.
    pub(super) fn first_contradicted(&self, folder: &Path) -> Result<Option<&'static str>> {
        for name in SETTINGS_FILES {
            if self.contradict(name, &Origin::open(folder.join(name), &Disk::default())?)? {
                return Ok(Some(name));
            }
        }
        Ok(None)
    }

    fn edit_config(&self, file: &Origin) -> Result<Edit> {
        let stored = read(file)?;
        // Python's json module refuses a byte order mark.
        let text = without_byte_order_mark(stored.clone());
        let mut parsable = text.clone();
        for word in non_finite_words(&text) {
            parsable[word].fill(b'1');
        }
        let mut splices = Vec::new();
        let root = Object { changes: self, text: &parsable, splices: &mut splices, is_config: true };
        json::parse("the config", &parsable, root)?;

        let mut edited = Vec::with_capacity(text.len());
        let mut copied_to = 0;
        for (range, replacement) in splices {
            edited.extend(&text[copied_to..range.start]);
            edited.extend(replacement.as_bytes());
            copied_to = range.end;
        }
        edited.extend(&text[copied_to..]);
        Ok(if edited == stored { Edit::Unchanged } else { Edit::Rewritten(edited) })
    }
}

/// For plain weights that are about to replace quantised ones, with no change to the files beside them.
pub(super) fn check_none_declares_quantization(folder: &Path) -> Result<()> {
    match Changes::DEQUANTIZING.first_contradicted(folder)? {
        Some(name) => Err(Error::unsupported(format!(
            "the {name} beside it would still call the weights quantised; make their folder the target instead"
        ))),
        None => Ok(()),
    }
}

fn read(file: &Origin) -> Result<Vec<u8>> {
    let source = file.source()?;
    if source.size() > limits::CONFIG_BYTES {
        return Err(Error::limit("the config's size in bytes", source.size(), limits::CONFIG_BYTES));
    }
    source.read_vec("the config", 0, source.size())
}

/// Visits one object of `text`, and notes what to put in place of which bytes. The parser bounds the nesting.
struct Object<'a> {
    changes: &'a Changes,
    text: &'a [u8],
    splices: &'a mut Vec<(Range<usize>, &'static str)>,
    /// Whether it is the config of the model or of one of its parts, and not a table of labels or the like.
    is_config: bool,
}

impl Object<'_> {
    fn range_of(&self, value: &RawValue) -> Range<usize> {
        let start = value.get().as_ptr().addr() - self.text.as_ptr().addr();
        start..start + value.get().len()
    }

    /// The position of the first byte from `start` on that is not white space.
    fn skip_space(&self, start: usize) -> usize {
        self.text.len() - self.text[start.min(self.text.len())..].trim_ascii_start().len()
    }

    /// `first` is the first byte of the member's value.
    fn is_removed(&self, key: &str, first: Option<u8>) -> bool {
        let is_set = first == Some(b'{') || self.is_config && first == Some(b'"');
        is_set && self.changes.drops_quantization && QUANTIZATION_KEYS.contains(&key)
            || is_set && self.changes.renames_weights && key == WEIGHTS_KEY
    }

    /// Removes the `member` with one of the commas around it.
    fn remove(&mut self, member: Range<usize>, follows_kept_member: bool) {
        let next = self.skip_space(member.end);
        let range = match self.text.get(next) {
            _ if follows_kept_member => self.text[..member.start].trim_ascii_end().len() - 1..member.end,
            Some(b',') => member.start..self.skip_space(next + 1),
            _ => member,
        };
        self.splices.push((range, ""));
    }
}

impl<'de> DeserializeSeed<'de> for Object<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Object<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<(), A::Error> {
        let mut has_kept_member = false;
        while let Some(spelled_key) = members.next_key::<&RawValue>()? {
            let key_range = self.range_of(spelled_key);
            let key: String = serde_json::from_str(spelled_key.get()).unwrap_or_default();
            let colon = self.skip_space(key_range.end);
            let first = self.text.get(self.skip_space(colon + 1)).copied();
            if self.is_removed(&key, first) {
                let end = self.range_of(members.next_value()?).end;
                self.remove(key_range.start..end, has_kept_member);
                continue;
            }
            has_kept_member = true;
            if first == Some(b'{') && !QUANTIZATION_KEYS.contains(&&*key) {
                let is_config = self.is_config && key.ends_with("_config");
                members.next_value_seed(Object { splices: self.splices, is_config, ..self })?;
                continue;
            }
            let value = self.range_of(members.next_value()?);
            let states_dtype = self.is_config && first == Some(b'"') && DTYPE_KEYS.contains(&&*key);
            if let Some(dtype) = self.changes.dtype.filter(|_| states_dtype) {
                self.splices.push((value, quoted_torch_name(dtype)));
            }
        }
        Ok(())
    }
}

fn quoted_torch_name(dtype: DType) -> &'static str {
    match dtype {
        DType::F16 => "\"float16\"",
        DType::BF16 => "\"bfloat16\"",
        _ => "\"float32\"",
    }
}
