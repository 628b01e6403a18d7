//! The names of a dequantised checkpoint: its logical tensors, and the stored ones that are part of none.
//!
//! A name is resolved without a listing, so only the headers of its own parts are read. A logical tensor has the
//! [`Location`] of its codes.

use std::collections::HashSet;
use std::sync::OnceLock;

use super::files::Files;
use super::shards::Location;
use crate::error::{Error, ErrorKind, Result};
use crate::quantized::{self, Found, InModel, Logical, Recognized, StoredModel, codes};
use crate::support::parallel;
use crate::tensor::Tensor;

/// For each entry of a shard, the logical tensor whose codes it holds, once that has been found.
type Slots = Box<[OnceLock<Box<Logical>>]>;

/// A refusal is remembered too.
type Recognition = OnceLock<Box<Result<Recognized>>>;

pub(super) struct LogicalTensors {
    /// For all the shards that have no settings of their own.
    recognized: Recognition,
    by_shard: Vec<OfShard>,
    /// Sorted by name.
    listing: OnceLock<Vec<Location>>,
}

#[derive(Default)]
struct OfShard {
    recognized: Recognition,
    slots: OnceLock<Slots>,
}

enum Resolved {
    Logical(Box<Found>),
    Stored(Location),
}

impl LogicalTensors {
    pub(super) fn new(shard_count: usize) -> Self {
        let by_shard = (0..shard_count).map(|_| OfShard::default()).collect();
        Self { recognized: OnceLock::new(), by_shard, listing: OnceLock::new() }
    }

    /// The logical tensor at a location that [`Files::find_logical`] or [`Files::list_logical`] gave, if it is one.
    pub(super) fn at(&self, location: Location) -> Option<&Logical> {
        Some(self.by_shard[location.shard as usize].slots.get()?[location.entry as usize].get()?)
    }
}

impl Files {
    pub(super) fn find_logical(&self, name: &str) -> Result<Option<Location>> {
        match self.resolve(name)? {
            Some(Resolved::Logical(found)) => self.remember(*found).map(Some),
            Some(Resolved::Stored(location)) => Ok(Some(location)),
            None => Ok(None),
        }
    }

    pub(super) fn open_logical(&self, name: &str) -> Result<Option<Tensor>> {
        let open = |resolved| match resolved {
            Resolved::Logical(found) => found.into_tensor(),
            Resolved::Stored(location) => self.open(location),
        };
        self.resolve(name)?.map(open).transpose()
    }

    pub(super) fn list_logical(&self) -> Result<&[Location]> {
        let stored = self.shards.listing()?;
        if let Some(listing) = self.logical.listing.get() {
            return Ok(listing);
        }
        let listing = self.list(stored)?;
        Ok(self.logical.listing.get_or_init(|| listing))
    }

    /// The logical tensor of which the stored one called `name` is a part.
    pub(super) fn owner_of(&self, name: &str) -> Result<Option<String>> {
        let Some(location) = self.shards.find(name)? else { return Ok(None) };
        for owner in self.recognized(location)?.possible_owners(name) {
            if self.find_parts(&owner)?.is_some_and(|found| found.has_part(name)) {
                return Ok(Some(owner));
            }
        }
        Ok(None)
    }

    pub(super) fn in_model(&self, location: Location) -> InModel<'_> {
        InModel { model: self, shard: self.shards.shard_of(location), entry: self.shards.entry(location) }
    }

    /// The schemes of the shard that holds `location`.
    pub(super) fn recognized(&self, location: Location) -> Result<&Recognized> {
        let shard = self.shards.shard_of(location);
        let cell = if quantized::has_own_settings(shard) {
            &self.logical.by_shard[location.shard as usize].recognized
        } else {
            &self.logical.recognized
        };
        let outcome = match cell.get() {
            Some(outcome) => outcome,
            None => match Recognized::new(self, shard).map_err(|error| error.in_file(&self.shards.path)) {
                Err(error) if !is_refusal(&error) => return Err(error),
                outcome => cell.get_or_init(|| Box::new(outcome)),
            },
        };
        outcome.as_ref().as_ref().map_err(Error::duplicate)
    }

    /// The logical tensor called `name`, if `codes` holds its codes.
    pub(super) fn find_at(&self, name: &str, codes: Location) -> Result<Option<Found>> {
        let recognized = self.recognized(codes).map_err(|error| error.in_tensor(name))?;
        recognized.find(name, self.in_model(codes))
    }

    fn find_parts(&self, name: &str) -> Result<Option<Found>> {
        for stored_name in codes::stored_names(name).filter(|stored_name| self.has(stored_name)) {
            let Some(location) = self.shards.find(&stored_name)? else { continue };
            let is_candidate = stored_name != name || codes::may_be_codes(self.in_model(location));
            if is_candidate && let Some(found) = self.find_at(name, location)? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    fn resolve(&self, name: &str) -> Result<Option<Resolved>> {
        self.shards.shared.check_open()?;
        if let Some(resolved) = self.resolve_known(name)? {
            return Ok(Some(resolved));
        }
        // The index may omit it, or a scheme that is not known may store it under another name.
        if let Some(first) = self.shards.listing()?.first() {
            self.recognized(*first).map_err(|error| error.in_tensor(name))?;
        }
        self.resolve_known(name)
    }

    fn resolve_known(&self, name: &str) -> Result<Option<Resolved>> {
        if let Some(found) = self.find_parts(name)? {
            return Ok(Some(Resolved::Logical(Box::new(found))));
        }
        if !self.has(name) {
            return Ok(None);
        }
        let Some(location) = self.shards.find(name)? else { return Ok(None) };
        self.recognized(location).map_err(|error| error.in_tensor(name))?;
        if codes::is_marker(self.shards.entry(location)) || self.owner_of(name)?.is_some() {
            return Ok(None);
        }
        self.check_unclaimed(location)?;
        Ok(Some(Resolved::Stored(location)))
    }

    fn check_unclaimed(&self, location: Location) -> Result<()> {
        let stored = self.in_model(location);
        self.recognized(location)?
            .check_unclaimed(stored)
            .map_err(|error| error.in_file(&stored.shard.origins[0].path))
    }

    fn remember(&self, found: Found) -> Result<Location> {
        let location = self.shards.find(found.codes_name())?.expect("the codes have been found before");
        let entries = &self.shards.shard_of(location).catalog.entries;
        let make_slots = || entries.iter().map(|_| OnceLock::new()).collect();
        let slots = self.logical.by_shard[location.shard as usize].slots.get_or_init(make_slots);
        slots[location.entry as usize].get_or_init(|| Box::new(found.logical));
        Ok(location)
    }

    /// The names of the logical tensors whose codes may lie at `location`.
    pub(super) fn names_for_codes(&self, location: Location) -> impl Iterator<Item = String> {
        let stored = self.in_model(location);
        let own = codes::may_be_codes(stored).then(|| stored.entry.name.clone());
        codes::logical_name(&stored.entry.name).into_iter().chain(own)
    }

    fn list(&self, stored: &[Location]) -> Result<Vec<Location>> {
        let stored_name = |location: &Location| self.shards.entry(*location).name.as_str();
        let mut candidates: Vec<_> =
            stored.iter().flat_map(|location| self.names_for_codes(*location)).collect();
        if self.origins().any(|origin| origin.source.is_none()) {
            // The codes of a weight may be what is missing.
            for location in stored {
                candidates.extend(self.recognized(*location)?.possible_owners(stored_name(location)));
            }
        }
        candidates.sort_unstable();
        candidates.dedup();

        // A weight with a part in a missing shard is left out, as a stored tensor there is, and so are its other parts.
        let incomplete = parking_lot::Mutex::new(HashSet::new());
        let threads = self.shards.shared.settings.threads;
        let found = parallel::map(threads, candidates.iter(), |name| match self.find_parts(name) {
            Err(error) if error.kind() == ErrorKind::MissingFile => {
                incomplete.lock().insert(name.as_str());
                Ok(None)
            }
            outcome => outcome?.map(|found| self.remember(found)).transpose(),
        })?;
        let incomplete = incomplete.into_inner();
        let is_incomplete = |location: &Location| {
            let name = stored_name(location);
            let is_owned = |recognized: &Recognized| {
                recognized.possible_owners(name).any(|owner| incomplete.contains(&*owner))
            };
            !incomplete.is_empty()
                && (incomplete.contains(name) || self.recognized(*location).is_ok_and(is_owned))
        };

        let mut listing: Vec<_> = found.into_iter().flatten().collect();
        let logical = listing.iter().filter_map(|location| self.logical.at(*location));
        let claimed: HashSet<_> =
            logical.flat_map(|logical| logical.quantization.parts().map(|(_, name)| name)).collect();
        for location in stored {
            let is_marker = codes::is_marker(self.shards.entry(*location));
            if !claimed.contains(stored_name(location)) && !is_marker && !is_incomplete(location) {
                self.check_unclaimed(*location)?;
                listing.push(*location);
            }
        }
        listing.sort_by_key(|location| {
            self.logical.at(*location).map_or(stored_name(location), |logical| &logical.name)
        });
        Ok(listing)
    }
}

/// Whether the files are at fault, so that asking again would give the same.
pub(super) fn is_refusal(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::Malformed | ErrorKind::LimitExceeded)
}
