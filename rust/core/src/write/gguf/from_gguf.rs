//! From a GGUF file to a folder whose weights and config transformers loads.

use super::{Translation, unknown_tensor};
use crate::architectures::{Model, ROPE_FACTORS};
use crate::catalog::{Metadata, Value};
use crate::dtype::DType;
use crate::error::{Error, ErrorKind, Result};
use crate::formats::safetensors::text_of;
use crate::write::plan::{Plan, Planned};

/// More rope factors than any head has.
const MOST_FACTORS: u64 = 1 << 12;

impl Plan<'_> {
    /// A model that the table cannot read keeps its names.
    pub(in crate::write) fn translate_from_gguf(&mut self) -> Result<()> {
        for position in 0..self.tensors.len() {
            let has_blocks = self.view().info(&self.tensors[position].name)?.dtype().is_quantized();
            let planned = &mut self.tensors[position];
            if has_blocks && !planned.keeps_dtype {
                planned.cast.get_or_insert(DType::F32);
            }
        }
        self.translation = match self.tensors_for_transformers() {
            Ok((tensors, config)) => {
                self.tensors = tensors;
                Translation::ToFolder(self.config_file(config)?)
            }
            Err(error) if matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::Malformed) => {
                Translation::Unknown(error.to_string())
            }
            Err(error) => return Err(error),
        };
        Ok(())
    }

    fn tensors_for_transformers(&self) -> Result<(Vec<Planned>, Metadata)> {
        let mut remaining = self.by_name();
        let factors = remaining.remove(ROPE_FACTORS).map(|planned| self.read_factors(planned)).transpose()?;
        let shape_of = |name: &str| Some(self.view().info(name).ok()?.shape());
        let (model, config) = Model::from_gguf(self.source.metadata()?, shape_of, factors.as_deref())?;
        if factors.is_none() && shape_of(ROPE_FACTORS).is_some() {
            return Err(Error::unsupported(format!(
                "the model needs the tensor '{ROPE_FACTORS}', which is left out"
            )));
        }
        if !self.settings.is_empty() {
            return Err(Error::unsupported("its weights need quantisation settings that transformers lacks"));
        }
        let mut tensors = Vec::new();
        for slot in model.slots(false) {
            let planned = self.take(&mut remaining, &slot.gguf_name, &slot)?;
            tensors.push(Planned {
                new_name: Some(slot.name),
                rows: slot.rows.reversed(),
                ..planned.clone()
            });
        }
        remaining.keys().min().map_or(Ok((tensors, config)), |name| Err(unknown_tensor(name)))
    }

    fn read_factors(&self, planned: &Planned) -> Result<Vec<f32>> {
        let tensor = self.tensor(planned)?;
        let mut factors = vec![0.0; tensor.element_count().min(MOST_FACTORS) as usize];
        tensor.read_floats(0, &mut factors)?;
        Ok(factors)
    }

    /// Its dtype is that of the matrices if they share one. The vectors are F32, but were most likely widened from it.
    fn config_file(&self, mut config: Metadata) -> Result<Vec<u8>> {
        let mut dtypes = Vec::new();
        for planned in &self.tensors {
            let info = self.view().info(&planned.name)?;
            dtypes.extend((info.shape().len() > 1).then(|| planned.cast.unwrap_or(info.dtype())));
        }
        dtypes.dedup();
        let name = match dtypes[..] {
            [DType::F16] => "float16",
            [DType::BF16] => "bfloat16",
            _ => "float32",
        };
        // transformers 4 and 5 each have their key.
        config.extend(["torch_dtype", "dtype"].map(|key| (key.into(), Value::String(name.into()))));
        let members = config.iter().map(|(key, value)| match value {
            Value::String(text) => format!("  \"{key}\": \"{text}\""),
            _ => format!("  \"{key}\": {}", text_of(value)),
        });
        Ok(format!("{{\n{}\n}}\n", members.collect::<Vec<_>>().join(",\n")).into_bytes())
    }
}
