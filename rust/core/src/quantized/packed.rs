//! Reads a rectangle of a part as floats, however its numbers are packed. Codes, zero points and scales all come this way.
//!
//! A *stream* is unsigned fields, lowest bits first, that run on across little-endian words.

use super::weight::Grid;
use crate::dtype::DType;
use crate::error::Result;
use crate::kernels::scalar::plain::E2M1;
use crate::kernels::{NibbleOrder, Nibbles, Routines};
use crate::store::ByteRows;
use crate::tensor::{Tensor, Tile};

const LOW_FIRST: NibbleOrder = [0, 1, 2, 3, 4, 5, 6, 7];
const HIGH_FIRST: NibbleOrder = [1, 0, 3, 2, 5, 4, 7, 6];

pub(super) const UNSIGNED_NIBBLES: Nibbles = Nibbles {
    levels: [0., 1., 2., 3., 4., 5., 6., 7., 8., 9., 10., 11., 12., 13., 14., 15.],
    order: LOW_FIRST,
};

/// So many floats are still in the first-level cache when they are rescaled.
const PIECE_FLOATS: usize = 2048;

const WORD_BYTES: u64 = 4;

const TILE_ROWS: u64 = 128;
const TILE_COLUMNS: u64 = 4;
const TILE_BYTES: u64 = TILE_ROWS * TILE_COLUMNS;

/// Whatever their width, this many fields are whole 32-bit words.
const MAX_ALIGNMENT: usize = 32;

#[derive(Clone)]
pub(super) enum Packing {
    /// Whole bytes, read as this dtype whatever the part's own is.
    Plain(DType),
    /// A stream along each row.
    Stream { bits: u32 },
    /// A stream of the 4-bit float along each row.
    E2M1,
    /// The same, with the high nibble of each byte first.
    E2M1HighFirst,
    /// The part's own dtype, whose blocks may run on from one row of this many columns into the next.
    Blocks { dtype: DType, columns: u64 },
    /// Bytes of this dtype, in tiles of 128 rows and 4 columns. Within a tile, row `r` starts at `r % 32 × 16 + r / 32 × 4`.
    Tiled(DType),
    /// Unsigned nibbles that are shuffled within each 32-bit word.
    Shuffled(NibbleOrder),
    /// Nibbles, the high one first, that choose among the 16 floats of another part.
    Levels(Box<Tensor>),
    /// A stream down each column of 32-bit words.
    DownColumns { bits: u32 },
    /// A stream along each row, from whose fields GPTQ's first format has subtracted one.
    LessOne { bits: u32 },
}

impl Packing {
    /// For a part that is read as its own dtype, in rows of `columns`.
    pub(super) fn of_dtype(dtype: DType, columns: u64) -> Self {
        if dtype.block_elements() == 1 { Self::Plain(dtype) } else { Self::Blocks { dtype, columns } }
    }

    pub(super) fn bits(&self) -> u32 {
        match self {
            Self::Plain(dtype) | Self::Tiled(dtype) | Self::Blocks { dtype, .. } => {
                (8 * dtype.block_bytes() / dtype.block_elements()) as u32
            }
            Self::Stream { bits } | Self::DownColumns { bits } | Self::LessOne { bits } => *bits,
            Self::E2M1 | Self::E2M1HighFirst | Self::Shuffled(_) | Self::Levels(_) => 4,
        }
    }

    /// Unpacking can start at any multiple of this many columns.
    fn alignment(&self) -> u64 {
        match self {
            Self::Plain(_) | Self::DownColumns { .. } => 1,
            Self::LessOne { .. } => MAX_ALIGNMENT as u64,
            _ => 8,
        }
    }
}

/// A part, seen as a matrix of numbers.
pub(super) struct Packed {
    pub tensor: Tensor,
    pub packing: Packing,
    row_bytes: u64,
}

/// Fills its second argument from the start of its first.
type Unpack = Box<dyn Fn(&[u8], &mut [f32])>;

impl Packed {
    /// `rows` is the number of stored rows, among which the bytes of `tensor` divide evenly.
    pub(super) fn new(tensor: Tensor, packing: Packing, rows: u64) -> Self {
        Self { row_bytes: tensor.size_in_bytes() / rows.max(1), tensor, packing }
    }

    /// One number for each block of `grid`. Bytes are taken for the exponents of powers of two.
    pub(super) fn numbers(tensor: Tensor, grid: &Grid) -> Self {
        let dtype = if tensor.dtype() == DType::U8 { DType::F8_E8M0 } else { tensor.dtype() };
        Self::new(tensor, Packing::Plain(dtype), grid.block_rows())
    }

    /// A part with one element of its own dtype for each element of a matrix with `columns`.
    pub(super) fn elements(tensor: Tensor, columns: u64) -> Self {
        let rows = tensor.element_count() / columns.max(1);
        let packing = Packing::of_dtype(tensor.dtype(), columns);
        Self::new(tensor, packing, rows)
    }

    /// The same bytes, read another way.
    pub(super) fn read_as(self, packing: Packing) -> Self {
        Self { packing, ..self }
    }

    /// The bytes that hold `tile`.
    pub(super) fn bytes_of(&self, tile: &Tile) -> ByteRows {
        match self.packing {
            Packing::Blocks { dtype, columns } => return blocks_of(tile, dtype, columns),
            Packing::Tiled(_) => return self.tiles_of(tile),
            _ => {}
        }
        let Tile { rows, columns: bytes } = self.stored_tile(tile);
        ByteRows {
            start: rows.start * self.row_bytes + bytes.start,
            length: (bytes.end - bytes.start) as usize,
            step: self.row_bytes,
            count: (rows.end - rows.start) as usize,
        }
    }

    /// Each row of the result is one row of stored tiles.
    fn tiles_of(&self, tile: &Tile) -> ByteRows {
        let bands = tile.rows.start / TILE_ROWS..tile.rows.end.div_ceil(TILE_ROWS);
        let tiles = tile.columns.start / TILE_COLUMNS..tile.columns.end.div_ceil(TILE_COLUMNS);
        let step = TILE_ROWS * self.row_bytes;
        ByteRows {
            start: bands.start * step + tiles.start * TILE_BYTES,
            length: ((tiles.end - tiles.start) * TILE_BYTES) as usize,
            step,
            count: (bands.end - bands.start) as usize,
        }
    }

    fn read_tiled(&self, dtype: DType, tile: &Tile, dst: &mut [f32]) -> Result<()> {
        let mut bytes = vec![0; dst.len()];
        self.tensor.reader().borrow_rows(self.tiles_of(tile), |src, step| {
            for (row, bytes) in tile.rows.clone().zip(bytes.chunks_mut(tile.width())) {
                let band = (row / TILE_ROWS - tile.rows.start / TILE_ROWS) as usize;
                let in_tile = row % 32 * 16 + row % TILE_ROWS / 32 * TILE_COLUMNS;
                for (column, byte) in tile.columns.clone().zip(bytes) {
                    let number = column / TILE_COLUMNS - tile.columns.start / TILE_COLUMNS;
                    *byte =
                        src[band * step + (number * TILE_BYTES + in_tile + column % TILE_COLUMNS) as usize];
                }
            }
        })?;
        plain(dtype)(&bytes, dst);
        Ok(())
    }

    fn read_blocks(&self, columns: u64, tile: &Tile, dst: &mut [f32]) -> Result<()> {
        let run = if tile.width() as u64 == columns { dst.len() } else { tile.width() };
        let mut runs = tile.rows.clone().zip(dst.chunks_mut(run));
        runs.try_for_each(|(row, dst)| self.tensor.read_floats(row * columns + tile.columns.start, dst))
    }

    /// The stored rows that hold `tile`, with bytes for columns.
    fn stored_tile(&self, tile: &Tile) -> Tile {
        let bits = u64::from(self.packing.bits());
        let (rows, bytes) = if let Packing::DownColumns { .. } = self.packing {
            let words = tile.rows.start * bits / 32..(tile.rows.end * bits).div_ceil(32);
            (words, tile.columns.start * WORD_BYTES..tile.columns.end * WORD_BYTES)
        } else {
            let alignment = self.packing.alignment();
            let start = tile.columns.start / alignment * alignment;
            let end = tile.columns.end.next_multiple_of(alignment);
            (tile.rows.clone(), start * bits / 8..self.row_bytes.min(end * bits / 8))
        };
        Tile { rows, columns: bytes }
    }

    /// Visits the parts that `tile` is read from, as a [`Derivation`](crate::tensor::Derivation) does.
    pub(super) fn for_each_input(&self, tile: &Tile, visit: &mut dyn FnMut(&Tensor, Option<ByteRows>)) {
        visit(&self.tensor, Some(self.bytes_of(tile)));
        if let Packing::Levels(levels) = &self.packing {
            visit(levels, None);
        }
    }

    pub(super) fn read_vec(&self, tile: &Tile) -> Result<Vec<f32>> {
        let mut numbers = vec![0.0; tile.height() * tile.width()];
        self.read(tile, &mut numbers, |_, _| {})?;
        Ok(numbers)
    }

    /// Fills `dst` with the rows of `tile`, one after another. `finish` gets each piece of it as soon as that is unpacked.
    pub(super) fn read(
        &self,
        tile: &Tile,
        dst: &mut [f32],
        finish: impl Fn(&Tile, &mut [f32]),
    ) -> Result<()> {
        match self.packing {
            Packing::Blocks { columns, .. } => self.read_blocks(columns, tile, dst)?,
            Packing::Tiled(dtype) => {
                self.read_tiled(dtype, tile, dst).map_err(|error| self.tensor.named(error))?
            }
            _ => return self.read_in_pieces(tile, dst, finish),
        }
        finish(tile, dst);
        Ok(())
    }

    fn read_in_pieces(&self, tile: &Tile, dst: &mut [f32], finish: impl Fn(&Tile, &mut [f32])) -> Result<()> {
        let unpack = self.unpacker()?;
        let whole = self.stored_tile(tile);
        let outcome = self.tensor.reader().borrow_rows(self.bytes_of(tile), |src, step| {
            let mut rest = &mut *dst;
            for piece in tile.pieces(PIECE_FLOATS) {
                let dst = piece.split_off(&mut rest);
                let stored = self.stored_tile(&piece);
                let src = &src[(stored.rows.start - whole.rows.start) as usize * step..];
                let src = &src[(stored.columns.start - whole.columns.start) as usize..];
                match &unpack {
                    Some(unpack) => self.unpack_rows(unpack, src, step, stored.width(), &piece, dst),
                    None => unpack_down_columns(src, step, self.packing.bits(), &piece, dst),
                }
                finish(&piece, dst);
            }
        });
        outcome.map_err(|error| self.tensor.named(error))
    }

    /// `src` holds a row of `length` bytes at every `step`.
    fn unpack_rows(
        &self,
        unpack: &Unpack,
        src: &[u8],
        step: usize,
        length: usize,
        tile: &Tile,
        dst: &mut [f32],
    ) {
        let alignment = self.packing.alignment() as usize;
        let bits = self.packing.bits() as usize;
        let width = tile.width();
        let skipped = (tile.columns.start % alignment as u64) as usize;
        if skipped == 0 && width.is_multiple_of(alignment) && width * bits == 8 * step {
            return unpack(&src[..step * tile.height()], dst);
        }
        for (row, mut dst) in dst.chunks_mut(width).enumerate() {
            let mut src = &src[row * step..][..length];
            if skipped > 0 {
                let mut head = [0.0; MAX_ALIGNMENT];
                let head = &mut head[..alignment.min(skipped + width)];
                let (head_bytes, rest) = src.split_at(length.min(alignment * bits / 8));
                unpack(head_bytes, head);
                let wanted = &head[skipped..];
                dst.split_off_mut(..wanted.len()).expect("it is within the width").copy_from_slice(wanted);
                src = rest;
            }
            unpack(src, dst);
        }
    }

    /// What its fields mean, if they are nibbles along its rows.
    pub(super) fn nibbles(&self) -> Result<Option<Nibbles>> {
        Ok(Some(match self.packing {
            Packing::Stream { bits: 4 } => UNSIGNED_NIBBLES,
            Packing::E2M1 => Nibbles { levels: E2M1, order: LOW_FIRST },
            Packing::E2M1HighFirst => Nibbles { levels: E2M1, order: HIGH_FIRST },
            Packing::Shuffled(order) => Nibbles { order, ..UNSIGNED_NIBBLES },
            Packing::Levels(ref part) => {
                let mut levels = [0.0; 16];
                part.read_floats(0, &mut levels)?;
                Nibbles { levels, order: HIGH_FIRST }
            }
            _ => return Ok(None),
        }))
    }

    /// `None` if it is not packed along its rows.
    fn unpacker(&self) -> Result<Option<Unpack>> {
        Ok(match self.packing {
            Packing::Plain(dtype) => Some(plain(dtype)),
            Packing::Stream { bits } => Some(stream(bits)),
            Packing::LessOne { bits } => Some(less_one(bits)),
            _ => self.nibbles()?.map(nibbles),
        })
    }
}

/// The rows and columns of whole tiles that hold one scale for each block of `grid`.
pub(super) fn tiled_shape(grid: &Grid) -> [u64; 2] {
    [grid.block_rows().next_multiple_of(TILE_ROWS), grid.block_columns().next_multiple_of(TILE_COLUMNS)]
}

fn blocks_of(tile: &Tile, dtype: DType, columns: u64) -> ByteRows {
    let first = (tile.rows.start * columns + tile.columns.start) / dtype.block_elements();
    let end = ((tile.rows.end - 1) * columns + tile.columns.end).div_ceil(dtype.block_elements());
    ByteRows::one(first * dtype.block_bytes()..end * dtype.block_bytes())
}

fn plain(dtype: DType) -> Unpack {
    let decode = dtype.float_decoder().expect("a scheme takes only real dtypes");
    Box::new(move |src, dst| decode(&src[..dst.len() * dtype.block_bytes() as usize], dst))
}

/// `src` starts with the row of words that holds the tile's first row.
fn unpack_down_columns(src: &[u8], step: usize, bits: u32, tile: &Tile, dst: &mut [f32]) {
    let word_fields = Routines::get().word_fields;
    let mut bit = (tile.rows.start * u64::from(bits) % 32) as usize;
    for row in dst.chunks_mut(tile.width()) {
        let words = &src[bit / 32 * step..];
        word_fields([words, words.get(step..).unwrap_or_default()], bit as u32 % 32, bits, row);
        bit += bits as usize;
    }
}

fn nibbles(nibbles: Nibbles) -> Unpack {
    Box::new(move |src, dst| (Routines::get().nibbles)(src, &nibbles, dst))
}

fn stream(bits: u32) -> Unpack {
    match bits {
        8 => plain(DType::U8),
        4 => nibbles(UNSIGNED_NIBBLES),
        _ => Box::new(move |src, dst| (Routines::get().stream)(src, bits, dst)),
    }
}

/// GPTQModel subtracts from whole words, so a field of 0 has borrowed from its neighbour. It treats 3-bit fields, which
/// straddle words, one by one.
fn less_one(bits: u32) -> Unpack {
    let stream = stream(bits);
    if bits == 3 {
        return Box::new(move |src, dst| {
            stream(src, dst);
            dst.iter_mut().for_each(|field| *field = if *field == 7.0 { 0.0 } else { *field + 1.0 });
        });
    }
    let one_in_each_field = u32::MAX / ((1 << bits) - 1);
    Box::new(move |src, dst| {
        let words = src.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word));
        let restored: Vec<_> = words.map(|word| word.wrapping_add(one_in_each_field).to_le_bytes()).collect();
        stream(restored.as_flattened(), dst);
    })
}
