//! Finds the parts of one weight, and checks their dtypes and shapes.

use super::packed::{Packed, Packing, tiled_shape};
use super::scales::GlobalScale;
use super::settings::Settings;
use super::weight::Grid;
use super::{InModel, neighbours};
use crate::catalog::{self, Metadata};
use crate::dtype::DType;
use crate::error::{Error, ErrorKind, Result};
use crate::limits;
use crate::support::text::excerpt;
use crate::tensor::Tensor;

// The roles that several schemes have. They are public names.
pub(super) const CODES: &str = "codes";
pub(super) const SCALES: &str = "scales";
pub(super) const ZERO_POINTS: &str = "zero_points";
pub(super) const GROUP_INDICES: &str = "group_indices";
pub(super) const GLOBAL_SCALE: &str = "global_scale";

pub(super) const FLOATS: &[DType] = &[DType::F32, DType::F16, DType::BF16];

pub(super) const FLOAT8S: &[DType] =
    &[DType::F8_E4M3, DType::F8_E5M2, DType::F8_E4M3FNUZ, DType::F8_E5M2FNUZ];

/// Powers of two, as their exponent bytes.
pub(super) const EXPONENTS: &[DType] = &[DType::U8, DType::F8_E8M0];

const JSON_BYTES: u64 = 64 << 10;

pub(super) struct Parts<'a> {
    /// Of the logical tensor.
    pub name: &'a str,
    /// The stored tensor that may be its codes.
    pub codes: InModel<'a>,
    /// Each with its role and its stored name. The codes come first.
    taken: Vec<(&'static str, String, Tensor)>,
}

impl<'a> Parts<'a> {
    pub(super) fn new(name: &'a str, codes: InModel<'a>) -> Self {
        Self { name, codes, taken: Vec::new() }
    }

    /// `X`, if the logical tensor is `X.weight`.
    pub(super) fn module(&self) -> Option<&'a str> {
        self.name.strip_suffix(".weight")
    }

    /// The logical tensor's name, followed by `suffix`.
    pub(super) fn with_suffix(&self, suffix: &str) -> String {
        [self.name, suffix].concat()
    }

    /// This reads no header. A part that the index omits still counts if it lies beside another part.
    pub(super) fn has(&self, name: &str) -> bool {
        let mut shards = self.taken.iter().skip(1).filter_map(|(_, _, part)| Some(part.stored()?.shard()));
        self.codes.has(name) || shards.any(|shard| shard.position_of(name).is_some())
    }

    /// A stored tensor, without making it a part.
    pub(super) fn peek(&self, name: &str) -> Result<Option<Tensor>> {
        if self.has(name) { self.codes.model.tensor(name) } else { Ok(None) }
    }

    /// The dtype of the stored tensor that has the logical one's name.
    pub(super) fn own_dtype(&self) -> Option<DType> {
        (self.codes.entry.name == self.name).then_some(self.codes.entry.dtype)
    }

    /// Takes a part of any shape.
    pub(super) fn take(&mut self, role: &'static str, name: &str, dtypes: &[DType]) -> Result<Tensor> {
        let Some(part) = self.codes.model.tensor(name)? else {
            return Err(Error::malformed(format!(
                "its part '{role}' is missing: no tensor is named '{}'",
                excerpt(name)
            )));
        };
        if !dtypes.contains(&part.dtype()) {
            let expected: Vec<_> = dtypes.iter().map(|dtype| dtype.name()).collect();
            return Err(wrong(&part, format!("the dtype {}", part.dtype()), expected.join(" or ")));
        }
        let size: u64 = part.shape().iter().map(|size| size.max(&1)).product();
        if size > limits::PART_ELEMENTS {
            return Err(Error::limit(
                format!("the size of '{}'", excerpt(name)),
                size,
                limits::PART_ELEMENTS,
            ));
        }
        self.taken.push((role, name.to_owned(), part.clone()));
        Ok(part)
    }

    /// Takes a part that has one of `shapes`.
    pub(super) fn take_shaped(
        &mut self,
        role: &'static str,
        name: &str,
        dtypes: &[DType],
        shapes: &[&[u64]],
    ) -> Result<Tensor> {
        let part = self.take(role, name, dtypes)?;
        check_shape(&part, shapes)?;
        Ok(part)
    }

    /// Takes codes that are a matrix, or a stack of them.
    pub(super) fn take_codes(&mut self, name: &str, dtypes: &[DType]) -> Result<Tensor> {
        let codes = self.take(CODES, name, dtypes)?;
        if codes.shape().len() < 2 {
            return Err(wrong_shape(&codes, "at least two axes"));
        }
        Ok(codes)
    }

    /// Takes codes that are one matrix, and returns them with its rows and columns.
    pub(super) fn take_matrix(&mut self, name: &str, dtypes: &[DType]) -> Result<(Tensor, [u64; 2])> {
        let codes = self.take(CODES, name, dtypes)?;
        let shape = codes.shape().try_into().map_err(|_| wrong_shape(&codes, "two axes"))?;
        Ok((codes, shape))
    }

    /// Takes a part with one number for each block of `grid`.
    pub(super) fn take_blocks(
        &mut self,
        role: &'static str,
        name: &str,
        dtypes: &[DType],
        grid: &Grid,
    ) -> Result<Packed> {
        let part = self.take_shaped(role, name, dtypes, &[&grid.shape_of_blocks()])?;
        Ok(Packed::numbers(part, grid))
    }

    /// Takes scales that broadcast over codes of `shape`, as NumPy's would, and returns them with their blocks.
    ///
    /// Scales with fewer axes go with the first ones: there is one for each expert, or for each row.
    pub(super) fn take_broadcast_scales(
        &mut self,
        name: &str,
        dtypes: &[DType],
        shape: &[u64],
    ) -> Result<(Packed, Grid)> {
        let part = self.take(SCALES, name, dtypes)?;
        let counts = part.shape().iter().chain(std::iter::repeat(&1));
        let block = shape.iter().zip(counts).map(|(size, count)| match *count {
            1 => Some(*size),
            count => (count == *size).then_some(1),
        });
        let block: Option<Vec<_>> = block.collect();
        match block
            .filter(|_| part.shape().len() <= shape.len())
            .and_then(|block| Grid::of_blocks(shape, &block))
        {
            Some(grid) => Ok((Packed::numbers(part, &grid), grid)),
            None => Err(wrong_shape(&part, format!("one scale, or one for each matrix or row of {shape:?}"))),
        }
    }

    /// Takes one byte for each block of `grid`, in the tiles that NVIDIA's tensor cores read, as `dtype`.
    pub(super) fn take_tiled_scales(&mut self, name: &str, dtype: DType, grid: &Grid) -> Result<Packed> {
        let part = self.take(SCALES, name, &[dtype, DType::U8])?;
        let [rows, columns] = tiled_shape(grid);
        if part.element_count() != rows * columns {
            return Err(wrong_shape(&part, format!("{rows} × {columns} scales, in tiles")));
        }
        Ok(Packed::new(part, Packing::Tiled(dtype), rows))
    }

    /// Takes a part that is one float, or one for each matrix of `grid`.
    pub(super) fn take_global_scale(&mut self, name: &str, grid: &Grid) -> Result<GlobalScale> {
        let per_matrix = [grid.matrices()];
        let part =
            self.take_shaped(GLOBAL_SCALE, name, FLOATS, &[&[], &[1], &per_matrix, &[per_matrix[0], 1, 1]])?;
        Ok(GlobalScale { block_rows: (grid.block_rows() / part.element_count().max(1)).max(1), part })
    }

    /// The JSON object that a small part holds.
    pub(super) fn take_json(&mut self, role: &'static str, name: &str) -> Result<Metadata> {
        let part = self.take(role, name, &[DType::U8])?;
        let size = part.size_in_bytes();
        if size > JSON_BYTES {
            return Err(wrong(&part, format!("{size} bytes"), "a short JSON object".into()));
        }
        let mut json = vec![0; size as usize];
        part.read_bytes(0, &mut json)?;
        catalog::parse_object(&format!("its part '{}'", excerpt(name)), &json)
    }

    /// Settings that lie in the file of the codes.
    pub(super) fn settings<'b>(&self, pairs: &'b Metadata) -> Settings<'b> {
        Settings::new(self.codes.shard.origins[0].path.clone(), pairs)
    }

    /// Takes the part that gives the group of each of `count` indices, if there is one or the config says that there is.
    pub(super) fn take_group_indices(
        &mut self,
        name: &str,
        count: u64,
        is_required: bool,
    ) -> Result<Option<Tensor>> {
        let dtypes = &[DType::I32, DType::I64];
        (is_required || self.has(name))
            .then(|| self.take_shaped(GROUP_INDICES, name, dtypes, &[&[count]]))
            .transpose()
    }

    /// Refuses a weight that lies beside a tensor which is neither a part nor harmless.
    pub(super) fn check_neighbours(&self, is_harmless: impl Fn(&str) -> bool) -> Result<()> {
        let is_part = |name: &str| self.taken.iter().any(|(_, part, _)| part == name);
        let neighbours = neighbours::of(self.name, self.codes);
        match neighbours.iter().find(|name| !is_part(name) && !is_harmless(name)) {
            Some(name) => Err(Error::unsupported(neighbours::unknown(name))),
            None => Ok(()),
        }
    }

    /// Whether `attempt` finds parts of the dtypes and shapes that it expects. The parts that it takes are forgotten.
    pub(super) fn fits<T>(&mut self, attempt: impl FnOnce(&mut Self) -> Result<T>) -> Result<bool> {
        let count = self.taken.len();
        let outcome = attempt(self);
        self.taken.truncate(count);
        match outcome {
            Err(error) if error.kind() == ErrorKind::Malformed => Ok(false),
            outcome => outcome.map(|_| true),
        }
    }

    /// The logical tensor must not hide a stored one that is not its part.
    pub(super) fn check_name_is_free(&self) -> Result<()> {
        let codes = &self.taken[0].1;
        if codes != self.name && self.has(self.name) {
            return Err(Error::malformed(format!(
                "it is stored twice: under its own name, and as '{}'",
                excerpt(codes)
            )));
        }
        Ok(())
    }

    /// Adds the logical tensor to an error, and the file of the latest part.
    pub(super) fn named(&self, error: Error) -> Error {
        let error = error.in_tensor(self.name);
        match self.taken.last() {
            Some((_, _, part)) => part.named(error),
            None => error.in_file(&self.codes.shard.origins[0].path),
        }
    }

    /// The role, the stored name and the tensor of each.
    pub(super) fn into_taken(self) -> impl Iterator<Item = (&'static str, String, Tensor)> {
        self.taken.into_iter()
    }
}

/// Codes that are packed along their last axis. Returns them with the shape that they unpack to.
pub(super) fn unpacked(codes: Tensor, packing: Packing) -> Result<(Packed, Vec<u64>)> {
    let mut shape = codes.shape().to_vec();
    let (columns, stack) = shape.split_last_mut().expect("the codes have two axes");
    let row_bits = *columns * codes.dtype().block_bytes() * 8 / codes.dtype().block_elements();
    let bits = u64::from(packing.bits());
    if !row_bits.is_multiple_of(bits) || !row_bits.is_multiple_of(8) {
        return Err(wrong_shape(&codes, format!("whole {bits}-bit codes in each row")));
    }
    *columns = row_bits / bits;
    let rows = stack.iter().product();
    Ok((Packed::new(codes, packing, rows), shape))
}

/// A part of `rows` × `columns` numbers, in any shape.
pub(super) fn in_rows(part: Tensor, rows: u64, columns: u64) -> Result<Packed> {
    if Some(part.element_count()) != rows.checked_mul(columns) {
        return Err(wrong_shape(&part, format!("{rows} × {columns} numbers")));
    }
    Ok(Packed::elements(part, columns))
}

pub(super) fn check_shape(part: &Tensor, shapes: &[&[u64]]) -> Result<()> {
    if shapes.contains(&part.shape()) {
        return Ok(());
    }
    let mut expected: Vec<_> = shapes.iter().map(|shape| format!("{shape:?}")).collect();
    expected.dedup();
    Err(wrong_shape(part, expected.join(" or ")))
}

pub(super) fn wrong_shape(part: &Tensor, expected: impl Into<String>) -> Error {
    wrong(part, format!("the shape {:?}", part.shape()), expected.into())
}

pub(super) fn wrong(part: &Tensor, found: String, expected: String) -> Error {
    Error::malformed(format!("its part '{}' has {found}; expected {expected}", excerpt(part.name())))
}
