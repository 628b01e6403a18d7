//! Which bytes of which files a tensor or a view is read from.

use std::ops::Range;
use std::sync::Arc;

use super::{Derived, Kind, Tensor};
use crate::catalog::{Blob, Encoding, Layout};
use crate::error::Error;
use crate::layout::Runs;
use crate::store::{ByteRows, DiskFile, DiskRange, ReadAt, RemoteFile};

/// A file that stored bytes lie in.
pub(crate) enum Holder<'a> {
    Disk(&'a Arc<DiskFile>),
    Server(&'a Arc<RemoteFile>),
}

impl Tensor {
    /// Visits those of its [stored ranges](Self::for_each_stored_range) that lie in local files.
    pub(crate) fn for_each_extent(
        &self,
        max_gap: u64,
        min_run: u64,
        visit: &mut dyn FnMut(&Arc<DiskFile>, Range<u64>),
    ) {
        self.for_each_stored_range(max_gap, min_run, &mut |holder, range| {
            if let Holder::Disk(file) = holder {
                visit(file, range);
            }
        });
    }

    /// Visits ranges that cover its stored bytes. A view of an encoded tensor has those of the whole.
    ///
    /// The runs of strided data are joined across gaps of up to `max_gap` bytes, and are left out if they are still
    /// shorter than `min_run`. One of the two must be large, or there may be a range for each element.
    pub(crate) fn for_each_stored_range(
        &self,
        max_gap: u64,
        min_run: u64,
        visit: &mut dyn FnMut(Holder, Range<u64>),
    ) {
        let stored = match &self.kind {
            Kind::Stored(stored) => stored,
            Kind::Derived(derived) => return self.for_each_extent_of_parts(derived, max_gap, min_run, visit),
            Kind::Concat(concat) => {
                return concat
                    .parts()
                    .iter()
                    .for_each(|part| part.for_each_stored_range(max_gap, min_run, visit));
            }
            Kind::Reshaped(_) if self.element_count() == 0 => return,
            Kind::Reshaped(input) => {
                let rows = input.rows_between(self.elements.corners());
                return rows.as_ref().unwrap_or(input).for_each_stored_range(max_gap, min_run, visit);
            }
        };
        let mut visit = |blob: &Blob, range: Range<u64>| {
            let range = blob.offset + range.start..blob.offset + range.end.min(blob.length);
            if range.is_empty() {
                return;
            }
            let origin = &stored.shard().origins[blob.file as usize];
            if let Some(whole) = origin.on_disk() {
                let DiskRange { file, range } = whole.slice(range);
                visit(Holder::Disk(&file), range);
            } else if let Some(file) = origin.source.clone().and_then(ReadAt::remote) {
                visit(Holder::Server(&file), range);
            }
        };
        let (blob, runs) = match (&stored.entry().layout, self.elements.runs()) {
            (Layout::Dense(_), _) if self.element_count() == 0 => return,
            (Layout::Dense(dense), Some(runs)) if dense.blob.encoding == Encoding::Raw => (&dense.blob, runs),
            _ => return stored.entry().for_each_blob(&mut |blob| visit(blob, 0..blob.length)),
        };
        for_each_long_extent(&runs, max_gap, min_run, |range| visit(blob, range));
    }

    /// The rows that hold the elements from `first` to `last`, if they can be cut out and are not all.
    fn rows_between(&self, [first, last]: [u64; 2]) -> Option<Self> {
        let row_elements: u64 = self.shape().get(1..)?.iter().product();
        let count = last / row_elements - first / row_elements + 1;
        let rows = self.narrow(0, first / row_elements, count).ok().filter(|_| count < self.shape()[0])?;
        // A concatenation that cannot cut its parts gives a view of its own bytes, which would lead back here.
        (matches!(self.kind, Kind::Reshaped(_)) || !matches!(rows.kind, Kind::Reshaped(_))).then_some(rows)
    }

    fn for_each_extent_of_parts(
        &self,
        derived: &Derived,
        max_gap: u64,
        min_run: u64,
        visit: &mut dyn FnMut(Holder, Range<u64>),
    ) {
        if self.is_whole() {
            return derived.parts.iter().for_each(|part| part.for_each_stored_range(max_gap, min_run, visit));
        }
        if self.element_count() == 0 {
            return;
        }
        derived.for_each_input(&self.elements, &mut |part, rows| {
            let Some((disk, rows)) = part.on_disk.as_ref().zip(rows.map(ByteRows::joined)) else {
                return part.for_each_stored_range(max_gap, min_run, visit);
            };
            let steps = (rows.count > 1).then_some((rows.count as u64, rows.step));
            let runs = Runs::new(disk.range.start + rows.start, rows.length as u64, steps);
            for_each_long_extent(&runs, max_gap, min_run, |range| visit(Holder::Disk(&disk.file), range));
        });
    }
}

fn for_each_long_extent(runs: &Runs, max_gap: u64, min_run: u64, mut visit: impl FnMut(Range<u64>)) {
    if let Some(range) = runs.as_range() {
        return visit(range);
    }
    // The runs are all of one length, so the first that is too short ends the walk.
    let _ = runs.for_each_extent(max_gap, &mut |range| {
        if range.end - range.start < min_run {
            return Err(Error::unsupported("the runs are too short"));
        }
        visit(range);
        Ok(())
    });
}
