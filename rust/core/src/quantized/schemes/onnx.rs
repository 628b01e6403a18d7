//! ONNX, where the graph says how an initializer is decoded. The reader of the format sums that up in the metadata
//! `onnx.quantization`, which is this scheme's settings.
//!
//! | `layout` | Codes | Value |
//! | --- | --- | --- |
//! | `linear` | an integer or a small float | (code − zero point) × scale, for the tensor, along an `axis`, or in blocks along it |
//! | `nbits` | U8 [N, blocks, bytes], a stream for each output | the same, as [K, N]; the usual zero point is the middle code |
//!
//! Any other `layout` is the name of an operator that is refused.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use super::{Described, Family, Scheme};
use crate::catalog::Metadata;
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::quantized::InModel;
use crate::quantized::packed::{Packed, Packing};
use crate::quantized::parts::{
    CODES, FLOATS, GLOBAL_SCALE, GROUP_INDICES, Parts, SCALES, ZERO_POINTS, in_rows, wrong_shape,
};
use crate::quantized::scales::Scales;
use crate::quantized::settings::Settings;
use crate::quantized::weight::{Grid, GroupIndices, Weight};
use crate::support::text::excerpt;
use crate::tensor::Tensor;

const LINEAR_CODES: &[DType] = &[
    DType::I8,
    DType::U8,
    DType::I4,
    DType::U4,
    DType::I2,
    DType::U2,
    DType::I16,
    DType::U16,
    DType::I32,
    DType::F8_E4M3,
    DType::F8_E5M2,
    DType::F8_E4M3FNUZ,
    DType::F8_E5M2FNUZ,
    DType::F4,
];
const SCALE_DTYPES: &[DType] = &[DType::F32, DType::F16, DType::BF16, DType::F8_E8M0, DType::F8_E4M3];

pub(super) static FAMILY: Family = Family {
    name: "onnx",
    methods: &["onnx"],
    keys: None,
    configure,
    without_config: None,
    part_endings: &[],
};

#[derive(Default)]
struct Onnx {
    file: PathBuf,
    /// By their logical names.
    weights: HashMap<String, Metadata>,
    codes: HashSet<String>,
    /// For each part, one weight that has it.
    owners: HashMap<String, String>,
    /// The initializers that no node reads. The graph explains all the others.
    unused: HashSet<String>,
}

fn configure(settings: &Settings) -> Result<Box<dyn Scheme>> {
    let unused = settings.texts("unused")?.into_iter().flatten().collect();
    let mut onnx = Onnx { file: settings.file().to_owned(), unused, ..Onnx::default() };
    for (name, weight) in settings.section("weights")?.iter().flat_map(Settings::sections) {
        onnx.codes.insert(weight.required(CODES, Settings::text)?.to_owned());
        for role in [CODES, SCALES, ZERO_POINTS, GLOBAL_SCALE, GROUP_INDICES] {
            onnx.owners.extend(weight.text(role)?.map(|part| (part.to_owned(), name.to_owned())));
        }
        onnx.weights.insert(name.to_owned(), weight.pairs().clone());
    }
    Ok(Box::new(onnx))
}

impl Scheme for Onnx {
    fn describe(&self, parts: &mut Parts) -> Result<Option<Described>> {
        let Some(pairs) = self.weights.get(parts.name) else { return Ok(None) };
        let weight = Settings::new(self.file.clone(), pairs);
        match (weight.required("layout", Settings::text)?, weight.text(SCALES)?) {
            ("linear", Some(scales)) => linear(parts, &weight, scales).map(Some),
            ("nbits", Some(scales)) => nbits(parts, &weight, scales).map(Some),
            ("linear" | "nbits", None) => {
                Err(Error::unsupported("it holds codes whose scales are not among the initializers"))
            }
            (operator, _) => Err(Error::unsupported(format!(
                "it holds codes for {}, which is not supported",
                excerpt(operator)
            ))),
        }
    }

    fn owner_of(&self, part: &str) -> Option<String> {
        self.owners.get(part).cloned()
    }

    fn is_harmless(&self, neighbour: &str) -> bool {
        !self.unused.contains(neighbour)
    }

    fn why_codes(&self, stored: InModel) -> Option<String> {
        self.codes.contains(&stored.entry.name).then(|| "the graph decodes it with a scale".to_owned())
    }

    fn names_weights(&self) -> bool {
        !self.weights.is_empty()
    }
}

fn linear(parts: &mut Parts, weight: &Settings, scales: &str) -> Result<Described> {
    let codes = parts.take(CODES, weight.required(CODES, Settings::text)?, LINEAR_CODES)?;
    let shape = codes.shape().to_vec();
    let scales = parts.take(SCALES, scales, SCALE_DTYPES)?;
    let grid = blocks(weight, &shape, &scales)?;
    let in_blocks = |part| in_rows(part, grid.block_rows(), grid.block_columns());
    let scales = match weight.text(GLOBAL_SCALE)? {
        Some(name) => Scales::Times(in_blocks(scales)?, parts.take_global_scale(name, &grid)?),
        None => Scales::Plain(in_blocks(scales)?),
    };
    let take_zeros = |name| in_blocks(parts.take(ZERO_POINTS, name, &[codes.dtype()])?);
    let zero_points = weight.text(ZERO_POINTS)?.map(take_zeros).transpose()?;
    let codes = Packed::elements(codes, grid.columns);
    Ok(Described::new(&shape, Weight { zero_points, ..Weight::scaled(codes, grid, scales) }))
}

fn blocks(weight: &Settings, shape: &[u64], scales: &Tensor) -> Result<Grid> {
    let mut block = shape.to_vec();
    if scales.element_count() != 1 {
        let rank = shape.len() as f64;
        let axis = weight.float("axis")?.filter(|axis| (-rank..rank).contains(axis));
        let Some(axis) = axis.map(|axis| axis.rem_euclid(rank) as usize) else {
            return Err(Error::unsupported(
                "the graph does not say along which axis of its codes the scales lie",
            ));
        };
        let size = weight.count("block_size")?;
        if size.is_some() {
            block.fill(1);
        }
        block[axis] = size.unwrap_or(1);
    }
    let refusal = || {
        Error::unsupported(format!("scales for blocks of {block:?} in the shape {shape:?} are not supported"))
    };
    Grid::of_blocks(shape, &block).ok_or_else(refusal)
}

fn nbits(parts: &mut Parts, weight: &Settings, scales: &str) -> Result<Described> {
    let inputs = weight.required("K", Settings::count)?;
    let outputs = weight.required("N", Settings::count)?;
    let group = weight.required("block_size", Settings::count)?;
    let bits = weight.count("bits")?.unwrap_or(4);
    if ![2, 4, 8].contains(&bits) {
        return Err(weight.unknown_variant("bits", &bits.to_string(), &["2", "4", "8"]));
    }
    let groups = inputs.div_ceil(group);
    let stored_shape = [outputs, groups, group.saturating_mul(bits).div_ceil(8)];
    let codes =
        parts.take_shaped(CODES, weight.required(CODES, Settings::text)?, &[DType::U8], &[&stored_shape])?;
    if !group.is_multiple_of(8) {
        return Err(wrong_shape(&codes, "blocks of a multiple of 8 codes"));
    }
    let scales = in_rows(parts.take(SCALES, scales, FLOATS)?, outputs, groups)?;
    let packing = Packing::Stream { bits: bits as u32 };
    let take_zeros =
        |name| match parts.take(ZERO_POINTS, name, &[DType::U8, DType::F32, DType::F16, DType::BF16])? {
            zeros if zeros.dtype() == DType::U8 => {
                let row_bytes = (groups * bits).div_ceil(8);
                Ok(in_rows(zeros, outputs, row_bytes)?.read_as(packing.clone()))
            }
            zeros => in_rows(zeros, outputs, groups),
        };
    let zero_points = weight.text(ZERO_POINTS)?.map(take_zeros).transpose()?;
    let offset = if zero_points.is_some() { 0.0 } else { (1 << (bits - 1)) as f32 };
    let indices =
        weight.text(GROUP_INDICES)?.map(|name| parts.take_group_indices(name, inputs, true)).transpose()?;
    let group_indices = indices.flatten().map(GroupIndices::OfColumns);
    let shape = [outputs, inputs];
    let scaled = Weight::scaled(
        Packed::new(codes, packing, outputs),
        Grid::new(&shape, [1, group]),
        Scales::Plain(scales),
    );
    Ok(Described::transposed(&shape, Weight { zero_points, offset, group_indices, ..scaled }))
}
