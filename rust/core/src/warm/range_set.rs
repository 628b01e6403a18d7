//! A set of a file's bytes.

use std::ops::Range;

use super::extents::join;

/// Sorted, with gaps between them.
#[derive(Default)]
pub(super) struct RangeSet(Vec<Range<u64>>);

impl RangeSet {
    pub(super) fn of(mut ranges: Vec<Range<u64>>) -> Self {
        ranges.retain(|range| !range.is_empty());
        ranges.sort_by_key(|range| range.start);
        join(&mut ranges);
        Self(ranges)
    }

    pub(super) fn extend(&mut self, ranges: &[Range<u64>]) {
        *self = Self::of([&self.0, ranges].concat());
    }

    pub(super) fn remove(&mut self, range: Range<u64>) {
        let hole = Self::of(vec![range]);
        self.0 = self.0.iter().flat_map(|kept| hole.gaps_in(kept.clone())).collect();
    }

    pub(super) fn overlaps(&self, range: Range<u64>) -> bool {
        self.within(range).next().is_some()
    }

    /// The parts of `range` that it lacks.
    pub(super) fn gaps_in(&self, range: Range<u64>) -> Vec<Range<u64>> {
        let mut gaps = Vec::new();
        let mut start = range.start;
        for held in self.within(range.clone()) {
            gaps.push(start..held.start);
            start = held.end;
        }
        gaps.push(start..range.end);
        gaps.retain(|gap| !gap.is_empty());
        gaps
    }

    fn within(&self, range: Range<u64>) -> impl Iterator<Item = &Range<u64>> {
        let first = self.0.partition_point(|held| held.end <= range.start);
        self.0[first..].iter().take_while(move |held| held.start < range.end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_flag_for_each_byte() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut set = RangeSet::default();
        let mut flags = [false; 64];
        for _ in 0..1000 {
            let start = random.u64(0..64);
            let range = start..random.u64(start + 1..=64);
            let lacking: Vec<_> = range.clone().filter(|byte| !flags[*byte as usize]).collect();
            assert_eq!(set.gaps_in(range.clone()).into_iter().flatten().collect::<Vec<_>>(), lacking);
            assert_eq!(set.overlaps(range.clone()), lacking.len() < range.clone().count());
            let inserts = random.bool();
            flags[range.start as usize..range.end as usize].fill(inserts);
            if inserts { set.extend(&[range]) } else { set.remove(range) }
        }
    }
}
