//! AWQ's `gemm` version: `w[n, k] = (q[k, n] − z[k / g, n]) × scales[k / g, n]`.
//!
//! `X.qweight` is I32 [K, N / 8], `X.qzeros` is I32 [K / g, N / 8], and `X.scales` is float [K / g, N]. The names are
//! GPTQ's, but the packed axis and the order differ, and nothing is added to a zero point.
//!
//! Where the layer before ends in a GELU, AutoAWQ cannot move its factor for each input into that layer. It keeps them in
//! `act.scales`, which divides the activations. We divide the weight instead, which gives that of the unquantised model.

use super::gptq::{self, KEYS};
use super::{Described, Family, Scheme};
use crate::dtype::DType;
use crate::error::Result;
use crate::kernels::NibbleOrder;
use crate::quantized::packed::{Packed, Packing};
use crate::quantized::parts::{FLOATS, Parts, SCALES, ZERO_POINTS, unpacked};
use crate::quantized::scales::Scales;
use crate::quantized::settings::Settings;
use crate::quantized::weight::{Grid, Weight};
use crate::tensor::Tensor;

/// A word's nibbles, lowest first, are outputs 0, 2, 4, 6, 1, 3, 5 and 7.
const ORDER: NibbleOrder = [0, 4, 1, 5, 2, 6, 3, 7];

/// The divisors of the activations, and the weight that those go to, in the same block of the model.
const SCALED_ACTIVATIONS: [(&str, &str); 5] = [
    (".act.scales", ".dense_4h_to_h.weight"),
    (".gelu_impl.scales", ".dense_4h_to_h.weight"),
    (".act.scales", ".c_proj.weight"),
    (".act.scales", ".fc_out.weight"),
    (".act.scales", ".down_proj.weight"),
];

pub(super) static FAMILY: Family = Family {
    name: "awq",
    methods: &["awq"],
    keys: Some(&KEYS),
    configure,
    without_config: None,
    part_endings: &[
        (".qweight", ".weight"),
        (".qzeros", ".weight"),
        (".scales", ".weight"),
        SCALED_ACTIVATIONS[0],
        SCALED_ACTIVATIONS[1],
        SCALED_ACTIVATIONS[2],
        SCALED_ACTIVATIONS[3],
        SCALED_ACTIVATIONS[4],
    ],
};

struct Awq {
    /// The usual one comes first. A group divides the inputs, so at most one fits the scales of a weight.
    group_sizes: Vec<u64>,
}

fn configure(settings: &Settings) -> Result<Box<dyn Scheme>> {
    for key in ["version", "format", "checkpoint_format"] {
        settings.check_variant(key, &["gemm"])?;
    }
    settings.check_variant("pack_dtype", &["int32", "torch.int32"])?;
    settings.check_variant("packing_format", &["auto_round:auto_awq", "auto_round:awq", "auto_awq"])?;
    // Its checkpoints are packed for kernels of its own.
    if let Some(backend @ "llm-awq") = settings.text("backend")? {
        return Err(settings.unknown_variant("backend", backend, &["autoawq"]));
    }
    let widths = gptq::widths(settings, &[4])?;
    // GPTQModel and AutoRound write this for a symmetric weight, and store its zero points all the same.
    if settings.flag("zero_point")? == Some(false)
        && !settings.has("method")
        && settings.flag("sym")? != Some(true)
    {
        return Err(settings.unknown_variant("zero_point", "false", &["true"]));
    }
    Ok(Box::new(Awq { group_sizes: widths.iter().map(|width| width.group_size).collect() }))
}

impl Scheme for Awq {
    fn describe(&self, parts: &mut Parts) -> Result<Option<Described>> {
        let Some(module) = parts.module() else { return Ok(None) };
        let name = |part| format!("{module}.{part}");
        if !parts.has(&name("qweight")) {
            return Ok(None);
        }
        let (codes, [_, words]) = parts.take_matrix(&name("qweight"), &[DType::I32])?;
        let (codes, shape) = unpacked(codes, Packing::Shuffled(ORDER))?;
        let groups = parts.peek(&name("scales"))?.and_then(|scales| scales.shape().first().copied());
        let fitting = self.group_sizes.iter().find(|size| Some(shape[0].div_ceil(**size)) == groups);
        let grid = Grid::new(&shape, [*fitting.unwrap_or(&self.group_sizes[0]), 1]);
        let scales = parts.take_blocks(SCALES, &name("scales"), FLOATS, &grid)?;
        let zeros =
            parts.take_shaped(ZERO_POINTS, &name("qzeros"), &[DType::I32], &[&[grid.block_rows(), words]])?;
        let zero_points = Some(Packed::new(zeros, Packing::Shuffled(ORDER), grid.block_rows()));
        let row_divisors = take_divisors(parts, shape[0])?;
        let weight =
            Weight { zero_points, row_divisors, ..Weight::scaled(codes, grid, Scales::Plain(scales)) };
        Ok(Some(Described::transposed(&shape, weight)))
    }

    fn replaces_conv1d(&self) -> bool {
        true
    }

    fn why_stray(&self, name: &str) -> Option<String> {
        let is_divisor = SCALED_ACTIVATIONS.iter().any(|(divisors, _)| name.ends_with(divisors));
        is_divisor.then(|| {
            "it scales the inputs of a layer, and no quantised weight is known to be that layer's".into()
        })
    }
}

fn take_divisors(parts: &mut Parts, inputs: u64) -> Result<Option<Tensor>> {
    let beside =
        |(divisors, weight): &(&str, &str)| Some([parts.name.strip_suffix(weight)?, divisors].concat());
    let name = SCALED_ACTIVATIONS.iter().filter_map(beside).find(|name| parts.has(name));
    name.map(|name| parts.take_shaped("input_scales", &name, FLOATS, &[&[inputs]])).transpose()
}
