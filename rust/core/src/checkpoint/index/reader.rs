//! Turns the JSON of an index into rows.

use std::borrow::Cow;
use std::fmt;
use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashMap};
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::Row;
use crate::error::{Error, Result};
use crate::limits;
use crate::shard::{diagnosis, paths};
use crate::support::json::{self, Text};
use crate::support::text::excerpt;

/// What an index says, or a piece of one.
#[derive(Default)]
pub(super) struct Parsed {
    /// Each with the hash of its name, which is taken while that is in the CPU's cache.
    pub rows: Vec<(Row, u64)>,
    /// The names that are spelled with escapes. Their rows place them after the text.
    pub escaped: Vec<u8>,
    /// Numbered as they first appear.
    pub shards: HashMap<String, u32>,
    /// Whether the last key is `weight_map`.
    pub ends_with_the_map: bool,
}

pub(super) fn parse(text: &[u8], is_keras: bool, hasher: &DefaultHashBuilder) -> Result<Parsed> {
    let mut reader = Reader { text, is_keras, hasher, parsed: Parsed::default(), refusal: None };
    let outcome = json::parse("the index", text, &mut reader);
    if reader.refusal.map_or(outcome, Err)? {
        return Ok(reader.parsed);
    }
    let start = diagnosis::quote(&text[..text.len().min(diagnosis::HEAD_BYTES as usize)]);
    Err(Error::malformed(format!(
        "this is JSON without a \"weight_map\", so neither an index nor weights; it starts {start}"
    )))
}

/// Collects rows while the JSON is parsed. Its value says whether there was a `weight_map`.
struct Reader<'de> {
    text: &'de [u8],
    is_keras: bool,
    hasher: &'de DefaultHashBuilder,
    parsed: Parsed,
    /// Why parsing was stopped, when that was not for the JSON's syntax.
    refusal: Option<Error>,
}

impl Reader<'_> {
    fn shard_number(&mut self, spelling: &str) -> Result<u32> {
        if let Some(number) = self.parsed.shards.get(spelling) {
            return Ok(*number);
        }
        let next = self.parsed.shards.len() as u32;
        let number = *self.parsed.shards.entry(paths::relative(spelling)?).or_insert(next);
        if self.parsed.shards.len() > limits::SHARDS {
            let count = self.parsed.shards.len();
            return Err(Error::limit(
                "the number of shards",
                format_args!("at least {count}"),
                limits::SHARDS,
            ));
        }
        Ok(number)
    }

    /// Stops the parser with an error that is not about the JSON's syntax.
    fn refuse<E: de::Error>(&mut self, error: Error) -> E {
        E::custom(self.refusal.insert(error))
    }

    fn add(&mut self, name: Cow<'_, str>, shard: u32) -> Result<()> {
        if self.parsed.rows.len() == limits::TENSORS {
            let count = limits::TENSORS + 1;
            return Err(Error::limit(
                "the number of tensors",
                format_args!("at least {count}"),
                limits::TENSORS,
            ));
        }
        let start = match &name {
            Cow::Borrowed(name) => name.as_ptr().addr() - self.text.as_ptr().addr(),
            Cow::Owned(name) => {
                self.parsed.escaped.extend(name.bytes());
                self.text.len() + self.parsed.escaped.len() - name.len()
            }
        };
        let row = Row { name_start: start as u32, name_end: (start + name.len()) as u32, shard };
        self.parsed.rows.push((row, self.hasher.hash_one(name.as_bytes())));
        Ok(())
    }
}

impl<'de> Visitor<'de> for &mut Reader<'de> {
    type Value = bool;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object with a weight_map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<bool, A::Error> {
        let mut found = false;
        while let Some(key) = map.next_key_seed(Text)? {
            self.parsed.ends_with_the_map = key == "weight_map";
            if key == "weight_map" {
                found = true;
                map.next_value_seed(WeightMap(self))?;
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(found)
    }
}

struct WeightMap<'a, 'de>(&'a mut Reader<'de>);

impl<'de> DeserializeSeed<'de> for WeightMap<'_, 'de> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for WeightMap<'_, 'de> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a weight_map from tensor names to file names")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let Self(reader) = self;
        let mut previous: Option<(Cow<'de, str>, u32)> = None;
        while let Some(name) = map.next_key_seed(Text)? {
            if reader.is_keras {
                map.next_value_seed(KerasRow { reader, name })?;
                continue;
            }
            let spelling = (map.next_value_seed(Text))
                .map_err(|error| de::Error::custom(format_args!("at tensor '{name}': {error}")))?;
            let shard = match &previous {
                Some((earlier, shard)) if *earlier == spelling => Ok(*shard),
                _ => reader.shard_number(&spelling).inspect(|shard| previous = Some((spelling, *shard))),
            };
            if let Err(error) = shard.and_then(|shard| reader.add(name, shard)) {
                return Err(reader.refuse(error));
            }
        }
        Ok(())
    }
}

/// The shard, or the list of shards, for one name in a file that is called as Keras calls its indexes.
struct KerasRow<'a, 'de> {
    reader: &'a mut Reader<'de>,
    name: Cow<'de, str>,
}

impl<'de> DeserializeSeed<'de> for KerasRow<'_, 'de> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for KerasRow<'_, 'de> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a file name or a list of them for '{}'", excerpt(&self.name))
    }

    fn visit_str<E: de::Error>(self, spelling: &str) -> Result<(), E> {
        let Self { reader, name } = self;
        let shard = reader.shard_number(spelling).map_err(|error| reader.refuse(error))?;
        // Only HDF5 has groups. Any other shard belongs to an ordinary index that happens to be called so.
        if spelling.ends_with(".h5") {
            return Ok(());
        }
        reader.add(name, shard).map_err(|error| reader.refuse(error))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut shards: A) -> Result<(), A::Error> {
        while let Some(spelling) = shards.next_element_seed(Text)? {
            self.reader.shard_number(&spelling).map_err(|error| self.reader.refuse::<A::Error>(error))?;
        }
        Ok(())
    }
}
