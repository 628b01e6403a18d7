//! `model.safetensors.index.json` and its like: `{"weight_map": {tensor: shard}}`. Nothing else in it matters.
//!
//! The `model.weights.json` of Keras maps each HDF5 group to a shard, or to a list of them. It names no tensor, so
//! it gives an index that has shards and no rows.

use std::borrow::Cow;
use std::fmt;
use std::hash::BuildHasher;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use hashbrown::hash_table::Entry;
use hashbrown::{DefaultHashBuilder, HashMap, HashTable};
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::naming;
use crate::error::{Error, Result};
use crate::limits;
use crate::shard::{Origin, diagnosis, paths};
use crate::store::{ReadAt, Store};
use crate::support::json::{self, Text, without_byte_order_mark};
use crate::support::text::excerpt;

/// Which shard holds each tensor.
pub(super) struct Index {
    /// The file itself, followed by the names that it spells with escapes.
    text: Vec<u8>,
    /// In the order of the file, with no name twice.
    rows: Vec<Row>,
    /// Positions in `rows`.
    by_name: HashTable<u32>,
    hasher: DefaultHashBuilder,
    /// The rows by name. Only a quantised model needs them so.
    sorted: OnceLock<Vec<Row>>,
    /// Sorted, and relative to the index's folder.
    shards: Vec<String>,
}

#[derive(Clone, Copy)]
struct Row {
    name_start: u32,
    name_end: u32,
    shard: u32,
}

impl Row {
    fn name(self, text: &[u8]) -> &[u8] {
        &text[self.name_start as usize..self.name_end as usize]
    }
}

impl Index {
    /// Whether a file that starts with `head` is a JSON object.
    pub(super) fn recognises(head: &[u8]) -> bool {
        without_byte_order_mark(head.to_vec()).trim_ascii_start().starts_with(b"{")
    }

    pub(super) fn read(origin: &Origin) -> Result<Self> {
        let is_keras = origin.path.file_name().and_then(naming::keras_index_stem).is_some();
        Self::read_from(&**origin.source()?, is_keras).map_err(|error| error.in_file(&origin.path))
    }

    fn read_from(source: &dyn ReadAt, is_keras: bool) -> Result<Self> {
        let head = source.read_vec("its start", 0, source.size().min(diagnosis::HEAD_BYTES))?;
        if !Self::recognises(&head) {
            return Err(
                diagnosis::explain(&head).unwrap_or_else(|| Error::malformed("the index is not JSON"))
            );
        }
        if source.size() > limits::INDEX_BYTES {
            return Err(Error::limit("the index's size in bytes", source.size(), limits::INDEX_BYTES));
        }
        let read = || source.read_vec("the index", 0, source.size()).map(without_byte_order_mark);
        Self::parse(read()?, is_keras)
            .or_else(|error| Self::parse(json::quote_non_finite(&read()?).ok_or(error)?, is_keras))
    }

    fn parse(mut text: Vec<u8>, is_keras: bool) -> Result<Self> {
        let mut reader = Reader {
            text: &text,
            is_keras,
            rows: Vec::new(),
            escaped: Vec::new(),
            shards: HashMap::new(),
            refusal: None,
        };
        let outcome = json::parse("the index", &text, &mut reader);
        let Reader { rows, escaped, shards, refusal, .. } = reader;
        if !refusal.map_or(outcome, Err)? {
            let start = diagnosis::quote(&text[..text.len().min(diagnosis::HEAD_BYTES as usize)]);
            return Err(Error::malformed(format!(
                "this is JSON without a \"weight_map\", so neither an index nor weights; it starts {start}"
            )));
        }
        text.extend(escaped);
        Self::assemble(text, rows, shards)
    }

    fn assemble(text: Vec<u8>, mut rows: Vec<Row>, shards: HashMap<String, u32>) -> Result<Self> {
        let mut shards: Vec<_> = shards.into_iter().collect();
        shards.sort_unstable();
        let mut sorted_number = vec![0; shards.len()];
        (0..).zip(&shards).for_each(|(sorted, (_, first_seen))| sorted_number[*first_seen as usize] = sorted);
        let shards: Vec<_> = shards.into_iter().map(|(name, _)| name).collect();

        let hasher = DefaultHashBuilder::default();
        let mut by_name = HashTable::with_capacity(rows.len());
        for position in 0..rows.len() {
            let row = Row { shard: sorted_number[rows[position].shard as usize], ..rows[position] };
            let name = row.name(&text);
            let kept = by_name.len();
            let name_at = |position: &u32| rows[*position as usize].name(&text);
            match by_name.entry(
                hasher.hash_one(name),
                |at| name_at(at) == name,
                |at| hasher.hash_one(name_at(at)),
            ) {
                Entry::Vacant(slot) => {
                    slot.insert(kept as u32);
                    rows[kept] = row;
                }
                Entry::Occupied(earlier) => {
                    let [first, second] =
                        [rows[*earlier.get() as usize], row].map(|row| &shards[row.shard as usize]);
                    if first != second {
                        let message = format!("the index maps it twice, to {first} and to {second}");
                        return Err(Error::malformed(message).in_tensor(&String::from_utf8_lossy(name)));
                    }
                }
            }
        }
        rows.truncate(by_name.len());
        Ok(Self { text, rows, by_name, hasher, sorted: OnceLock::new(), shards })
    }

    pub(super) fn shards(&self) -> &[String] {
        &self.shards
    }

    /// The paths of its shards, if the index lies at `path`.
    pub(super) fn members(&self, path: &Path, store: &dyn Store) -> Vec<PathBuf> {
        self.shards.iter().map(|name| paths::beside(path, name, store)).collect()
    }

    /// How many tensors it names.
    pub(super) fn len(&self) -> usize {
        self.rows.len()
    }

    /// The position of `name` in the index, and the number of its shard.
    pub(super) fn find(&self, name: &str) -> Option<(usize, usize)> {
        let name = name.as_bytes();
        let is_it = |position: &u32| self.rows[*position as usize].name(&self.text) == name;
        let position = *self.by_name.find(self.hasher.hash_one(name), is_it)? as usize;
        Some((position, self.rows[position].shard as usize))
    }

    pub(super) fn names_under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = &'a str> {
        let sorted = self.sorted.get_or_init(|| {
            let mut rows = self.rows.clone();
            rows.sort_by_key(|row| row.name(&self.text));
            rows
        });
        let from_first = &sorted[sorted.partition_point(|row| row.name(&self.text) < prefix.as_bytes())..];
        let names = from_first.iter().filter_map(|row| str::from_utf8(row.name(&self.text)).ok());
        names.take_while(move |name| name.starts_with(prefix))
    }

    /// The name at `position`, and the number of its shard.
    pub(super) fn row(&self, position: usize) -> (Cow<'_, str>, usize) {
        let row = self.rows[position];
        (String::from_utf8_lossy(row.name(&self.text)), row.shard as usize)
    }
}

/// Collects rows while the JSON is parsed. Its value says whether there was a `weight_map`.
struct Reader<'de> {
    text: &'de [u8],
    is_keras: bool,
    rows: Vec<Row>,
    escaped: Vec<u8>,
    /// Numbered as they first appear.
    shards: HashMap<String, u32>,
    /// Why parsing was stopped, when that was not for the JSON's syntax.
    refusal: Option<Error>,
}

impl Reader<'_> {
    fn shard_number(&mut self, spelling: &str) -> Result<u32> {
        if let Some(number) = self.shards.get(spelling) {
            return Ok(*number);
        }
        let next = self.shards.len() as u32;
        let number = *self.shards.entry(paths::relative(spelling)?).or_insert(next);
        if self.shards.len() > limits::SHARDS {
            let count = self.shards.len();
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
        if self.rows.len() == limits::TENSORS {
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
                self.escaped.extend(name.bytes());
                self.text.len() + self.escaped.len() - name.len()
            }
        };
        self.rows.push(Row { name_start: start as u32, name_end: (start + name.len()) as u32, shard });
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
