//! From a Hugging Face model to a GGUF file that llama.cpp runs.

use std::path::Path;
use std::sync::Arc;

use super::{Translation, unknown_tensor};
use crate::architectures::{Model, ROPE_FACTORS, tokenizer};
use crate::catalog::{Metadata, Value};
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::quantized::is_harmless_leaf;
use crate::sink::options::USE_FILTER;
use crate::support::text::listed;
use crate::tensor::Tensor;
use crate::write::plan::{Plan, Planned};
use crate::write::quantizer::not_finite;

const EMBEDDING: &str = "model.embed_tokens.weight";
const OUTPUT: &str = "lm_head.weight";

impl Plan<'_> {
    /// `config` is the model's.
    pub(in crate::write) fn translate_to_gguf(&mut self, config: &Metadata, target: &Path) -> Result<()> {
        let folder = self.source.folder().unwrap_or(self.source.path());
        let model = Model::from_config(config).map_err(|error| error.in_file(&folder.join("config.json")))?;
        if !self.settings.is_empty() {
            let keys = listed(self.settings.keys().cloned());
            return Err(Error::unsupported(format!(
                "llama.cpp cannot apply its quantisation settings ({keys})"
            )));
        }
        self.tensors = self.tensors_for_gguf(&model)?;

        let files = self.source.companions(target)?.into_iter().map(|file| (file.name, file.origin));
        let mut metadata =
            tokenizer::gguf_metadata(&tokenizer::Files(files.collect()), config, model.vocabulary_size)?;
        metadata.extend(model.gguf_metadata());
        metadata.extend(model_name(folder).map(|name| ("general.name".into(), Value::String(name))));
        self.translation = Translation::ToGguf(metadata);
        if let Some(window) = model.window {
            log::warn!(
                "{}: llama.cpp does not apply this model's sliding_window, so the file gives {window} tokens as its context \
                 length; do not run it with a longer one",
                target.display()
            );
        }
        Ok(())
    }

    fn tensors_for_gguf(&self, model: &Model) -> Result<Vec<Planned>> {
        let mut remaining = self.by_name();
        // Of two tied tensors, a file may have either.
        if model.is_tied && !remaining.contains_key(EMBEDDING) {
            let output = remaining.remove(OUTPUT);
            remaining.extend(output.map(|output| (EMBEDDING, output)));
        }
        let mut tensors = Vec::new();
        for slot in model.slots(remaining.contains_key(OUTPUT)) {
            let planned = self.take(&mut remaining, &slot.name, &slot)?;
            tensors.push(Planned { new_name: Some(slot.gguf_name), rows: slot.rows, ..planned.clone() });
        }
        let mut remaining: Vec<_> = remaining.into_iter().collect();
        remaining.sort_unstable_by_key(|(name, _)| *name);
        for (name, planned) in remaining {
            if !self.has_no_effect(name, planned)? {
                return Err(unknown_tensor(name)
                    .with_note(&format!("if it has no effect, leave it out with {USE_FILTER}")));
            }
        }
        if let Some(factors) = model.rope_factors() {
            let bytes: Vec<u8> = bytemuck::cast_slice(&factors).to_vec();
            let made =
                Tensor::from_source(ROPE_FACTORS, DType::F32, &[factors.len() as u64], Arc::new(bytes))?;
            let new_name = Some(ROPE_FACTORS.into());
            tensors.push(Planned {
                new_name,
                made: Some(Box::new(made)),
                ..Planned::new(ROPE_FACTORS, None, true)
            });
        }
        Ok(tensors)
    }

    /// Whether a tensor that the architecture lacks leaves the model's output as it is.
    fn has_no_effect(&self, name: &str, planned: &Planned) -> Result<bool> {
        let leaf = name.rsplit('.').next().unwrap_or(name);
        // GPTQ's writers give every layer a bias, of zeros if it had none.
        if leaf.contains("bias") {
            let tensor = self.tensor(planned)?;
            return Ok(tensor.shape().len() == 1 && find_value(&tensor, |value| value != 0.0)?.is_none());
        }
        // transformers computes the frequencies anew, and the scales are for rounding activations.
        Ok(name.ends_with("rotary_emb.inv_freq") || is_harmless_leaf(leaf))
    }

    /// Makes vectors F32, as llama.cpp needs them, and likewise the matrices in a type that it lacks.
    pub(super) fn make_runnable(&mut self, must_be_finite: bool) -> Result<()> {
        for position in 0..self.tensors.len() {
            let tensor = self.tensor(&self.tensors[position])?;
            let cast = &mut self.tensors[position].cast;
            let dtype = cast.unwrap_or(tensor.dtype());
            if tensor.shape().len() == 1
                || !dtype.is_quantized() && !matches!(dtype, DType::F16 | DType::BF16)
            {
                *cast = Some(DType::F32);
            }
            // The encoders check the others.
            if must_be_finite
                && !dtype.is_quantized()
                && let Some(value) = find_value(&tensor, |value| !value.is_finite())?
            {
                return Err(tensor.named(not_finite(value)));
            }
        }
        Ok(())
    }
}

fn find_value(tensor: &Tensor, is_wanted: fn(f32) -> bool) -> Result<Option<f32>> {
    const PIECE_ELEMENTS: u64 = 64 << 10;

    let count = tensor.element_count();
    for start in (0..count).step_by(PIECE_ELEMENTS as usize) {
        let mut values = vec![0.0; (count - start).min(PIECE_ELEMENTS) as usize];
        tensor.read_floats(start, &mut values)?;
        if let Some(value) = values.into_iter().find(|value| is_wanted(*value)) {
            return Ok(Some(value));
        }
    }
    Ok(None)
}

/// The name of a repository in the Hugging Face cache. Any other folder's name is the user's own, and stays out of the file.
fn model_name(folder: &Path) -> Option<String> {
    let repository =
        folder.ancestors().find_map(|path| path.file_name()?.to_str()?.strip_prefix("models--"))?;
    repository.rsplit("--").next().map(str::to_owned)
}
