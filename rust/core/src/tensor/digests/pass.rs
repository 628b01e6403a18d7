//! Checks a digest during a read of the whole tensor, while each piece is still in the CPU's cache.
//!
//! A digest takes its bytes in order. So threads read their pieces side by side, and then take turns to hash them.

use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::{Condvar, Mutex};

use super::{Job, checks_of};
use crate::catalog::{Check, Encoding, Layout};
use crate::error::Result;
use crate::support::digest::Hasher;
use crate::support::verdict::Verdict;
use crate::support::{interrupt, workers};
use crate::tensor::{Kind, Tensor};

/// In place of an offset: a piece has failed, and with it the read, so nobody need wait for a turn.
const ABANDONED: u64 = u64::MAX;

pub(in crate::tensor) struct DigestPass<'a> {
    job: Job<'a>,
    check: &'a Check,
    verdict: &'a Verdict,
    /// Where the tensor ends among the bytes that the digest covers.
    end: u64,
    size: u64,
    /// The offset in the tensor of the piece whose turn it is. It changes under the hasher's lock.
    turn: AtomicU64,
    /// The last piece takes it.
    hasher: Mutex<Option<Hasher>>,
    turn_changed: Condvar,
}

/// Abandons the pass, unless it is forgotten. An error and a panic both drop it.
struct Abandon<'p, 'a>(&'p DigestPass<'a>);

impl Drop for Abandon<'_, '_> {
    fn drop(&mut self) {
        let _hasher = self.0.hasher.lock();
        self.0.give_turn_to(ABANDONED);
    }
}

impl<'a> DigestPass<'a> {
    /// `None` unless `tensor` is all of a stored one, whose bytes lie as they are read among those of one unchecked digest.
    pub(in crate::tensor) fn start(tensor: &'a Tensor) -> Result<Option<Self>> {
        let Kind::Stored(stored) = &tensor.kind else { return Ok(None) };
        let ([verdict], Some(check)) = (stored.verdicts(), checks_of(stored.entry()).next()) else {
            return Ok(None);
        };
        let Some(start) = start_among(check, tensor).filter(|_| verdict.known().is_none()) else {
            return Ok(None);
        };
        let job = Job::for_digest(stored.shard(), check);
        let mut hasher = Hasher::like(&check.digest);
        interrupt::watching(|| job.hash(&check.blob, 0..start, &mut hasher))?;
        let size = tensor.size_in_bytes();
        Ok(Some(Self {
            job,
            check,
            verdict,
            end: start + size,
            size,
            turn: AtomicU64::new(0),
            hasher: Mutex::new(Some(hasher)),
            turn_changed: Condvar::new(),
        }))
    }

    /// Has `read` fill `piece` from `offset` of the tensor, and hashes it. The last piece fails if the digest does not match.
    ///
    /// Each byte must come once. A thread must have taken on every earlier piece, and wait for no later one.
    pub(in crate::tensor) fn read(
        &self,
        offset: u64,
        piece: &mut [u8],
        read: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let abandon = Abandon(self);
        read(piece)?;
        let finished = self.hash_in_turn(offset, piece)?;
        std::mem::forget(abandon);
        let Some(hasher) = finished else { return Ok(()) };
        let finish = || interrupt::watching(|| self.job.finish(self.check, hasher, self.end));
        let outcome = self.job.blame_file(finish);
        self.verdict.record(&outcome);
        outcome
    }

    /// Returns the hasher after the last piece.
    fn hash_in_turn(&self, offset: u64, piece: &[u8]) -> Result<Option<Hasher>> {
        let turn = || self.turn.load(Ordering::Relaxed);
        workers::spin_until(|| turn() >= offset);
        let mut hasher = self.hasher.lock();
        while turn() < offset {
            self.turn_changed.wait_for(&mut hasher, interrupt::POLL);
            interrupt::check()?;
        }
        if turn() == ABANDONED {
            return Ok(None);
        }
        assert_eq!(turn(), offset, "each byte comes once");
        hasher.as_mut().expect("the last piece has not come").update(piece);
        let end = offset + piece.len() as u64;
        self.give_turn_to(end);
        Ok(hasher.take_if(|_| end == self.size))
    }

    /// The caller holds the hasher's lock.
    fn give_turn_to(&self, offset: u64) {
        self.turn.store(offset, Ordering::Relaxed);
        self.turn_changed.notify_all();
    }
}

/// Where the bytes of `tensor` start among those of `check`, if it is whole and they lie there as they are read.
fn start_among(check: &Check, tensor: &Tensor) -> Option<u64> {
    let Kind::Stored(stored) = &tensor.kind else { return None };
    let Layout::Dense(dense) = &stored.entry().layout else { return None };
    let range = tensor.elements.runs()?.as_range()?;
    let [blob, hashed] = [&dense.blob, &check.blob];
    let are_raw =
        blob.file == hashed.file && blob.encoding == Encoding::Raw && hashed.encoding == Encoding::Raw;
    let start = match blob == hashed {
        true => range.start,
        false => (blob.offset + range.start).checked_sub(hashed.offset).filter(|_| are_raw)?,
    };
    let lies_within = start + tensor.size_in_bytes() <= hashed.decoded_length();
    (lies_within && tensor.is_whole() && tensor.elements.is_as_stored()).then_some(start)
}
