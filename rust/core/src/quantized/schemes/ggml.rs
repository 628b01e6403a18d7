//! GGUF. A tensor in ggml's blocks or in F8_E4M3 is a weight as it is stored, unless it has a second factor: `X.scale`
//! multiplies `X.weight`, with one float for the tensor or for each expert. llama.cpp's converter leaves out a scale of one.
//!
//! Some forks rotate weights, and say so in the metadata. Those weights are refused.

use std::collections::HashSet;

use super::{Described, Family, Scheme};
use crate::catalog::Value;
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::quantized::keys::is_switched_on;
use crate::quantized::parts::Parts;
use crate::quantized::settings::Settings;
use crate::quantized::{InModel, neighbours};
use crate::support::text::excerpt;

pub(super) static FAMILY: Family = Family {
    name: "ggml",
    methods: &["gguf"],
    keys: None,
    configure,
    without_config: None,
    part_endings: &[(".scale", ".weight")],
};

struct Ggml {
    is_gguf: bool,
    rotation: Option<Rotation>,
}

struct Rotation {
    key: String,
    /// `None` if the file does not say, so that any matrix may be rotated.
    weights: Option<HashSet<String>>,
}

pub(crate) fn without_settings() -> (&'static Family, Box<dyn Scheme>) {
    (&FAMILY, Box::new(Ggml { is_gguf: false, rotation: None }))
}

/// The settings are the pairs of the header whose keys speak of rotation.
fn configure(settings: &Settings) -> Result<Box<dyn Scheme>> {
    let mut weights = None;
    for key in settings.pairs().keys().filter(|key| key.ends_with("weight_names")) {
        weights.get_or_insert_with(HashSet::new).extend(settings.texts(key)?.unwrap_or_default());
    }
    let is_rotation = |(_, value): &(&String, &Value)| is_switched_on(value);
    let rotation =
        settings.pairs().iter().find(is_rotation).map(|(key, _)| Rotation { key: key.clone(), weights });
    Ok(Box::new(Ggml { is_gguf: true, rotation }))
}

impl Ggml {
    fn is_narrow(&self, dtype: DType) -> bool {
        dtype.is_quantized() || self.is_gguf && dtype == DType::F8_E4M3
    }

    fn why_rotated(&self, stored: InModel) -> Option<String> {
        let Rotation { key, weights } = self.rotation.as_ref()?;
        let is_rotated =
            weights.as_ref().map_or(stored.entry.shape.len() > 1, |names| names.contains(&stored.entry.name));
        is_rotated.then(|| {
            format!("the metadata '{}' says that it is stored rotated, which is not supported", excerpt(key))
        })
    }
}

impl Scheme for Ggml {
    fn describe(&self, parts: &mut Parts) -> Result<Option<Described>> {
        let (Some(module), Some(dtype)) = (parts.module(), parts.own_dtype()) else { return Ok(None) };
        let scale = format!("{module}.scale");
        if !self.is_narrow(dtype) || !parts.has(&scale) || self.is_harmless(&scale) {
            return Ok(None);
        }
        if let Some(cause) = self.why_rotated(parts.codes) {
            return Err(Error::unsupported(cause));
        }
        let codes = parts.take_codes(parts.name, &[dtype])?;
        Described::broadcast(parts, codes, &scale).map(Some)
    }

    /// The router of Gemma 4 scales its inputs.
    fn is_harmless(&self, neighbour: &str) -> bool {
        neighbour.ends_with(".ffn_gate_inp.scale")
    }

    fn why_codes(&self, stored: InModel) -> Option<String> {
        let name = &stored.entry.name;
        let beside = || {
            let is_weight = self.is_narrow(stored.entry.dtype) && name.ends_with(".weight");
            let mut others = is_weight.then(|| neighbours::of(name, stored))?.into_iter();
            others
                .find(|other| other != name && !self.is_harmless(other))
                .map(|other| neighbours::unknown(&other))
        };
        self.why_rotated(stored).or_else(beside)
    }

    fn names_weights(&self) -> bool {
        self.rotation.is_some()
    }
}
