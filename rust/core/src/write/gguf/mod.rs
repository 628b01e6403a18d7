//! The parts of a plan that concern GGUF and recipes: whole models in both directions, and the type of each tensor.

mod from_gguf;
mod to_gguf;

use std::collections::HashMap;

use super::plan::{Plan, Planned};
use super::recipe::{self, Mix, Recipe};
use crate::architectures::Slot;
use crate::catalog::{Metadata, Value};
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::support::text::excerpt;

/// What becomes of the names and the settings of the source's model.
pub(super) enum Translation {
    /// They stay.
    None,
    /// It becomes a GGUF file with this metadata.
    ToGguf(Metadata),
    /// A GGUF file becomes a folder with this config.json.
    ToFolder(Vec<u8>),
    /// A GGUF file keeps its names in a folder, for this reason.
    Unknown(String),
}

impl Plan<'_> {
    /// Gives each tensor the type that the recipe or the cast asks for. A model for llama.cpp gets llama.cpp's choice.
    pub(super) fn choose_types(&mut self, recipe: Option<&'static Recipe>, is_to_gguf: bool) -> Result<()> {
        let metadata = match &self.translation {
            Translation::ToGguf(metadata) => metadata,
            _ => self.source.metadata()?,
        };
        let mix = Mix::new(metadata, self.tensors.iter().map(|tensor| self.new_name(tensor)))
            .filter(|_| is_to_gguf);
        let mut is_changed = false;
        for position in 0..self.tensors.len() {
            let planned = &self.tensors[position];
            let tensor = self.tensor(planned)?;
            let (name, dtype, shape) = (self.new_name(planned), tensor.dtype(), tensor.shape());
            let cast = match (recipe, &mix) {
                _ if planned.keeps_dtype => None,
                (Some(recipe), Some(mix)) => mix.type_for(recipe, name, dtype, shape),
                (Some(recipe), None) => recipe.base_type_for(dtype, shape),
                // llama.cpp needs its vectors, routers and the like as they are.
                (None, Some(_)) => {
                    planned.cast.filter(|_| dtype.is_quantized() || recipe::is_quantizable(name, shape))
                }
                (None, None) => planned.cast,
            };
            is_changed |= cast.is_some_and(|cast| cast != dtype);
            self.tensors[position].cast = cast;
        }

        let is_model = matches!(self.translation, Translation::ToGguf(_));
        if is_model {
            self.make_runnable(recipe.is_some())?;
        }
        if is_to_gguf && (is_changed || is_model) {
            let plain_type = || self.largest_dtype().map(|dtype| dtype.and_then(recipe::file_type_of));
            let file_type = recipe.map_or_else(plain_type, |recipe| Ok(Some(recipe.file_type)))?;
            let quantization_version = (recipe.is_some() || is_model).then_some(2);
            let pairs =
                [("general.file_type", file_type), ("general.quantization_version", quantization_version)];
            let pairs = pairs
                .into_iter()
                .filter_map(|(key, number)| Some((key.into(), Value::Integer(number?.into()))));
            self.type_keys = pairs.collect();
        }
        Ok(())
    }

    /// The dtype in which the largest tensor will be stored.
    fn largest_dtype(&self) -> Result<Option<DType>> {
        let mut largest = None;
        for planned in &self.tensors {
            let tensor = self.tensor(planned)?;
            if largest.is_none_or(|(count, _)| tensor.element_count() > count) {
                largest = Some((tensor.element_count(), planned.cast.unwrap_or(tensor.dtype())));
            }
        }
        Ok(largest.map(|(_, dtype)| dtype))
    }

    /// The tensors by the names that they would have without a translation.
    fn by_name(&self) -> HashMap<&str, &Planned> {
        self.tensors.iter().map(|tensor| (self.new_name(tensor), tensor)).collect()
    }

    /// Takes the tensor `name` out of `tensors`, and checks that it fits `slot`.
    fn take<'t>(
        &self,
        tensors: &mut HashMap<&str, &'t Planned>,
        name: &str,
        slot: &Slot,
    ) -> Result<&'t Planned> {
        let lacking = || {
            Error::unsupported(format!("the model needs the tensor '{name}', which is missing or left out"))
        };
        let planned = tensors.remove(name).ok_or_else(lacking)?;
        let tensor = self.tensor(planned)?;
        let (dtype, shape) = (tensor.dtype(), tensor.shape());
        let has_whole_rows =
            shape.last().is_some_and(|columns| columns.is_multiple_of(dtype.block_elements()));
        if shape != slot.shape {
            let message =
                format!("its shape is {shape:?}, but the model's settings make it {:?}", slot.shape);
            Err(tensor.named(Error::malformed(message)))
        } else if !recipe::is_weight(dtype)
            || !has_whole_rows
            || shape.len() == 1 && dtype.block_elements() > 1
        {
            Err(tensor.named(Error::unsupported(format!("it is {dtype}, where the model needs floats"))))
        } else {
            Ok(planned)
        }
    }
}

fn unknown_tensor(name: &str) -> Error {
    Error::unsupported(format!("the tensor '{}' is no known part of its architecture", excerpt(name)))
}
