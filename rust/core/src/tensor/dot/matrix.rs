//! The weights of a multiplication, a tile at a time.

use crate::dtype::DType;
use crate::error::Result;
use crate::kernels::{Precision, Routines, Rows, Transposition};
use crate::layout::StoredMatrix;
use crate::store::{ByteRows, DiskRange, SourceReader};
use crate::support::scratch::with_scratch;
use crate::tensor::{CodeSpans, Derivation, Kind, Shortcut, Tensor, Tile};

/// How a kernel takes the weights.
pub(super) enum Form<'a> {
    /// In their own dtype, which only a view that is not transposed can give.
    Stored,
    Floats,
    CodeSpans(CodeSpans<'a>),
}

pub(super) struct Matrix<'a> {
    pub tensor: &'a Tensor,
    stored: StoredMatrix,
    on_disk: Option<DiskRange>,
    /// What `stored` is the values of, if anything.
    derivation: Option<&'a dyn Derivation>,
    pub dtype: DType,
    pub precision: Precision,
    /// Whether the view's rows are stored columns.
    pub is_transposed: bool,
    /// Of the view.
    pub columns: u64,
}

impl<'a> Matrix<'a> {
    /// `tensor` is a matrix that is not empty, and whose rows are whole blocks.
    pub(super) fn of(tensor: &'a Tensor) -> Result<Self> {
        let columns = tensor.shape()[1];
        let as_read = || StoredMatrix {
            bytes: tensor.bytes.clone(),
            first: 0,
            row_step: columns,
            is_transposed: false,
        };
        let (stored, derivation) = match (&tensor.kind, &tensor.on_disk) {
            (_, Some(_)) => (as_read(), None),
            (kind, None) => match (tensor.elements.as_stored_matrix()?, kind) {
                (Some(stored), Kind::Derived(derived)) => (stored, Some(&*derived.derivation)),
                (Some(stored), _) => (stored, None),
                (None, _) => (as_read(), None),
            },
        };
        Ok(Self {
            tensor,
            on_disk: tensor.on_disk.clone().or_else(|| stored.bytes.on_disk()),
            derivation,
            dtype: tensor.dtype,
            precision: tensor.first_stored().shard().shared.settings.precision,
            is_transposed: stored.is_transposed,
            columns,
            stored,
        })
    }

    pub(super) fn is_sequential(&self) -> bool {
        self.stored.bytes.is_sequential()
    }

    pub(super) fn is_derived(&self) -> bool {
        self.derivation.is_some()
    }

    pub(super) fn reader(&self) -> SourceReader<'_> {
        SourceReader::new(&*self.stored.bytes, self.on_disk.as_ref())
    }

    /// That of its derivation, if the view is a rectangle of that.
    pub(super) fn shortcut(&self) -> Result<Option<Shortcut<'a>>> {
        let Some(derivation) = self.derivation else { return Ok(None) };
        let [_, columns] = derivation.shape();
        if self.stored.row_step != columns {
            return Ok(None);
        }
        let view = self.in_derivation(&Tile { rows: 0..self.tensor.shape()[0], columns: 0..self.columns });
        if view.columns.end > columns {
            return Ok(None);
        }
        derivation.shortcut(&view, self.is_transposed)
    }

    /// Where a tile of the view lies in the derivation that has a [`shortcut`](Self::shortcut).
    pub(super) fn in_derivation(&self, tile: &Tile) -> Tile {
        let stored = self.as_stored(tile);
        let first = self.first_element_of(&stored);
        let row = first / self.stored.row_step;
        let column = first % self.stored.row_step;
        Tile { rows: row..row + stored.height() as u64, columns: column..column + stored.width() as u64 }
    }

    /// The bytes that so many columns of a row take in `form`.
    pub(super) fn row_bytes(&self, form: &Form, columns: u64) -> u64 {
        match form {
            Form::Stored => self.bytes_in(columns),
            Form::Floats => columns * size_of::<f32>() as u64,
            Form::CodeSpans(spans) => spans.row_bytes(columns as usize) as u64,
        }
    }

    /// Lends `visit` a tile of the view. Unless it is stored in `form`, it must fit the scratch.
    ///
    /// If the result is false, the bytes may have been wrong: the caller must undo what `visit` did, and ask again.
    pub(super) fn try_borrow_rows(
        &self,
        reader: &SourceReader,
        tile: &Tile,
        form: &Form,
        visit: impl FnOnce(Rows),
    ) -> Result<bool> {
        match form {
            Form::Stored => self.try_lend_as_stored(reader, tile, false, visit),
            Form::Floats if !self.is_transposed => self.try_lend_as_stored(reader, tile, true, visit),
            Form::Floats => self.try_lend_as_stored(reader, &self.as_stored(tile), true, |stored| {
                with_transposed(stored, visit);
            }),
            Form::CodeSpans(spans) => with_scratch(|scratch| {
                let length = spans.row_bytes(tile.width());
                let bytes = &mut scratch[..tile.height() * length];
                (spans.read)(&self.in_derivation(tile), bytes)?;
                visit(Rows { bytes, length, step: length, count: tile.height(), columns: tile.width() });
                Ok(true)
            }),
        }
    }

    /// Lends `visit` a tile of the stored rows and columns: its bytes, or if `decodes` its floats. The result is as that of
    /// [`try_borrow_rows`](Self::try_borrow_rows).
    pub(super) fn try_lend_as_stored(
        &self,
        reader: &SourceReader,
        tile: &Tile,
        decodes: bool,
        visit: impl FnOnce(Rows),
    ) -> Result<bool> {
        let count = tile.height();
        let columns = tile.width();
        let length = self.bytes_in(columns as u64) as usize;
        let start = self.bytes_in(self.first_element_of(tile));
        let stored = ByteRows { start, length, step: self.bytes_in(self.stored.row_step), count };
        if !decodes || self.dtype == DType::F32 {
            return reader
                .try_borrow_rows(stored, |bytes, step| visit(Rows { bytes, length, step, count, columns }));
        }
        let decode = self.tensor.float_decoder()?;
        with_scratch(|scratch| {
            let floats = &mut bytemuck::cast_slice_mut(scratch)[..count * columns];
            let is_true = reader.try_borrow_rows(stored, |bytes, step| {
                for (row, floats) in floats.chunks_mut(columns).enumerate() {
                    decode(&bytes[row * step..][..length], floats);
                }
            })?;
            visit(Rows::of_floats(floats, columns));
            Ok(is_true)
        })
    }

    /// `elements` are whole blocks.
    fn bytes_in(&self, elements: u64) -> u64 {
        elements / self.dtype.block_elements() * self.dtype.block_bytes()
    }

    fn as_stored(&self, tile: &Tile) -> Tile {
        let Tile { rows, columns } = tile.clone();
        if self.is_transposed { Tile { rows: columns, columns: rows } } else { Tile { rows, columns } }
    }

    fn first_element_of(&self, stored: &Tile) -> u64 {
        self.stored.first + stored.rows.start * self.stored.row_step + stored.columns.start
    }
}

/// Lends `visit` the columns of some floats, as rows.
fn with_transposed(floats: Rows, visit: impl FnOnce(Rows)) {
    let length = floats.count * size_of::<f32>();
    // Rows that are a power of two apart would compete for a few sets of the cache.
    let step = length + 64;
    let shape =
        Transposition { rows: floats.count, columns: floats.columns, src_step: floats.step, dst_step: step };
    with_scratch(|bytes| {
        (Routines::get().transpose_words)(floats.bytes, shape, bytes);
        visit(Rows { bytes, length, step, count: floats.columns, columns: floats.count });
    });
}
