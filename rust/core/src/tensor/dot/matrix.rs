//! A view of a matrix in the order in which it is stored. Its rows and columns here are the stored ones.

use crate::dtype::DType;
use crate::error::Result;
use crate::kernels::Rows;
use crate::layout::StoredMatrix;
use crate::store::{ByteRows, DiskRange, Lender};
use crate::support::scratch::{SCRATCH_BYTES, with_scratch};
use crate::tensor::{Derivation, Kind, Tensor, Tile};

/// The most floats that are decoded at a time.
pub(super) const TILE_FLOATS: u64 = (SCRATCH_BYTES / size_of::<f32>()) as u64;

pub(super) struct Matrix<'a> {
    tensor: &'a Tensor,
    stored: StoredMatrix,
    on_disk: Option<DiskRange>,
    /// What `stored` is the values of, if anything.
    derivation: Option<&'a dyn Derivation>,
    pub dtype: DType,
    pub is_transposed: bool,
    pub rows: u64,
    pub columns: u64,
}

impl<'a> Matrix<'a> {
    /// `tensor` is a matrix that is not empty, and whose rows are whole blocks.
    pub(super) fn of(tensor: &'a Tensor) -> Result<Self> {
        let [mut rows, mut columns] = [0, 1].map(|axis| tensor.shape()[axis]);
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
        let is_transposed = stored.is_transposed;
        if is_transposed {
            std::mem::swap(&mut rows, &mut columns);
        }
        let on_disk = tensor.on_disk.clone().or_else(|| stored.bytes.on_disk());
        Ok(Self { tensor, stored, on_disk, derivation, dtype: tensor.dtype, is_transposed, rows, columns })
    }

    pub(super) fn is_sequential(&self) -> bool {
        self.stored.bytes.is_sequential()
    }

    pub(super) fn is_derived(&self) -> bool {
        self.derivation.is_some()
    }

    pub(super) fn lender(&self) -> Lender<'_> {
        Lender::new(&*self.stored.bytes, self.on_disk.as_ref())
    }

    /// `elements` are whole blocks.
    pub(super) fn bytes_in(&self, elements: u64) -> u64 {
        elements / self.dtype.block_elements() * self.dtype.block_bytes()
    }

    /// Lends `visit` the stored bytes of `tile`, or if `decodes` its floats. If the result is false, they may have been
    /// wrong: the caller must undo what `visit` did, and ask again.
    pub(super) fn try_lend(
        &self,
        lender: &Lender,
        tile: &Tile,
        decodes: bool,
        visit: impl FnOnce(Rows),
    ) -> Result<bool> {
        let count = tile.height();
        let length = self.bytes_in(tile.width() as u64) as usize;
        let start = self.bytes_in(self.first_element_of(tile));
        let stored = ByteRows { start, length, step: self.bytes_in(self.stored.row_step), count };
        if !decodes || self.dtype == DType::F32 {
            return lender.try_lend(stored, |bytes, step| visit(Rows { bytes, length, step, count }));
        }
        let decode = self.tensor.float_decoder()?;
        with_scratch(|scratch| {
            let floats = &mut bytemuck::cast_slice_mut(scratch)[..count * tile.width()];
            let is_true = lender.try_lend(stored, |bytes, step| {
                for (row, floats) in floats.chunks_mut(tile.width()).enumerate() {
                    decode(&bytes[row * step..][..length], floats);
                }
            })?;
            let length = tile.width() * size_of::<f32>();
            visit(Rows { bytes: bytemuck::cast_slice(floats), length, step: length, count });
            Ok(is_true)
        })
    }

    /// [`Derivation::dot`], if it is derived and its rows are those of the derivation.
    pub(super) fn derived_dot(&self, tile: &Tile, x: &[f32], sums: &mut [f64]) -> Option<Result<()>> {
        let derivation = self.derivation?;
        let [_, columns] = derivation.shape();
        let first = self.first_element_of(tile);
        let rows = first / columns..first / columns + tile.height() as u64;
        let tile = Tile { rows, columns: first % columns..first % columns + tile.width() as u64 };
        if self.stored.row_step == columns { derivation.dot(&tile, x, sums) } else { None }
    }

    fn first_element_of(&self, tile: &Tile) -> u64 {
        self.stored.first + tile.rows.start * self.stored.row_step + tile.columns.start
    }
}
