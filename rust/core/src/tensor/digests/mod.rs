//! Checks each digest once, in the first call for which that costs little.
//!
//! | The call | Checks the digests of up to |
//! | --- | --- |
//! | reads all of the tensor, or ends a pass that has read it in order | any size |
//! | maps all of it | [`MAPPED_BYTES`] |
//! | reads or maps a part of it | [`SMALL_BYTES`] |
//!
//! A tensor that has been found damaged fails every later call.

mod job;
mod pass;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

pub(crate) use self::job::Job;
use self::job::{checks_itself, checks_of};
pub(super) use self::pass::DigestPass;
use super::{Kind, Stored, Tensor};
use crate::catalog::{Dense, Entry, Layout};
use crate::error::Result;
use crate::shard::Shard;
use crate::support::interrupt;
use crate::support::verdict::Verdict;

/// A digest may cover a header as well as the tensor, as that of a .npy file does.
const HEADER_BYTES: u64 = 1 << 10;

pub(super) const SMALL_BYTES: u64 = (4 << 20) + HEADER_BYTES;
pub(super) const MAPPED_BYTES: u64 = (256 << 20) + HEADER_BYTES;
pub(super) const ANY_BYTES: u64 = u64::MAX;

/// The verdicts on the digests of an entry, in their order.
pub(super) type Verdicts = Arc<[Arc<Verdict>]>;

/// `None` if there is nothing to check.
pub(super) fn verdicts_of(shard: &Shard, entry: &Entry) -> Option<Verdicts> {
    checks_of(entry).next().filter(|_| shard.shared.settings.verify_on_load != Some(false))?;
    Some(checks_of(entry).map(|check| Job::for_digest(shard, check).verdict()).collect())
}

impl Tensor {
    /// The tensors of `shard` that can be opened, and have a digest that is left to check.
    pub(crate) fn unchecked_in(shard: &Arc<Shard>) -> impl Iterator<Item = Self> {
        let entries = shard.catalog.entries.iter().enumerate();
        let with_digests = entries.filter(|(_, entry)| checks_of(entry).next().is_some());
        with_digests
            .filter_map(|(position, _)| Self::open(shard, position).ok())
            .filter(|tensor| !tensor.is_checked())
    }

    /// Whether no digest is left to check.
    #[doc(hidden)]
    #[inline]
    pub fn is_checked(&self) -> bool {
        match &self.kind {
            _ if !self.summary.has_digests => true,
            Kind::Stored(stored) => stored.verdicts().iter().all(|verdict| verdict.has_passed()),
            _ => self.are_inputs_checked(),
        }
    }

    /// Apart from [`is_checked`](Self::is_checked), which could not be inlined if it called itself.
    #[inline(never)]
    fn are_inputs_checked(&self) -> bool {
        self.inputs().iter().all(Self::is_checked)
    }

    /// Checks what a call that uses `bytes` must. If they complete the tensor, that is the digests of up to `most_bytes`.
    #[inline]
    pub(super) fn check_digests_for(&self, bytes: Range<u64>, most_bytes: u64) -> Result<()> {
        if bytes.is_empty() || self.is_checked() {
            return Ok(());
        }
        let is_complete = self.size_in_bytes() <= most_bytes && self.ends_a_pass(bytes);
        self.check_digests(if is_complete { most_bytes } else { SMALL_BYTES })
    }

    /// Whether a check costs less after a read than before it, since its stream then need only go on to its end.
    pub(super) fn is_best_checked_last(&self) -> bool {
        matches!(&self.kind, Kind::Stored(stored) if checks_of(stored.entry()).any(|check| checks_itself(&check.blob)))
    }

    /// Whether reading its last element has its stream check its only digest.
    pub(super) fn ends_a_checked_stream(&self) -> bool {
        let Kind::Stored(stored) = &self.kind else { return false };
        let Layout::Dense(Dense { blob, .. }) = &stored.entry().layout else { return false };
        let end = self.elements.runs().and_then(|runs| runs.as_range()).map(|range| range.end);
        checks_itself(blob)
            && end == Some(blob.decoded_length())
            && checks_of(stored.entry()).all(|check| check.blob == *blob)
    }

    /// Checks what a call that reads all of it must.
    pub(crate) fn check_all_digests(&self) -> Result<()> {
        self.check_digests(ANY_BYTES)
    }

    /// Notes that `bytes` are used, and says whether all the bytes have then been, in order.
    fn ends_a_pass(&self, bytes: Range<u64>) -> bool {
        let Some(read_up_to) = &self.read_up_to else { return false };
        if bytes.start > read_up_to.load(Ordering::Relaxed) {
            return false;
        }
        read_up_to.fetch_max(bytes.end, Ordering::Relaxed);
        bytes.end >= self.size_in_bytes()
    }

    /// `most_bytes` holds for the tensors of which it is the whole. It reads only a part of any other.
    pub(super) fn check_digests(&self, most_bytes: u64) -> Result<()> {
        if self.is_checked() {
            return Ok(());
        }
        let most_bytes = if self.is_whole() { most_bytes } else { SMALL_BYTES };
        match &self.kind {
            Kind::Stored(stored) => check_stored(stored, most_bytes).map_err(|error| stored.named(error)),
            _ => self.inputs().iter().try_for_each(|input| input.check_digests(most_bytes)),
        }
    }
}

fn check_stored(stored: &Stored, most_bytes: u64) -> Result<()> {
    for (check, verdict) in checks_of(stored.entry()).zip(stored.verdicts()) {
        match verdict.known() {
            Some(outcome) => outcome?,
            None if check.blob.decoded_length() > most_bytes => {}
            None => interrupt::watching(|| {
                verdict.settle(|| Job::for_digest(stored.shard(), check).run_cheaply())
            })?,
        }
    }
    Ok(())
}
