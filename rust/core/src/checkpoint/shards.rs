//! Resolves names across the shards of a checkpoint.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::index::Index;
use crate::catalog::{Entry, Split};
use crate::error::{Error, ErrorKind, Result};
use crate::shard::{LazyShard, Shard, Shared, kept_name};
use crate::support::parallel;
use crate::support::text::{excerpt, listed};

/// Reading a header mostly waits for storage, so more threads than cores pay off.
const HEADER_THREADS_PER_CORE: usize = 2;
const REMOTE_HEADER_THREADS: usize = 64;

/// An entry of a shard whose header has been read.
#[derive(Clone, Copy)]
pub(super) struct Location {
    pub shard: u32,
    pub entry: u32,
}

pub(super) struct Shards {
    /// The index, or else the file that was opened.
    pub path: PathBuf,
    pub all: Vec<LazyShard>,
    pub shared: Arc<Shared>,
    index: Option<Index>,
    /// Sorted by name.
    listing: OnceLock<Vec<Location>>,
    listing_lock: Mutex<()>,
    /// The part of the listing that no index has.
    unindexed: OnceLock<Vec<Location>>,
}

impl Shards {
    pub(super) fn new(
        path: PathBuf,
        all: Vec<LazyShard>,
        index: Option<Index>,
        shared: Arc<Shared>,
    ) -> Result<Self> {
        let shards = Self {
            path,
            all,
            shared,
            index,
            listing: OnceLock::new(),
            listing_lock: Mutex::new(()),
            unindexed: OnceLock::new(),
        };
        // Without an index, no name can be resolved until every header has been read.
        if shards.index.is_none() {
            shards.listing()?;
        }
        Ok(shards)
    }

    pub(super) fn shard_of(&self, location: Location) -> &Arc<Shard> {
        self.all[location.shard as usize].if_opened().expect("a location comes from a header")
    }

    pub(super) fn entry(&self, location: Location) -> &Entry {
        &self.shard_of(location).catalog.entries[location.entry as usize]
    }

    /// Reads the header of one of these shards, unless it has been read.
    pub(super) fn open<'a>(&self, shard: &'a LazyShard) -> Result<&'a Arc<Shard>> {
        let is_indexed = |name: &str| self.index.as_ref().is_some_and(|index| index.find(name).is_some());
        shard.open(&self.shared, &is_indexed)
    }

    /// Whether the listing has `name`.
    pub(super) fn contains(&self, name: &str) -> Result<bool> {
        let Some((_, number)) = self.index.as_ref().and_then(|index| index.find(name)) else {
            return Ok(self.find(name)?.is_some());
        };
        let is_present = self.all[number].is_present();
        // Only this option lets the listing go without a name whose shard is present.
        if is_present && self.shared.settings.allow_missing_shards {
            return Ok(self.find_in(number, name)?.is_some());
        }
        Ok(is_present)
    }

    /// Whether the index has `name`, or the listing does, if that has been made. This reads nothing.
    pub(super) fn is_known(&self, name: &str) -> bool {
        let is_indexed = |name: &str| self.index.as_ref().is_some_and(|index| index.find(name).is_some());
        if is_indexed(name) {
            return true;
        }
        let Some(listing) = self.listing.get() else { return false };
        // Most names that schemes ask for are absent, and searching the listing for each would be slow.
        let unindexed = self.unindexed.get_or_init(|| {
            listing.iter().copied().filter(|location| !is_indexed(&self.entry(*location).name)).collect()
        });
        self.search(unindexed, name).is_some()
    }

    /// The names that [`is_known`](Self::is_known) holds of, and that start with `prefix`. One may come twice.
    pub(super) fn known_under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = &'a str> {
        let name = |location: &Location| self.entry(*location).name.as_str();
        let listing = self.listing.get().map_or(&[][..], Vec::as_slice);
        let listed = listing[listing.partition_point(|location| name(location) < prefix)..].iter().map(name);
        // The listing lacks only the tensors of missing shards.
        let is_listed = !listing.is_empty() && !self.shared.settings.allow_missing_shards;
        let indexed =
            self.index.iter().filter(move |_| !is_listed).flat_map(|index| index.names_under(prefix));
        listed.take_while(move |name| name.starts_with(prefix)).chain(indexed)
    }

    pub(super) fn has_index(&self) -> bool {
        self.index.is_some()
    }

    fn search(&self, listing: &[Location], name: &str) -> Option<Location> {
        let found = listing.binary_search_by(|location| self.entry(*location).name.as_str().cmp(name));
        found.ok().map(|position| listing[position])
    }

    /// Reads one header for a name in the index, and all of them for any other.
    pub(super) fn find(&self, name: &str) -> Result<Option<Location>> {
        self.shared.check_open()?;
        let Some((_, number)) = self.index.as_ref().and_then(|index| index.find(name)) else {
            return Ok(self.search(self.listing()?, name));
        };
        let shard = &self.all[number];
        if !shard.is_present() {
            let path = &shard.origin.path;
            let error = Error::new(ErrorKind::MissingFile, "its shard is missing; finish the download");
            return Err(error.in_file(path).in_tensor(name).with_paths(vec![path.clone()]));
        }
        self.find_in(number, name)?.ok_or_else(|| self.lacks(shard, name)).map(Some)
    }

    /// `name` in the shard that the index gives for it. A tied weight lies in the shard of the kept tensor.
    fn find_in(&self, number: usize, name: &str) -> Result<Option<Location>> {
        let position_in = |number: usize| {
            let entry = self.open(&self.all[number])?.position_of(name);
            Ok::<_, Error>(entry.map(|entry| Location { shard: number as u32, entry: entry as u32 }))
        };
        if let Some(location) = position_in(number)? {
            return Ok(Some(location));
        }
        let kept = kept_name(&self.open(&self.all[number])?.catalog, name);
        match kept.and_then(|kept| self.index.as_ref()?.find(kept)) {
            Some((_, other)) if self.all[other].is_present() => position_in(other),
            _ => Ok(None),
        }
    }

    fn lacks(&self, shard: &LazyShard, name: &str) -> Error {
        let index = self.path.file_name().unwrap_or_default().display();
        let message =
            format!("{index} lists it in this shard, which does not hold it; the two do not belong together");
        Error::malformed(message).in_file(&shard.origin.path).in_tensor(name)
    }

    /// All the shards that are present, with their numbers. Their headers are read in parallel.
    pub(super) fn open_all(&self) -> Result<Vec<(u32, &Arc<Shard>)>> {
        self.shared.check_open()?;
        let unread: Vec<_> =
            (self.all.iter()).filter(|shard| shard.is_present() && shard.if_opened().is_none()).collect();
        let threads = match self.shared.settings.threads {
            1 => 1,
            _ if self.shared.store.is_remote() => REMOTE_HEADER_THREADS,
            threads => threads.saturating_mul(HEADER_THREADS_PER_CORE),
        };
        parallel::for_each(threads, unread.into_iter(), |shard| self.open(shard).map(drop))?;
        Ok((0..).zip(&self.all).filter_map(|(number, shard)| Some((number, shard.if_opened()?))).collect())
    }

    pub(super) fn listing(&self) -> Result<&[Location]> {
        self.shared.check_open()?;
        if let Some(listing) = self.listing.get() {
            return Ok(listing);
        }
        let _listing = self.listing_lock.lock();
        if let Some(listing) = self.listing.get() {
            return Ok(listing);
        }
        let listing = self.list()?;
        Ok(self.listing.get_or_init(|| listing))
    }

    fn list(&self) -> Result<Vec<Location>> {
        let opened = self.open_all()?;
        let mut named = match &self.index {
            Some(index) => self.settle_by_index(index, &opened)?,
            None => {
                self.check_split(&opened)?;
                opened.iter().flat_map(|(number, shard)| entries_of(*number, shard)).collect()
            }
        };
        // An index is usually sorted, as each header is, and this sort merges what is already in order.
        if !named.is_sorted_by(|a, b| a.0 < b.0) {
            named.sort_by_key(|(name, _)| *name);
            if let Some(pair) = named.windows(2).find(|pair| pair[0].0 == pair[1].0) {
                let [first, second] = [0, 1].map(|which| &self.all[pair[which].1.shard as usize].origin.path);
                let message = format!("{} defines it too, and no index says which to use", second.display());
                return Err(Error::malformed(message).in_file(first).in_tensor(pair[0].0));
            }
        }
        Ok(named.into_iter().map(|(_, location)| location).collect())
    }

    /// The entries that the index picks, in its order, and then those that it omits.
    fn settle_by_index<'a>(
        &'a self,
        index: &Index,
        opened: &[(u32, &'a Arc<Shard>)],
    ) -> Result<Vec<(&'a str, Location)>> {
        let mut picked = vec![None; index.len()];
        let mut omitted = Vec::new();
        let mut next_row = 0;
        for (name, location) in opened.iter().flat_map(|(number, shard)| entries_of(*number, shard)) {
            // An index usually has the names of a shard in order.
            match index.find_at(next_row, name).inspect(|(row, _)| next_row = row + 1) {
                Some((row, shard)) if shard == location.shard as usize => {
                    picked[row] = Some((name, location))
                }
                Some(_) => {}
                None => omitted.push((name, location)),
            }
        }
        let mut lacking = Vec::new();
        for (row, pick) in picked.iter_mut().enumerate().filter(|(_, pick)| pick.is_none()) {
            let (name, number) = index.row(row);
            if !self.all[number].is_present() {
                continue;
            }
            match self.find_in(number, &name)? {
                Some(location) => *pick = Some((self.entry(location).name.as_str(), location)),
                None if self.shared.settings.allow_missing_shards => lacking.push(name),
                None => return Err(self.lacks(&self.all[number], &name)),
            }
        }
        if !lacking.is_empty() {
            let names = listed(lacking.iter().map(|name| format!("'{}'", excerpt(name))));
            let index = self.path.display();
            log::warn!(
                "{index}: it lists tensors that their shards do not hold, which are left out: {names}"
            );
        }
        let mut named = Vec::with_capacity(picked.len() + omitted.len());
        named.extend(picked.into_iter().flatten().chain(omitted));
        Ok(named)
    }

    /// Parts that record their place in a set must agree with their names and with each other.
    fn check_split(&self, opened: &[(u32, &Arc<Shard>)]) -> Result<()> {
        let count = self.all.len();
        let Some(first) = opened.iter().find_map(|(_, shard)| shard.catalog.split) else { return Ok(()) };
        let total: usize = opened.iter().map(|(_, shard)| shard.catalog.entries.len()).sum();
        for (number, shard) in opened {
            let fault = match shard.catalog.split {
                Some(split) if split.count <= 1 && count == 1 => continue,
                Some(Split { number: said, count: of, .. }) if (said, of) != (*number as usize, count) => {
                    format!(
                        "it says that it is part {} of {of}, but was opened as part {} of {count}",
                        said + 1,
                        number + 1
                    )
                }
                Some(split) if first.number == 0 && split.alignments & first.alignments == 0 => format!(
                    "its size does not fit the alignment of the first part, {}, so it is truncated or from \
                     another model",
                    first.alignments
                ),
                Some(split) if split.tensor_count == first.tensor_count => continue,
                _ => "it does not belong to the same split model as the other parts".to_owned(),
            };
            return Err(Error::malformed(fault).in_file(&shard.origins[0].path));
        }
        match first.tensor_count {
            Some(expected) if count > 1 && opened.len() == count && expected != total as u64 => {
                let message = format!(
                    "its parts hold {total} tensors, but it records {expected}; they are from different models"
                );
                Err(Error::malformed(message).in_file(&self.path))
            }
            _ => Ok(()),
        }
    }
}

fn entries_of(number: u32, shard: &Shard) -> impl Iterator<Item = (&str, Location)> {
    (0..)
        .zip(&shard.catalog.entries)
        .map(move |(entry, Entry { name, .. })| (name.as_str(), Location { shard: number, entry }))
}
