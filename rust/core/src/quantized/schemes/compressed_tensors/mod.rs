//! compressed-tensors, which llm-compressor writes. `config` says which settings a module has.
//!
//! | Format | Codes | Value |
//! | --- | --- | --- |
//! | `pack-quantized` | `X.weight_packed` I32, a stream for each row, offset by 2^(b − 1) | (q − z) × s |
//! | `int-quantized` | `X.weight` I8 | (q − z) × s |
//! | `float-quantized` | `X.weight` F8_E4M3 | q × s |
//! | `mxfp8-quantized` | the same, with E8M0 scales | q × s |
//! | `nvfp4-pack-quantized` | `X.weight_packed` U8, E2M1 | q × (s ÷ `X.weight_global_scale`) |
//! | `mxfp4-pack-quantized` | the same, with E8M0 scales | q × s |
//!
//! `X.weight_scale` and `X.weight_zero_point` have a number for each block. Packed zero points are a stream down each
//! column. The last word of a packed row is padded, so `X.weight_shape` holds N and K. `X.weight_g_idx` gives each
//! column's group.

mod config;
mod patterns;
mod targets;

use self::config::{Format, Group};
use self::targets::{Match, Targets};
use super::{Described, Family, Scheme};
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::quantized::packed::{Packed, Packing};
use crate::quantized::parts::{EXPONENTS, FLOATS, Parts, SCALES, ZERO_POINTS, check_shape, unpacked, wrong};
use crate::quantized::scales::Scales;
use crate::quantized::weight::{Grid, GroupIndices, Weight};
use crate::tensor::Tensor;

pub(super) static FAMILY: Family = Family {
    name: "compressed-tensors",
    methods: &["compressed-tensors", "compressed_tensors", "sparseml"],
    keys: Some(&config::KEYS),
    configure: |settings| Ok(Box::new(config::read(settings)?)),
    without_config: None,
    part_endings: &[
        (".weight_packed", ".weight"),
        (".weight_scale", ".weight"),
        (".weight_zero_point", ".weight"),
        (".weight_shape", ".weight"),
        (".weight_g_idx", ".weight"),
        (".weight_global_scale", ".weight"),
    ],
};

struct CompressedTensors {
    groups: Vec<Group>,
    targets: Targets,
}

impl Scheme for CompressedTensors {
    fn describe(&self, parts: &mut Parts) -> Result<Option<Described>> {
        let Some(module) = parts.module() else { return Ok(None) };
        let is_packed = parts.has(&parts.with_suffix("_packed"));
        if !is_packed && !matches!(parts.own_dtype(), Some(DType::I8 | DType::F8_E4M3)) {
            return Ok(None);
        }
        let group = match self.targets.of(module)? {
            Match::One(number) | Match::Classes(&[number]) => &self.groups[number],
            Match::Classes(numbers) => self.only_fitting(numbers, parts)?,
        };
        describe(group, parts).map(Some)
    }

    fn names_weights(&self) -> bool {
        self.targets.has_names()
    }
}

impl CompressedTensors {
    /// A checkpoint does not record a module's class, so its parts must say which of these groups it is in.
    fn only_fitting(&self, numbers: &[usize], parts: &mut Parts) -> Result<&Group> {
        let mut fitting: Vec<&Group> = Vec::new();
        for group in numbers.iter().map(|number| &self.groups[*number]) {
            if parts.fits(|parts| describe(group, parts))? && !fitting.contains(&group) {
                fitting.push(group);
            }
        }
        // A symmetric group also fits parts that have zero points.
        if fitting.len() > 1 && parts.has(&parts.with_suffix("_zero_point")) {
            fitting.retain(|group| !group.is_symmetric);
        }
        match fitting[..] {
            [only] => Ok(only),
            [] => Err(Error::malformed(
                "it is quantised, but none of the config_groups fits its name or its parts",
            )),
            _ => Err(Error::unsupported("the config_groups of several classes of module fit its parts")),
        }
    }
}

fn describe(group: &Group, parts: &mut Parts) -> Result<Described> {
    let (codes, shape) = take_codes(group, parts)?;
    let scales_name = parts.with_suffix("_scale");
    let scale_dtypes = match group.format {
        Format::NvFp4 => &[DType::F8_E4M3],
        Format::MxFp4 | Format::MxFp8 => EXPONENTS,
        _ => FLOATS,
    };
    let grid = group.block.map_or_else(|| Grid::one_block(&shape), |block| Grid::new(&shape, block));
    let blocks_shape = grid.shape_of_blocks();
    let shapes: &[&[u64]] = if group.block.is_some() { &[&blocks_shape] } else { &[&[1], &[]] };
    let scales = Packed::numbers(parts.take_shaped(SCALES, &scales_name, scale_dtypes, shapes)?, &grid);
    let scales = if group.format == Format::NvFp4 {
        Scales::Over(scales, parts.take_global_scale(&parts.with_suffix("_global_scale"), &grid)?)
    } else {
        Scales::Plain(scales)
    };

    let mut offset = if group.format == Format::Packed { (1u32 << (group.bits - 1)) as f32 } else { 0.0 };
    let mut zero_points = None;
    // Early releases store the zero points of a symmetric weight too, and the library subtracts whatever is stored.
    let zeros_name = parts.with_suffix("_zero_point");
    if !group.is_symmetric || parts.has(&zeros_name) {
        let dtypes: &[_] = match group.format {
            Format::Packed => &[DType::I32, DType::I8],
            Format::Integers => &[DType::I8],
            _ => &[DType::I8, DType::F8_E4M3, DType::F32, DType::F16, DType::BF16],
        };
        let zeros = parts.take(ZERO_POINTS, &zeros_name, dtypes)?;
        zero_points = Some(if zeros.dtype() != DType::I32 {
            check_shape(&zeros, shapes)?;
            Packed::numbers(zeros, &grid)
        } else {
            // They have the same offset as the codes, so the two cancel.
            offset = 0.0;
            let words = (grid.block_rows() * u64::from(group.bits)).div_ceil(32);
            check_shape(&zeros, &[&[words, grid.block_columns()]])?;
            Packed::new(zeros, Packing::DownColumns { bits: group.bits }, words)
        });
    }
    let inputs = shape[shape.len() - 1];
    let group_indices =
        parts.take_group_indices(&parts.with_suffix("_g_idx"), inputs, group.has_shuffled_groups)?;
    let group_indices = group_indices.map(GroupIndices::OfColumns);
    let weight = Weight { zero_points, offset, group_indices, ..Weight::scaled(codes, grid, scales) };
    Ok(Described::new(&shape, weight))
}

/// Returns them with the logical shape.
fn take_codes(group: &Group, parts: &mut Parts) -> Result<(Packed, Vec<u64>)> {
    let packed_name = parts.with_suffix("_packed");
    let (name, dtype, packing) = match group.format {
        Format::Packed => return take_padded_codes(group.bits, &packed_name, parts),
        Format::Integers => (parts.name, DType::I8, Packing::Plain(DType::I8)),
        Format::Floats | Format::MxFp8 => (parts.name, DType::F8_E4M3, Packing::Plain(DType::F8_E4M3)),
        Format::NvFp4 | Format::MxFp4 => (packed_name.as_str(), DType::U8, Packing::E2M1),
        Format::Dense => {
            return Err(Error::unsupported("it holds codes, but its format in the config is 'dense'"));
        }
    };
    let (codes, shape) = unpacked(parts.take_codes(name, &[dtype])?, packing)?;
    let shape_name = parts.with_suffix("_shape");
    if parts.has(&shape_name) {
        let part = parts.take_shaped("shape", &shape_name, &[DType::I64, DType::I32], &[&[2]])?;
        let recorded = read_shape(&part)?;
        if recorded != shape[..] {
            return Err(wrong(&part, format!("the values {recorded:?}"), format!("{shape:?}")));
        }
    }
    Ok((codes, shape))
}

fn take_padded_codes(bits: u32, name: &str, parts: &mut Parts) -> Result<(Packed, Vec<u64>)> {
    let (codes, [outputs, words]) = parts.take_matrix(name, &[DType::I32])?;
    let shape_part =
        parts.take_shaped("shape", &parts.with_suffix("_shape"), &[DType::I64, DType::I32], &[&[2]])?;
    let shape = read_shape(&shape_part)?;
    if shape[0] != outputs || shape[1].saturating_mul(bits.into()).div_ceil(32) != words {
        let expected = format!("a shape that packs to {:?} at {bits} bits", codes.shape());
        return Err(wrong(&shape_part, format!("the values {shape:?}"), expected));
    }
    Ok((Packed::new(codes, Packing::Stream { bits }, outputs), shape.to_vec()))
}

/// A negative size comes out too large for any codes.
fn read_shape(part: &Tensor) -> Result<[u64; 2]> {
    let mut sizes = [0; 2];
    part.read_integers(0, &mut sizes)?;
    Ok(sizes.map(|size| size as u64))
}
