//! Checks tensors against the digests that their files record.

#![forbid(unsafe_code)]

use std::cmp::Reverse;
use std::fmt;

use hashbrown::HashMap;

use crate::catalog::Entry;
use crate::error::{Error, ErrorKind, Result};
use crate::shard::Shard;
use crate::support::text::excerpt;
use crate::support::verdict::is_damage;
use crate::support::{interrupt, parallel};
use crate::tensor::{Job, Tensor};

/// Damaged tensors that an error names.
const NAMED: usize = 20;

/// What a verification could check. Damage is an error, never one of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Verification {
    format: &'static str,
    verified: usize,
    unverified: usize,
}

impl Verification {
    /// Tensors whose bytes match their digests.
    pub fn verified_count(&self) -> usize {
        self.verified
    }

    /// Tensors that have no digest, so that nothing is known about their bytes.
    pub fn unverified_count(&self) -> usize {
        self.unverified
    }

    pub(crate) fn plus_verified(self, tensors: usize) -> Self {
        Self { verified: self.verified + tensors, ..self }
    }
}

/// One sentence, which says so when there was nothing to check.
impl fmt::Display for Verification {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tensors = |count| if count == 1 { "1 tensor".into() } else { format!("{count} tensors") };
        let Self { format, verified, unverified } = *self;
        match (verified, unverified) {
            (0, 0) => write!(f, "no tensors, and so no digests to check"),
            (0, _) => {
                write!(f, "no digests to check: the {format} file records none for {}", tensors(unverified))
            }
            (_, 0) => write!(f, "{} verified: every digest matches", tensors(verified)),
            _ => write!(f, "{} verified; no digests to check for {}", tensors(verified), tensors(unverified)),
        }
    }
}

/// Verifies what `tensors` are read from.
pub(crate) fn tensors(tensors: &[Tensor], threads: usize) -> Result<()> {
    tensors.iter().try_for_each(Tensor::check_open)?;
    run(&tensors.iter().flat_map(Tensor::stored_entries).collect::<Vec<_>>(), Vec::new(), threads, false)?;
    tensors.iter().try_for_each(Tensor::check_unchanged)
}

/// Verifies `entries`, which are in file order, and the digests of whole files that their headers record.
pub(crate) fn with_their_files(entries: &[(&Shard, &Entry)], threads: usize) -> Result<()> {
    let mut shards: Vec<_> = entries.iter().map(|(shard, _)| *shard).collect();
    shards.dedup_by(|a, b| std::ptr::eq(*a, *b));
    run(entries, shards.into_iter().flat_map(Job::for_files).collect(), threads, false)
}

impl Tensor {
    /// Reads the tensor's stored bytes and compares them with their digests, failing as
    /// [`Checkpoint::verify`](crate::Checkpoint::verify) does. For a view, that is the whole tensor.
    pub fn verify(&self) -> Result<Verification> {
        self.check_open()?;
        let entries = self.stored_entries();
        run(&entries, Vec::new(), self.threads(), false)?;
        self.check_unchanged()?;
        Ok(tally_tensors(entries[0].0.format.name, std::slice::from_ref(self)))
    }

    /// For a caller that copies it to a file or a packet, where damage would get a fresh digest. Unlike
    /// [`prepare_whole_read`](Self::prepare_whole_read), this checks all of a tensor of which it is a small view.
    #[doc(hidden)]
    pub fn prepare_copy(&self) -> Result<()> {
        self.prepare_whole_read()?;
        self.verify_once()
    }

    /// Like `verify`, but passes over bytes that an earlier call found sound, and those of a checkpoint that checks nothing.
    pub(crate) fn verify_once(&self) -> Result<()> {
        let mut entries = self.stored_entries();
        entries.retain(|(shard, _)| shard.shared.settings.verify_on_load != Some(false));
        run(&entries, Vec::new(), self.threads(), true)
    }

    fn stored_entries(&self) -> Vec<(&Shard, &Entry)> {
        self.all_stored().into_iter().map(|stored| (stored.shard(), stored.entry())).collect()
    }
}

/// The result of a verification that has found no damage.
pub(crate) fn tally(format: &'static str, entries: &[(&Shard, &Entry)]) -> Verification {
    let has_checks = |entry: &Entry| !entry.extras().checks.is_empty() || entry.layout.has_checksums();
    let is_covered = |entry: &Entry| {
        let parts = &entry.extras().parts;
        if parts.iter().any(has_checks) { parts.iter().all(has_checks) } else { has_checks(entry) }
    };
    let verified = entries.iter().filter(|(_, entry)| is_covered(entry)).count();
    Verification { format, verified, unverified: entries.len() - verified }
}

/// Like [`tally`], for tensors that count as verified only if all that they are read from is.
pub(crate) fn tally_tensors(format: &'static str, tensors: &[Tensor]) -> Verification {
    let is_covered = |tensor: &&Tensor| tally(format, &tensor.stored_entries()).unverified == 0;
    let verified = tensors.iter().filter(is_covered).count();
    Verification { format, verified, unverified: tensors.len() - verified }
}

/// With `once`, an earlier verdict stands.
fn find_damage(job: &Job, once: bool) -> Result<Option<Error>> {
    let verdict = job.verdict();
    let outcome = if once { verdict.settle(|| job.run()) } else { job.run() };
    verdict.record(&outcome);
    match outcome {
        Err(error) if !is_damage(&error) => Err(error),
        outcome => Ok(outcome.err()),
    }
}

/// Runs each distinct job once, and reports the first failure in the order of `entries`.
fn run<'a>(
    entries: &[(&'a Shard, &'a Entry)],
    files: Vec<Job<'a>>,
    threads: usize,
    once: bool,
) -> Result<()> {
    let mut users = HashMap::<Job<'a>, Vec<usize>>::new();
    for (position, (shard, entry)) in entries.iter().enumerate() {
        for job in Job::for_entry(shard, entry).filter(|job| !(once && job.verdict().has_passed())) {
            users.entry(job).or_default().push(position);
        }
    }
    let mut jobs: Vec<_> = users.into_iter().chain(files.into_iter().map(|job| (job, Vec::new()))).collect();
    // The largest go first, so that no thread is left alone with one at the end.
    jobs.sort_unstable_by_key(|(job, users)| (Reverse(job.size().checked_ilog2()), users.first().copied()));
    let outcomes =
        interrupt::watching(|| parallel::map(threads, jobs.iter(), |(job, _)| find_damage(job, once)))?;

    let mut damaged: Vec<usize> = Vec::new();
    let mut failures = Vec::new();
    for ((_, users), failure) in jobs.iter().zip(outcomes) {
        if let Some(error) = failure {
            damaged.extend(users);
            failures.push((users.first().copied(), error));
        }
    }
    let rank = |(user, error): &(Option<usize>, Error)| {
        (user.is_none(), *user, error.kind() != ErrorKind::DigestMismatch)
    };
    let Some((user, error)) = failures.into_iter().min_by_key(rank) else { return Ok(()) };
    let Some(first) = user else { return Err(error) };
    damaged.sort_unstable();
    damaged.dedup();
    let error = error.in_tensor(&entries[first].1.name);
    let others: Vec<_> =
        damaged[1..].iter().take(NAMED).map(|user| excerpt(&entries[*user].1.name)).collect();
    Err(match others.len() {
        0 => error,
        _ => {
            let more = if damaged.len() > NAMED + 1 { ", ..." } else { "" };
            error.with_note(&format!(
                "{} tensors are damaged, also '{}'{more}",
                damaged.len(),
                others.join("', '")
            ))
        }
    })
}
