//! Runs a plan a piece at a time, for a destination that only the caller can write.
//!
//! Each of the caller's threads has a *slot*, numbered from zero, and scratch memory. It asks for the next piece, copies
//! that from the start of the scratch to its place, and asks again. The slots share the plan's tasks, so any one of them
//! finishes the read alone if the others never start.

use std::ops::Range;

use super::Plan;
use super::cursor::Cursor;
use crate::error::Result;
use crate::support::interrupt;
use crate::support::scratch::SCRATCH_BYTES;

/// A decoded piece is still in the first-level cache when it is copied on.
const DECODED_PIECE_BYTES: usize = 8 << 10;

/// Items at the start of the scratch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Piece {
    /// Where they belong in the destination, counted in items.
    pub place: usize,
    /// How many there are. It is never zero.
    pub count: usize,
}

/// One thread's progress through one plan.
pub struct Slot {
    number: usize,
    cursor: Cursor,
    /// The positions of the items in the scratch, and how many places they have gone to.
    latest: Range<usize>,
    repeats: usize,
    /// Keeps what two threads write out of one cache line.
    _padding: [u64; 8],
}

impl Slot {
    /// `number` is below the plan's [`threads`](Plan::threads).
    pub fn new(number: usize) -> Self {
        Self { number, cursor: Cursor::default(), latest: 0..0, repeats: 0, _padding: [0; 8] }
    }
}

impl Plan<'_> {
    /// The scratch memory that a slot needs: room for a piece, and for the stage behind it.
    pub const SCRATCH_BYTES: usize = DECODED_PIECE_BYTES + SCRATCH_BYTES;

    /// Puts the next piece for `slot` at the start of `scratch`. `None` means that no work is left for it. After an
    /// error, no slot starts another task.
    ///
    /// A slot must get the same `scratch` each time, unchanged, and aligned for the items.
    pub fn next_piece(&self, slot: &mut Slot, scratch: &mut [u8]) -> Result<Option<Piece>> {
        let Slot { number, cursor, latest, repeats, .. } = slot;
        if self.request.is_sorted_gather()
            && latest.start < latest.end
            && let Some(place) = self.request.place(latest.start, *repeats)
        {
            *repeats += 1;
            return Ok(Some(Piece { place, count: latest.len() }));
        }
        if cursor.task.is_empty() {
            cursor.task = self.claim_task(*number);
        }
        if cursor.task.is_empty() {
            return Ok(None);
        }

        // Bytes that need no decoding are read straight into the piece, which then spares the most system calls by
        // being as long as a stage.
        let piece_bytes = if self.decoding.is_copy() { SCRATCH_BYTES } else { DECODED_PIECE_BYTES };
        let (piece, stage) = scratch.split_at_mut(piece_bytes);
        let item_bytes = self.output().item_bytes();
        let position = cursor.task.start;
        let count = (piece_bytes >> item_bytes.ilog2())
            .min(cursor.task.len())
            .min(self.request.adjacent_from(position));
        let piece = &mut piece[..count * item_bytes];
        // A piece of a plain file on a local disk is short, so the caller can look for an interrupt between two.
        let outcome = if self.reads_only_the_disk() && !self.tensor.is_on_slow_mount() {
            self.read_piece(cursor, stage, piece)
        } else {
            interrupt::watching(|| self.read_piece(cursor, stage, piece))
        };
        if let Err(error) = outcome {
            *self.unclaimed.lock() = 0..0;
            return Err(self.tensor.named(error));
        }
        *latest = position..position + count;
        *repeats = 1;
        Ok(self.request.place(position, 0).map(|place| Piece { place, count }))
    }

    #[inline(always)]
    fn read_piece(&self, cursor: &mut Cursor, stage: &mut [u8], piece: &mut [u8]) -> Result<()> {
        cursor.read(self, stage, piece)?;
        if cursor.task.is_empty() { self.check_result() } else { Ok(()) }
    }

    /// It is empty if none is left.
    fn claim_task(&self, slot: usize) -> Range<usize> {
        let mut unclaimed = self.unclaimed.lock();
        let Range { start, end } = *unclaimed;
        if start == end {
            0..0
        } else if self.starts_at_the_end(slot) {
            unclaimed.end = (end - 1) / self.task_items * self.task_items;
            unclaimed.end..end
        } else {
            unclaimed.start = end.min(start + self.task_items);
            start..unclaimed.start
        }
    }
}
