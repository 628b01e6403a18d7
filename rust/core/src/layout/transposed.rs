//! Reads a transposed matrix, or a stack of them, in tiles that fit the CPU's cache.
//!
//! A *band* of the result's rows is a short piece of every stored row. Those pieces are fetched many at a time, and each
//! such tile is turned over into the destination.

use std::ops::Range;
use std::sync::Arc;

use super::runs::{Axis, Runs};
use crate::error::Result;
use crate::kernels::scalar::transpose;
use crate::kernels::{Routines, Transposition};
use crate::store::{ByteRows, ReadAt, SourceReader, checked_range};
use crate::support::scratch::SCRATCH_BYTES;

/// The most of a stored row that a band takes.
const BAND_BYTES: usize = 512;

/// A band of this many rows uses whole cache lines of what is stored, even where that is 4-bit codes.
const BEST_ROWS: u64 = 64;
const LEAST_READ_BYTES: u64 = 2 << 20;
const MOST_READ_BYTES: u64 = 8 << 20;

type Turn = fn(&[u8], Transposition, &mut [u8]);

pub(super) struct Transposed {
    source: Arc<dyn ReadAt>,
    runs: Runs,
    rows: Axis,
    columns: Axis,
    turn: Turn,
}

impl Transposed {
    /// `None` unless the last two axes of `runs` are a transposed matrix of single numbers.
    pub(super) fn new(source: &Arc<dyn ReadAt>, runs: &Runs) -> Option<Self> {
        let &[.., rows, columns] = &runs.axes[..] else { return None };
        let turn: Turn = match runs.run_bytes {
            1 => transpose::items::<1>,
            2 => transpose::items::<2>,
            4 => Routines::get().transpose_words,
            8 => transpose::items::<8>,
            _ => return None,
        };
        let is_transposed =
            rows.stored_step == runs.run_bytes && columns.stored_step >= rows.size * runs.run_bytes;
        is_transposed.then(|| Self { source: Arc::clone(source), runs: runs.clone(), rows, columns, turn })
    }

    /// Fills `dst` with `rows` rows of one matrix, or with a part of one row. It starts at `offset` of the result.
    fn read_band(&self, reader: &SourceReader, offset: u64, rows: usize, dst: &mut [u8]) -> Result<()> {
        let item_bytes = self.runs.run_bytes as usize;
        let dst_step = dst.len() / rows;
        let columns = dst_step / item_bytes;
        let length = rows * item_bytes;
        let step = self.columns.stored_step;
        let start = self.runs.locate(offset);
        if item_bytes == 4
            && self.source.read_transposed(ByteRows { start, length, step, count: columns }, dst)?
        {
            return Ok(());
        }
        let tile_columns = SCRATCH_BYTES / length.max(64);
        for first in (0..columns).step_by(tile_columns) {
            let count = tile_columns.min(columns - first);
            let tile = ByteRows { start: start + first as u64 * step, length, step, count };
            reader.borrow_rows(tile, |src, src_step| {
                let shape = Transposition { rows: count, columns: rows, src_step, dst_step };
                (self.turn)(src, shape, &mut dst[first * item_bytes..]);
            })?;
        }
        Ok(())
    }
}

impl ReadAt for Transposed {
    fn size(&self) -> u64 {
        self.runs.result_bytes()
    }

    fn read_at(&self, offset: u64, mut dst: &mut [u8]) -> Result<()> {
        let Range { start: mut offset, end } =
            checked_range("a read", offset, dst.len() as u64, self.size())?;
        let reader = SourceReader::new(&*self.source, self.source.on_disk().as_ref());
        let item_bytes = self.runs.run_bytes;
        let row_bytes = self.rows.result_step;
        while offset < end {
            let left = end - offset;
            let is_in_an_item = !offset.is_multiple_of(item_bytes) || left < item_bytes;
            let (rows, bytes) = if is_in_an_item {
                (0, left.min(item_bytes - offset % item_bytes))
            } else if !offset.is_multiple_of(row_bytes) || left < row_bytes {
                (1, (left - left % item_bytes).min(row_bytes - offset % row_bytes))
            } else {
                let rest_of_matrix = self.rows.size - offset / row_bytes % self.rows.size;
                let rows = (left / row_bytes).min(rest_of_matrix).min(BAND_BYTES as u64 / item_bytes);
                (rows, rows * row_bytes)
            };
            let part = dst.split_off_mut(..bytes as usize).expect("it is no more than is left");
            if is_in_an_item {
                self.source.read_at(self.runs.locate(offset), part)?;
            } else {
                self.read_band(&reader, offset, rows as usize, part)?;
            }
            offset += bytes;
        }
        Ok(())
    }

    fn prefetch(&self, range: Range<u64>) {
        self.runs.prefetch(&*self.source, range);
    }

    fn best_read_bytes(&self) -> usize {
        let band_bytes = self.rows.result_step.saturating_mul(BEST_ROWS);
        LEAST_READ_BYTES.next_multiple_of(band_bytes.min(MOST_READ_BYTES)) as usize
    }
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;

    use super::*;
    use crate::dtype::DType;
    use crate::layout::Elements;

    const ROWS: u64 = 128;
    const ROW_BYTES: u64 = 64 << 10;

    /// Zeros, which record the hints that they get.
    struct Hinted {
        is_cached: bool,
        hints: Mutex<Vec<Range<u64>>>,
    }

    impl ReadAt for Hinted {
        fn size(&self) -> u64 {
            ROWS * ROW_BYTES
        }

        fn read_at(&self, _: u64, dst: &mut [u8]) -> Result<()> {
            dst.fill(0);
            Ok(())
        }

        fn is_quick_with_ranges(&self) -> bool {
            true
        }

        fn read_if_cached(&self, offset: u64, dst: &mut [u8]) -> Result<bool> {
            self.read_at(offset, dst).map(|()| self.is_cached)
        }

        fn prefetch(&self, range: Range<u64>) {
            self.hints.lock().push(range);
        }
    }

    fn hints_of(is_cached: bool, call: impl FnOnce(Elements)) -> Vec<Range<u64>> {
        let source = Arc::new(Hinted { is_cached, hints: Mutex::default() });
        call(Elements::row_major(source.clone(), DType::U8, &[ROWS, ROW_BYTES][..].into()).transpose(0, 1));
        source.hints.lock().clone()
    }

    #[test]
    fn a_few_rows_prefetch_only_their_piece_of_each_stored_row() {
        let hints = hints_of(false, |view| view.open(&Arc::default()).unwrap().prefetch(5 * ROWS..8 * ROWS));
        assert_eq!(hints, Vec::from_iter((0..ROWS).map(|row| row * ROW_BYTES + 5..row * ROW_BYTES + 8)));
    }

    #[test]
    fn a_whole_read_is_prefetched_in_stored_order_unless_it_is_cached() {
        let hints = hints_of(false, |view| view.prefetch_if_permuted());
        assert_eq!(hints, Vec::from_iter((0..ROWS / 2).map(|pair| pair << 17..(pair + 1) << 17)));
        assert_eq!(hints_of(true, |view| view.prefetch_if_permuted()), []);
    }
}
