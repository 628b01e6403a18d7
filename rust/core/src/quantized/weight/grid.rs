//! Which elements of a weight share a scale.

use crate::quantized::settings::WHOLE_AXIS;
use crate::tensor::Tile;

/// A stack of matrices, each cut into blocks that share a scale. The blocks at the far edges may be short.
#[derive(Clone)]
pub(crate) struct Grid {
    /// The axes before the last two.
    stack: Vec<u64>,
    rows: u64,
    pub columns: u64,
    pub block: [u64; 2],
}

impl Grid {
    /// `shape` has at least two axes.
    pub(crate) fn new(shape: &[u64], block: [u64; 2]) -> Self {
        let [ref stack @ .., rows, columns] = *shape else { unreachable!("a weight has two axes") };
        // A block as wide as its axis is reported as such, however that was spelled.
        let fit = |size: u64, axis: u64| if size == WHOLE_AXIS { axis } else { size }.max(1);
        Self { stack: stack.to_vec(), rows, columns, block: [fit(block[0], rows), fit(block[1], columns)] }
    }

    /// One scale serves the whole stack.
    pub(crate) fn one_block(shape: &[u64]) -> Self {
        let (columns, rows) = shape.split_last().expect("a weight has two axes");
        let flat = [rows.iter().product(), *columns];
        Self::new(&flat, flat)
    }

    /// Any number of axes, with a block's size along each. The scales are in row-major order.
    ///
    /// `None` if such blocks are not rectangles, however the axes are grouped into rows and columns.
    pub(crate) fn of_blocks(shape: &[u64], block: &[u64]) -> Option<Self> {
        let is_whole = |axis: usize| block[axis] >= shape[axis];
        let is_single = |axis: usize| block[axis] == 1 || shape[axis] == 1;
        let product = |sizes: &[u64]| sizes.iter().product::<u64>();
        let rank = shape.len();
        if rank >= 2 && (0..rank - 2).all(is_single) {
            return Some(Self::new(shape, [block[rank - 2], block[rank - 1]]));
        }
        // From here on, a block has all of each axis.
        let inner = (0..rank).rfind(|axis| !is_whole(*axis)).map_or(0, |axis| axis + 1);
        let Some(cut) = inner.checked_sub(1) else {
            let flat = [product(&shape[..rank.saturating_sub(1)]), shape.last().copied().unwrap_or(1)];
            return Some(Self::new(&flat, flat));
        };
        let matrix = [product(&shape[..cut]), product(&shape[cut..])];
        let width = block[cut] * product(&shape[inner..]);
        if (0..cut).all(is_single) {
            return Some(Self::new(&matrix, [1, width]));
        }
        (0..cut).all(is_whole).then(|| Self::new(&matrix, [matrix[0], width]))
    }

    pub(crate) fn matrices(&self) -> u64 {
        self.stack.iter().product()
    }

    /// The rows of all the matrices.
    pub(crate) fn all_rows(&self) -> u64 {
        self.matrices() * self.rows
    }

    /// That of a part with one number for each block.
    pub(crate) fn shape_of_blocks(&self) -> Vec<u64> {
        [&self.stack[..], &[self.rows.div_ceil(self.block[0]), self.block_columns()]].concat()
    }

    /// The rows of blocks in all the matrices.
    pub(crate) fn block_rows(&self) -> u64 {
        self.matrices() * self.rows.div_ceil(self.block[0])
    }

    pub(crate) fn block_columns(&self) -> u64 {
        self.columns.div_ceil(self.block[1])
    }

    pub(super) fn block_row_of(&self, row: u64) -> u64 {
        // Divisions show in the time of a narrow tile, so the usual cases spare them.
        match self.block[0] {
            1 => row,
            height if row < self.rows => row / height,
            height => row / self.rows * self.rows.div_ceil(height) + row % self.rows / height,
        }
    }

    /// The blocks that `tile` touches.
    pub(super) fn blocks_of(&self, tile: &Tile) -> Tile {
        Tile {
            rows: self.block_row_of(tile.rows.start)..self.block_row_of(tile.rows.end - 1) + 1,
            columns: tile.columns.start / self.block[1]..tile.columns.end.div_ceil(self.block[1]),
        }
    }
}
