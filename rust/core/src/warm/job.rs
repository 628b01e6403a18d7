//! One warming: its threads, and how they share blocks with each other and with other processes.
//!
//! A thread claims a block before it loads it. A block that another warming has claimed is put off until all the
//! others are done, so processes that start together each read a part of the file, and none waits for long.
//!
//! The threads of a warming are equals. Each holds the [`Job`], and the last to let go of it ends the warming.

use std::iter::Peekable;
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::budget::Budget;
use super::completion::{Completion, Reason};
use super::extents::{Extents, by_block, bytes_in};
use super::loader::{BLOCK_BYTES, Loader};
use super::{Warming, queue};
use crate::error::{Error, Result};
use crate::limits;
use crate::shard::{WarmMethod, WarmSettings};
use crate::sys::{Room, Storage};

/// The default numbers of threads. They wait for storage, so the cores do not matter.
const LOCAL_THREADS: usize = 8;
const REMOTE_THREADS: usize = 32;

/// How long another's claim is respected. Reading the block anyway is harmless: the kernel reads no page twice.
const PATIENCE: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(2);

/// A file whose loader is opened for its first block, and dropped with its last.
struct Target {
    extents: Extents,
    loader: OnceLock<Result<Loader>>,
}

/// The selected bytes of one block.
struct Piece {
    target: Arc<Target>,
    ranges: Vec<Range<u64>>,
}

type Pieces = Box<dyn Iterator<Item = Piece> + Send>;

/// A warming that has not started.
struct Request {
    extents: Vec<Extents>,
    settings: WarmSettings,
    memory: fn() -> Vec<Room>,
    completion: Completion,
}

struct Plan {
    pieces: Pieces,
    threads: usize,
    /// Those of the first file.
    storage: Storage,
    method: WarmMethod,
}

struct Job {
    method: WarmMethod,
    budget: Budget,
    wanted_threads: usize,
    work: Mutex<Work>,
    completion: Completion,
}

/// One lock covers both the pieces and the count of threads, so that the last thread never leaves a piece behind.
struct Work {
    untried: Peekable<Pieces>,
    /// Each with the end of our patience.
    put_off: Vec<(Piece, Instant)>,
    threads: usize,
}

pub(super) fn start(
    extents: Vec<Extents>,
    settings: WarmSettings,
    memory: fn() -> Vec<Room>,
    reason: Reason,
) -> Warming {
    let warming = Warming::new(extents.iter().map(|extents| bytes_in(&extents.ranges)).sum());
    if !extents.is_empty() {
        let completion = Completion::new(warming.clone(), &extents, reason);
        let request = Request { extents, settings, memory, completion };
        queue::submit(warming.clone(), Box::new(move || request.run()));
    }
    warming
}

impl Request {
    fn run(self) {
        let Self { extents, settings, memory, completion } = self;
        let plan = || {
            let budget = Budget::new(memory());
            Ok((budget, plan_pieces(extents, settings)?))
        };
        let Some((budget, Plan { pieces, threads, storage, method })) = completion.attempt(plan) else {
            return;
        };
        let work = Mutex::new(Work { untried: pieces.peekable(), put_off: Vec::new(), threads: 1 });
        let job =
            Arc::new(Job { method: settings.method, budget, wanted_threads: threads, work, completion });
        // The others start first, since a JVM takes tens of milliseconds over its first message.
        job.completion.attempt(|| {
            job.add_threads();
            let name = &job.completion.name;
            log::debug!("warming {name}: storage {storage:?}, method {method:?}, {threads} threads");
            Ok(())
        });
        job.take_part();
    }
}

/// Cuts `extents` into pieces, and chooses the number of threads by the first file's storage.
fn plan_pieces(extents: Vec<Extents>, settings: WarmSettings) -> Result<Plan> {
    let mut pieces = extents.into_iter().flat_map(|extents| {
        let blocks = by_block(extents.ranges.clone(), BLOCK_BYTES);
        let target = Arc::new(Target { extents, loader: OnceLock::new() });
        blocks.map(move |ranges| Piece { target: Arc::clone(&target), ranges })
    });
    let mut first = Vec::from_iter(pieces.next());
    let loader = first[0].target.loader(settings.method)?;
    let storage = loader.storage;
    let method = loader.method();
    let most_threads = match settings.threads {
        0 if storage == Storage::Local => LOCAL_THREADS,
        0 => REMOTE_THREADS,
        threads => threads.min(limits::THREADS),
    };
    // There is no use in more threads than pieces.
    first.extend(pieces.by_ref().take(most_threads - 1));
    let threads = first.len();
    Ok(Plan { pieces: Box::new(first.into_iter().chain(pieces)), threads, storage, method })
}

impl Target {
    fn loader(&self, method: WarmMethod) -> Result<&Loader> {
        let Extents { file, ranges } = &self.extents;
        file.check_open()?;
        self.loader.get_or_init(|| Loader::open(file, ranges, method)).as_ref().map_err(Error::duplicate)
    }
}

impl Job {
    /// One thread's share. That thread is counted in [`Work::threads`] already.
    fn take_part(self: Arc<Self>) {
        self.completion.attempt(|| {
            while let Some((piece, deadline)) = self.next_or_leave() {
                self.add_threads();
                let turn = match deadline {
                    None => Turn::First,
                    Some(deadline) if Instant::now() < deadline => Turn::Again,
                    Some(_) => Turn::Last,
                };
                if !self.warm(&piece, turn)? {
                    let deadline = deadline.unwrap_or_else(|| Instant::now() + PATIENCE);
                    self.work.lock().put_off.push((piece, deadline));
                    if turn == Turn::Again {
                        thread::sleep(POLL);
                    }
                }
            }
            Ok(())
        });
    }

    /// The next piece, with its deadline if it was put off. With `None`, this thread is counted out.
    fn next_or_leave(&self) -> Option<(Piece, Option<Instant>)> {
        let is_stopped = self.completion.warming.0.state.lock().is_stopped();
        let is_needed_elsewhere = queue::needs_a_thread();
        let mut work = self.work.lock();
        let next = if is_stopped || (is_needed_elsewhere && work.threads > 1) {
            None
        } else if let Some(piece) = work.untried.next() {
            Some((piece, None))
        } else {
            work.put_off.pop().map(|(piece, deadline)| (piece, Some(deadline)))
        };
        if next.is_none() {
            work.threads -= 1;
        }
        next
    }

    /// Starts as many of the wanted threads as can be had. Those that it lacks are tried again with each piece.
    fn add_threads(self: &Arc<Self>) {
        loop {
            let mut work = self.work.lock();
            if work.threads >= self.wanted_threads || work.untried.peek().is_none() {
                return;
            }
            work.threads += 1;
            drop(work);
            let job = Arc::clone(self);
            if !queue::spawn_helper(move || job.take_part()) {
                self.work.lock().threads -= 1;
                return;
            }
        }
    }

    /// Deals with `piece`, unless another warming is at it.
    fn warm(&self, piece: &Piece, turn: Turn) -> Result<bool> {
        let loader = piece.target.loader(self.method)?;
        let mut missing = loader.window.missing(&piece.ranges);
        let mut _claim = None;
        if missing.as_ref().is_none_or(|missing| !missing.is_empty()) {
            _claim = loader.lock(piece.ranges[0].start);
            if _claim.is_none() && turn != Turn::Last {
                return Ok(false);
            }
            // The holder of the claim may have finished since we looked.
            missing = missing.and_then(|_| loader.window.missing(&piece.ranges));
        }
        let total = bytes_in(&piece.ranges);
        let is_known = missing.is_some();
        let missing = missing.as_deref().unwrap_or(&piece.ranges);
        let mut read = bytes_in(missing);
        match turn {
            Turn::First => self.budget.keep(total - read),
            Turn::Again | Turn::Last => self.budget.yield_to_other(total - read),
        }
        if read > 0 {
            if !self.budget.take(bytes_in(&loader.pages(missing))) {
                self.completion.warming.0.state.lock().progress.is_limited_by_memory = true;
                return Ok(true);
            }
            if loader.load(&loader.pages(missing), !is_known)? {
                read = 0;
            }
        }
        let progress = &mut self.completion.warming.0.state.lock().progress;
        progress.bytes_read += read;
        progress.bytes_already_resident += total - read;
        Ok(true)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Turn {
    First,
    Again,
    /// The claim is ignored.
    Last,
}

#[cfg(test)]
mod tests {
    use super::super::extents::Collector;
    use super::*;
    use crate::store::DiskFile;

    /// A file of holes, none of which is cached.
    fn sparse_file(blocks: u64) -> (tempfile::NamedTempFile, Arc<DiskFile>) {
        let temporary = tempfile::NamedTempFile::new().unwrap();
        temporary.as_file().set_len(blocks * BLOCK_BYTES).unwrap();
        let file = DiskFile::open(temporary.path(), &Arc::default()).unwrap().unwrap();
        (temporary, file)
    }

    fn warm(file: &Arc<DiskFile>, memory: fn() -> Vec<Room>) -> Warming {
        let mut collector = Collector::default();
        collector.add_whole(file);
        start(collector.finish(), WarmSettings::default(), memory, Reason::Asked(None))
    }

    #[test]
    fn it_stops_at_the_available_memory_and_says_so() {
        let (_temporary, file) = sparse_file(12);
        let progress =
            warm(&file, || vec![Room { free: 3 * BLOCK_BYTES, cache: 2 * BLOCK_BYTES }]).wait().unwrap();
        assert!(progress.is_limited_by_memory() && !progress.is_cancelled());
        assert_eq!((progress.bytes_read(), progress.total_bytes()), (4 * BLOCK_BYTES, 12 * BLOCK_BYTES));
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_claim_is_respected_but_not_for_ever() {
        let (_temporary, file) = sparse_file(3);
        let _stalled = Loader::open(&file, &[], WarmMethod::Auto).unwrap().lock(BLOCK_BYTES).unwrap();
        let started = Instant::now();
        let progress = warm(&file, Vec::new).wait().unwrap();
        assert!(started.elapsed() >= PATIENCE);
        assert_eq!(progress.bytes_read(), 3 * BLOCK_BYTES);
    }
}
