//! `model.safetensors.index.json` and its like: `{"weight_map": {tensor: shard}}`. Nothing else in it matters.
//!
//! The `model.weights.json` of Keras maps each HDF5 group to a shard, or to a list of them. It names no tensor, so
//! it gives an index that has shards and no rows.

mod pieces;
mod reader;

use std::borrow::Cow;
use std::hash::BuildHasher;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use hashbrown::hash_table::Entry;
use hashbrown::{DefaultHashBuilder, HashTable};

use self::reader::Parsed;
use super::naming;
use crate::error::{Error, Result};
use crate::limits;
use crate::shard::{Origin, diagnosis, paths};
use crate::store::{ReadAt, Store};
use crate::support::json::{self, without_byte_order_mark};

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

    pub(super) fn read(origin: &Origin, threads: usize) -> Result<Self> {
        let is_keras = origin.path.file_name().and_then(naming::keras_index_stem).is_some();
        Self::read_from(&**origin.source()?, is_keras, threads).map_err(|error| error.in_file(&origin.path))
    }

    fn read_from(source: &dyn ReadAt, is_keras: bool, threads: usize) -> Result<Self> {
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
        Self::parse(read()?, is_keras, threads)
            .or_else(|error| Self::parse(json::quote_non_finite(&read()?).ok_or(error)?, is_keras, threads))
    }

    fn parse(mut text: Vec<u8>, is_keras: bool, threads: usize) -> Result<Self> {
        let hasher = DefaultHashBuilder::default();
        if !is_keras && let Some(pieces) = pieces::parse(&text, &hasher, threads) {
            return Self::assemble(text, hasher, pieces);
        }
        let mut whole = reader::parse(&text, is_keras, &hasher)?;
        text.append(&mut whole.escaped);
        Self::assemble(text, hasher, vec![whole])
    }

    fn assemble(text: Vec<u8>, hasher: DefaultHashBuilder, pieces: Vec<Parsed>) -> Result<Self> {
        let mut shards: Vec<_> = pieces.iter().flat_map(|piece| piece.shards.keys().cloned()).collect();
        shards.sort_unstable();
        shards.dedup();
        let count = pieces.iter().map(|piece| piece.rows.len()).sum();
        let rows = Vec::with_capacity(count);
        let by_name = HashTable::with_capacity(count);
        let mut index = Self { text, rows, by_name, hasher, sorted: OnceLock::new(), shards };
        for piece in pieces {
            let mut numbers = vec![0; piece.shards.len()];
            for (name, own_number) in piece.shards {
                numbers[own_number as usize] = index.shards.partition_point(|shard| *shard < name) as u32;
            }
            for (row, hash) in piece.rows {
                index.insert(Row { shard: numbers[row.shard as usize], ..row }, hash)?;
            }
        }
        Ok(index)
    }

    /// A name may come again, with the same shard.
    fn insert(&mut self, row: Row, hash: u64) -> Result<()> {
        let Self { text, rows, by_name, hasher, shards, .. } = self;
        let name = row.name(text);
        let name_at = |position: &u32| rows[*position as usize].name(text);
        match by_name.entry(hash, |at| name_at(at) == name, |at| hasher.hash_one(name_at(at))) {
            Entry::Vacant(slot) => {
                slot.insert(rows.len() as u32);
                rows.push(row);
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
        Ok(())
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

    /// As [`find`](Self::find), but quicker if `name` is at the position `guess`.
    pub(super) fn find_at(&self, guess: usize, name: &str) -> Option<(usize, usize)> {
        match self.rows.get(guess) {
            Some(row) if row.name(&self.text) == name.as_bytes() => Some((guess, row.shard as usize)),
            _ => self.find(name),
        }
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
