//! Warming of files on a server, which fetches their ranges to the local disk.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::completion::{Completion, Reason};
use super::extents::{by_block, bytes_in, join};
use super::{Warming, queue};
use crate::error::Result;
use crate::limits;
use crate::shard::WarmSettings;
use crate::store::RemoteFile;
use crate::support::parallel;

/// The size of one request, and the default number that run at once.
const BLOCK_BYTES: u64 = 4 << 20;
const THREADS: usize = 8;

/// How soon a cancellation reaches the local part of a warming.
const POLL: Duration = Duration::from_millis(10);

/// Ranges grouped by file, with the files in the order in which they first came.
#[derive(Default)]
pub(super) struct RemoteRanges {
    all: Vec<(Arc<RemoteFile>, Vec<Range<u64>>)>,
    positions: HashMap<*const RemoteFile, usize>,
}

/// The selected bytes of one block.
type Piece = (Arc<RemoteFile>, Vec<Range<u64>>);

impl RemoteRanges {
    pub(super) fn add(&mut self, file: &Arc<RemoteFile>, range: Range<u64>) {
        let position = *self.positions.entry(Arc::as_ptr(file)).or_insert_with(|| {
            self.all.push((Arc::clone(file), Vec::new()));
            self.all.len() - 1
        });
        self.all[position].1.push(range);
    }

    /// One warming that stands for these ranges and for the one that `start_local` starts, which has the rest of the selection.
    pub(super) fn warm(
        self,
        start_local: impl FnOnce(Reason) -> Warming,
        settings: WarmSettings,
        reason: Reason,
    ) -> Result<Warming> {
        let mut pieces = Vec::<Piece>::new();
        for (file, mut ranges) in self.all {
            file.check_open()?;
            ranges.sort_unstable_by_key(|range| range.start);
            join(&mut ranges);
            pieces.extend(by_block(ranges, BLOCK_BYTES).map(|ranges| (Arc::clone(&file), ranges)));
        }
        let Some((first, _)) = pieces.first() else { return Ok(start_local(reason)) };
        // The digests are checked once, when both parts are done.
        let local = start_local(Reason::Asked(None));
        let remote_bytes: u64 = pieces.iter().map(|(_, ranges)| bytes_in(ranges)).sum();
        let warming = Warming::new(remote_bytes + local.progress().total_bytes);
        let mut completion = Completion::named(warming.clone(), first.path().display().to_string());
        completion.reason = reason;
        let threads = if settings.threads == 0 { THREADS } else { settings.threads.min(limits::THREADS) };
        let run = move || {
            let warming = &completion.warming;
            completion
                .attempt(|| parallel::for_each(threads, pieces.into_iter(), |piece| fetch(piece, warming)));
            completion.attempt(|| take_over_outcome(&local, warming));
        };
        queue::submit(warming.clone(), Box::new(run));
        Ok(warming)
    }
}

fn fetch((file, ranges): Piece, warming: &Warming) -> Result<()> {
    if warming.0.state.lock().is_stopped() {
        return Ok(());
    }
    // Closing the checkpoint breaks its transfers off, which is no failure.
    let fetched_bytes = file.keep(&ranges).map_err(|error| file.check_open().err().unwrap_or(error))?;
    let progress = &mut warming.0.state.lock().progress;
    progress.bytes_read += fetched_bytes;
    progress.bytes_already_resident += bytes_in(&ranges) - fetched_bytes;
    Ok(())
}

/// `local` was queued first, so it has a thread by now.
fn take_over_outcome(local: &Warming, warming: &Warming) -> Result<()> {
    while !local.wait_timeout(POLL)?.is_done {
        if warming.0.state.lock().is_stopped() {
            local.cancel();
        }
    }
    let outcome = local.wait()?;
    let progress = &mut warming.0.state.lock().progress;
    progress.bytes_read += outcome.bytes_read;
    progress.bytes_already_resident += outcome.bytes_already_resident;
    progress.is_limited_by_memory = outcome.is_limited_by_memory;
    Ok(())
}
