//! The table of schemes. In their descriptions a logical weight `X.weight` is [N, K], outputs by inputs.

mod awq;
mod bitsandbytes;
pub(super) mod comfy;
mod compressed_tensors;
mod fp8;
pub(super) mod ggml;
mod gpt_oss;
mod gptq;
mod mlx;
mod modelopt;
mod onnx;
mod quanto;
pub(super) mod torchao;

use super::InModel;
use super::keys::Keys;
use super::packed::Packed;
use super::parts::{FLOATS, Parts};
use super::scales::Scales;
use super::settings::Settings;
use super::weight::Weight;
use crate::catalog::Shape;
use crate::error::Result;
use crate::shard::Shard;
use crate::tensor::Tensor;

/// The schemes that settings can name.
pub(super) static FAMILIES: &[&Family] = &[
    &fp8::FAMILY,
    &compressed_tensors::FAMILY,
    &gpt_oss::FAMILY,
    &gptq::FAMILY,
    &awq::FAMILY,
    &bitsandbytes::FAMILY,
    &mlx::FAMILY,
    &modelopt::FAMILY,
    &quanto::FAMILY,
    &torchao::FAMILY,
    &ggml::FAMILY,
    &onnx::FAMILY,
];

/// A row of the table.
pub(super) struct Family {
    /// As [`Quantization::scheme`](crate::Quantization::scheme) gives it.
    pub name: &'static str,
    /// The values of `quant_method` that choose it.
    pub methods: &'static [&'static str],
    /// `None` if it looks at every key itself, or if each weight has a description that overrides them all.
    pub keys: Option<&'static Keys>,
    /// Refuses a variant that it does not know.
    pub configure: fn(&Settings) -> Result<Box<dyn Scheme>>,
    /// For a model with no config. It describes only weights whose parts allow one reading.
    pub without_config: Option<fn() -> Box<dyn Scheme>>,
    /// For each part that is not named as the logical tensor is: how its name ends, and how the logical name ends instead.
    part_endings: &'static [(&'static str, &'static str)],
}

/// A family with the settings of one model.
pub(super) trait Scheme: Send + Sync {
    /// Takes the parts of the logical tensor that `parts` names, its codes first. `None` if it is not quantised.
    ///
    /// The stored parts say which tensors are quantised. A config's lists of modules to skip do not: they variously
    /// hold names, fragments, globs and patterns.
    fn describe(&self, parts: &mut Parts) -> Result<Option<Described>>;

    /// The logical tensor that a stored one may be a part of, where `part_endings` cannot say.
    fn owner_of(&self, _part: &str) -> Option<String> {
        None
    }

    /// Whether a tensor beside one of its weights is harmless, besides those that are so for every scheme.
    fn is_harmless(&self, _neighbour: &str) -> bool {
        false
    }

    /// Why a stored tensor is codes, where no scale beside it shows that. This reads nothing.
    fn why_codes(&self, _stored: InModel) -> Option<String> {
        None
    }

    /// Why a stored tensor must not be passed on, if no weight has taken it.
    fn why_stray(&self, _name: &str) -> Option<String> {
        None
    }

    /// Whether its writers turn transformers' `Conv1D` into a linear layer, and so transpose the weight.
    fn replaces_conv1d(&self) -> bool {
        false
    }

    /// Whether its settings tell weights apart by their names.
    fn names_weights(&self) -> bool {
        false
    }
}

pub(super) struct Described {
    /// In the order in which the codes are stored.
    pub shape: Shape,
    /// Whether the logical tensor has the last two axes of that the other way round.
    pub is_transposed: bool,
    pub weight: Weight,
    /// The size of the groups that ConvRot has rotated.
    pub rotation: Option<u64>,
}

impl Described {
    fn new(shape: &[u64], weight: Weight) -> Self {
        Self { shape: shape.into(), is_transposed: false, weight, rotation: None }
    }

    /// Codes of their own dtype, times the float scales called `scales`, which broadcast over them.
    fn broadcast(parts: &mut Parts, codes: Tensor, scales: &str) -> Result<Self> {
        let shape = codes.shape().to_vec();
        let (scales, grid) = parts.take_broadcast_scales(scales, FLOATS, &shape)?;
        let codes = Packed::elements(codes, grid.columns);
        Ok(Self::new(&shape, Weight::scaled(codes, grid, Scales::Plain(scales))))
    }

    fn transposed(stored_shape: &[u64], weight: Weight) -> Self {
        Self { is_transposed: true, ..Self::new(stored_shape, weight) }
    }
}

impl Family {
    pub(super) fn possible_owners<'a>(&'a self, part: &'a str) -> impl Iterator<Item = String> + 'a {
        self.part_endings
            .iter()
            .filter_map(|(ending, logical)| Some([part.strip_suffix(ending)?, logical].concat()))
    }
}

pub(super) fn by_method(method: &str, settings: &Settings) -> Option<&'static Family> {
    // AutoRound has no layout of its own.
    let packing = settings.text(settings.either("packing_format", "backend")).ok().flatten();
    if gptq::AUTO_ROUND.contains(&method) && packing.is_some_and(|packing| packing.contains("awq")) {
        return Some(&awq::FAMILY);
    }
    FAMILIES.iter().copied().find(|family| family.methods.contains(&method))
}

pub(super) fn methods() -> Vec<&'static str> {
    FAMILIES.iter().flat_map(|family| family.methods).copied().collect()
}

/// The schemes whose weights are marked as theirs, and so apply whatever config lies beside them.
pub(super) fn self_describing(shard: &Shard) -> Result<Vec<(&'static Family, Box<dyn Scheme>)>> {
    Ok(vec![
        (&comfy::FAMILY, Box::new(comfy::Comfy::of(shard)?)),
        (&quanto::FAMILY, Box::new(quanto::Quanto)),
        (&torchao::FAMILY, Box::new(torchao::TorchAo)),
    ])
}
