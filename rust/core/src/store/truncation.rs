//! Notices a file that is cut in the middle of a page.
//!
//! The kernel then zeroes the rest of that page. A mapping shows those zeros with no signal, and so can a positional
//! read that was already under way. They run to the end of the page, so they can only be among bytes that have a zero
//! at the end of a page, or at their own end. That is rare in weights, and only then is the file asked for its size.

/// Every page size is a multiple of this.
const PAGE_BYTES: u64 = 4096;

/// Whether `bytes`, which were read at `offset`, may include the zeros of a cut.
#[inline]
pub(super) fn may_have_zeroed(offset: u64, bytes: &[u8]) -> bool {
    let mut page_end = (PAGE_BYTES - 1 - offset % PAGE_BYTES) as usize;
    while let Some(byte) = bytes.get(page_end) {
        if *byte == 0 {
            return true;
        }
        page_end += PAGE_BYTES as usize;
    }
    bytes.last() == Some(&0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_cut_that_a_read_overlaps_is_suspected() {
        let read = 3000..13_000_usize;
        assert!(!may_have_zeroed(read.start as u64, &[7; 10_000]));
        for cut in 0..read.end {
            let zeroed = cut..(cut + 1).next_multiple_of(PAGE_BYTES as usize);
            let mut file = [7; 16_384];
            file[zeroed].fill(0);
            assert!(may_have_zeroed(read.start as u64, &file[read.clone()]), "a cut at {cut}");
        }
    }
}
