//! Rotary positions and their scaling, as transformers and as llama.cpp state them.

use std::f64::consts::TAU;

use super::Architecture;
use super::fields::{Fields, integer, required, text, unknown};
use crate::catalog::{Metadata, Value};
use crate::error::{Error, Result};
use crate::quantized::is_switched_on;

/// llama.cpp has Llama 3's scaling only as a tensor. This key of our own keeps its parameters for the way back.
const LLAMA3_KEY: &str = "tensormap.rope.llama3";

const KNOWN_KEYS: &str = "rope_type type rope_theta factor original_max_position_embeddings low_freq_factor high_freq_factor \
    partial_rotary_factor beta_fast beta_slow finetuned truncate";

#[derive(Clone, Copy)]
pub(super) struct Rope {
    base: f64,
    scaling: Scaling,
}

#[derive(Clone, Copy)]
enum Scaling {
    None,
    Linear { factor: f64 },
    Yarn { factor: f64, original_context: u64 },
    Llama3(Llama3),
}

/// It slows the frequencies that turn fewer than `low` times in the original context by `factor`, keeps those that turn more than
/// `high` times, and blends those between.
#[derive(Clone, Copy)]
struct Llama3 {
    factor: f64,
    low: f64,
    high: f64,
    original_context: u64,
}

impl Llama3 {
    /// What each frequency is divided by.
    fn factors(self, base: f64, head_size: u64) -> Vec<f32> {
        let factor_of = |pair: u64| {
            let frequency = base.powf(-2.0 * pair as f64 / head_size as f64);
            let turns = self.original_context as f64 * frequency / TAU;
            let kept = ((turns - self.low) / (self.high - self.low)).clamp(0.0, 1.0);
            (1.0 / ((1.0 - kept) / self.factor + kept)) as f32
        };
        (0..head_size / 2).map(factor_of).collect()
    }

    /// The parameters that give `factors`: those that `metadata` records, or else usual ones.
    fn behind(factors: &[f32], base: f64, metadata: Fields) -> Result<Self> {
        let recorded: Vec<_> = metadata.list(LLAMA3_KEY)?.collect();
        let recorded = match recorded[..] {
            [Value::Float(factor), Value::Float(low), Value::Float(high), Value::Float(context)] => {
                Some(Self { factor, low, high, original_context: context as u64 })
            }
            _ => None,
        };
        let factor = factors.last().copied().unwrap_or(1.0).into();
        let contexts = [13].into_iter().chain(3..24).map(|exponent| 1 << exponent);
        let usual = contexts.flat_map(|original_context| {
            [4.0, 2.0, 8.0, 16.0, 32.0].map(|high| Self { factor, low: 1.0, high, original_context })
        });
        let fits = |candidate: &Self| {
            let own = candidate.factors(base, 2 * factors.len() as u64);
            own.iter().zip(factors).all(|(own, stored)| (own / stored - 1.0).abs() < 1e-4)
        };
        let unknown = || Error::unsupported("its rope_freqs.weight is not that of a known rope scaling");
        recorded.into_iter().chain(usual).find(fits).ok_or_else(unknown)
    }
}

impl Rope {
    pub(super) fn from_config(
        config: Fields,
        architecture: &Architecture,
        context_length: u64,
    ) -> Result<Self> {
        let older = config.object("rope_scaling")?;
        let parameters = if older.0.is_empty() { config.object("rope_parameters")? } else { older };
        let name = parameters.text("rope_type")?.or(parameters.text("type")?).unwrap_or("default");
        let number = |key| required(key, parameters.number(key)?);
        let key = "original_max_position_embeddings";
        let original_context = config.count(key)?.or(parameters.count(key)?).unwrap_or(context_length);
        let scaling = match name {
            "default" => Scaling::None,
            "linear" => Scaling::Linear { factor: number("factor")? },
            "yarn" if number("factor")? >= 1.0 => {
                Scaling::Yarn { factor: number("factor")?, original_context }
            }
            "llama3"
                if architecture.has_rope_factors
                    && number("low_freq_factor")? < number("high_freq_factor")? =>
            {
                let (low, high) = (number("low_freq_factor")?, number("high_freq_factor")?);
                Scaling::Llama3(Llama3 { factor: number("factor")?, low, high, original_context })
            }
            _ => return Err(unknown("rope_type", &text(name))),
        };

        let is_known = |key: &str| KNOWN_KEYS.split_ascii_whitespace().any(|known| known == key);
        if let Some((key, value)) =
            parameters.0.iter().find(|(key, value)| is_switched_on(value) && !is_known(key))
        {
            return Err(unknown(key, value));
        }
        config.expect("partial_rotary_factor", &integer(1))?;
        parameters.expect("partial_rotary_factor", &integer(1))?;
        parameters.expect("beta_fast", &integer(32))?;
        parameters.expect("beta_slow", &integer(1))?;
        parameters.expect("truncate", &Value::Bool(true))?;
        let base = parameters.number("rope_theta")?.or(config.number("rope_theta")?).unwrap_or(10_000.0);
        Ok(Self { base, scaling })
    }

    /// Its keys for GGUF. `prefix` is the architecture's name.
    pub(super) fn add_keys(&self, prefix: &str, metadata: &mut Metadata) {
        let mut add = |key: &str, value| metadata.insert(format!("{prefix}.rope.{key}"), value);
        add("freq_base", Value::Float(self.base));
        match self.scaling {
            Scaling::None => {}
            Scaling::Linear { factor } => {
                add("scaling.type", text("linear"));
                add("scaling.factor", Value::Float(factor));
            }
            Scaling::Yarn { factor, original_context } => {
                add("scaling.type", text("yarn"));
                add("scaling.factor", Value::Float(factor));
                add("scaling.original_context_length", integer(original_context));
            }
            Scaling::Llama3(Llama3 { factor, low, high, original_context }) => {
                let parameters = [factor, low, high, original_context as f64].map(Value::Float);
                metadata.insert(LLAMA3_KEY.into(), Value::Array(Vec::from(parameters).into()));
            }
        }
    }

    pub(super) fn factors(&self, head_size: u64) -> Option<Vec<f32>> {
        if let Scaling::Llama3(scaling) = self.scaling {
            Some(scaling.factors(self.base, head_size))
        } else {
            None
        }
    }
}

/// Adds the rope of a GGUF file to `config`, under the keys that transformers 4 and 5 both read. `own` are the keys of the
/// architecture, without its name.
pub(super) fn add_to_config(
    metadata: Fields,
    own: Fields,
    factors: Option<&[f32]>,
    config: &mut Metadata,
) -> Result<()> {
    let base = own.number("rope.freq_base")?.unwrap_or(10_000.0);
    config.insert("rope_theta".into(), Value::Float(base));
    let name = own.text("rope.scaling.type")?.unwrap_or("linear");
    let has_factor = own.get("rope.scaling.factor").is_some_and(is_switched_on) && name != "none";
    let scaling = match (has_factor, factors) {
        (false, None) if ["none", "linear"].contains(&name) => return Ok(()),
        (false, Some(factors)) if ["none", "linear"].contains(&name) => {
            let Llama3 { factor, low, high, original_context } = Llama3::behind(factors, base, metadata)?;
            vec![
                ("rope_type", text("llama3")),
                ("factor", Value::Float(factor)),
                ("low_freq_factor", Value::Float(low)),
                ("high_freq_factor", Value::Float(high)),
                ("original_max_position_embeddings", integer(original_context)),
            ]
        }
        (true, None) => {
            let factor = own.number("rope.scaling.factor")?.map(Value::Float);
            let context = own.count("rope.scaling.original_context_length")?.or(own.count("context_length")?);
            let context = context.filter(|_| name == "yarn").map(integer);
            let pairs = [
                ("rope_type", Some(text(name))),
                ("factor", factor),
                ("original_max_position_embeddings", context),
            ];
            pairs.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
        }
        _ => return Err(unknown("rope.scaling.type", &text(name))),
    };
    config.insert(
        "rope_scaling".into(),
        Value::Map(scaling.into_iter().map(|(key, value)| (key.into(), value)).collect()),
    );
    Ok(())
}
