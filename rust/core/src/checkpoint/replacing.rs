//! A checkpoint with some tensors replaced or added. Its names are looked up in the replacements first, and all else is as it was.

use std::collections::HashSet;

use super::{Checkpoint, TensorInfo};
use crate::error::{Error, Result};
use crate::tensor::Tensor;

impl Checkpoint {
    /// This checkpoint with `tensors` in place of those of the same names, or beside them. It keeps the metadata, the config
    /// and the model's other files, so [`convert`](crate::convert) makes a whole model of it.
    ///
    /// Nothing is copied, so this checkpoint and those of `tensors` must stay open. Closing the result does nothing.
    ///
    /// It is `InvalidArgument` to give quantised codes, or to replace a part of a quantised weight: the parts that are left would
    /// decode wrongly. Call it on [`dequantized`](Self::dequantized) instead.
    pub fn with(&self, tensors: impl IntoIterator<Item = (String, Tensor)>) -> Result<Self> {
        self.files.shards.shared.check_open()?;
        let tensors = Vec::from_iter(tensors);
        let weights = self.quantized_units()?.weights;
        let quantized: HashSet<_> =
            weights.iter().flat_map(|weight| weight.members.iter().chain([&weight.name])).collect();
        if let Some((name, _)) =
            tensors.iter().find(|(name, tensor)| quantized.contains(name) || tensor.is_codes())
        {
            let message = "the parts of a quantised weight cannot be replaced or added; use dequantized() for both sides";
            return Err(Error::invalid_argument(message).in_file(self.path()).in_tensor(name));
        }
        let given_before = self.replacements.iter().chain([self]).map(|part| part.files.given.len()).sum();
        let mut result = self.clone();
        result.replacements.push(Self::of_given(tensors, given_before)?);
        Ok(result)
    }

    /// Whether one of its dequantised weights has been replaced, so that the listing no longer shows it as such.
    pub(crate) fn replaces_quantized_weight(&self) -> Result<bool> {
        let mut infos = self.listing()?.iter().map(|location| self.info_at(*location));
        Ok(infos.any(|info| info.quantization().is_some() && self.replacement_of(info.name()).is_some()))
    }

    /// The newest of its replacements that has `name`.
    pub(super) fn replacement_of(&self, name: &str) -> Option<&Self> {
        self.replacements.iter().rfind(|given| given.files.shards.is_known(&given.full_name(name)))
    }

    /// Those of its `own` tensors that have not been replaced, and then the given ones.
    pub(super) fn after_replacing<'a>(&'a self, mut own: Vec<TensorInfo<'a>>) -> Result<Vec<TensorInfo<'a>>> {
        for given in &self.replacements {
            own.retain(|info| !given.files.shards.is_known(&given.full_name(info.name())));
            own.extend(given.tensors()?);
        }
        Ok(own)
    }
}
