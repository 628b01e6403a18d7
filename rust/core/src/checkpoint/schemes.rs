//! What a checkpoint can say about its quantisation scheme without being dequantised.

use super::Checkpoint;
use crate::dtype::DType;
use crate::error::Result;
use crate::quantized;
use crate::support::text::excerpt;
use crate::tensor::Tensor;

impl Checkpoint {
    /// Whether `tensor`, which this view lists as `name`, holds codes that must not pass for weights.
    pub(super) fn gives_codes(&self, name: &str, tensor: &Tensor) -> Result<bool> {
        Ok(!self.is_dequantized && self.holds_codes(name, tensor.dtype()))
    }

    /// Whether the stored tensor holds codes that lie beside their scales. This reads nothing.
    pub(crate) fn holds_codes(&self, name: &str, dtype: DType) -> bool {
        self.family_of_codes(name, dtype).is_some()
    }

    /// The scheme whose codes this view lists as they are stored, if there is one. This reads every header.
    pub(crate) fn stored_scheme(&self) -> Result<Option<String>> {
        if self.is_dequantized || !self.files.can_have_scheme() {
            return Ok(None);
        }
        let tensors = self.tensors()?;
        let by_names = tensors.iter().find_map(|info| self.family_of_codes(info.name(), info.dtype()));
        // A config may also lie beside a copy that has been dequantised.
        let could_be_codes = |dtype: DType| {
            quantized::is_small_float(dtype)
                || matches!(dtype, DType::U8 | DType::I8 | DType::I32 | DType::U32)
        };
        if by_names.is_none() && !tensors.iter().any(|info| could_be_codes(info.dtype())) {
            return Ok(None);
        }
        // The stored view works whatever state the config is in.
        let configured = quantized::method_of(&*self.files).ok().flatten();
        Ok(configured.as_deref().or(by_names).map(|name| excerpt(name).to_owned()))
    }

    /// For the error about an unknown name: how it relates to the other view's names, if it does.
    pub(super) fn hint_about_parts(&self, name: &str) -> Option<String> {
        if self.is_dequantized {
            let owner = self.files.owner_of(name).ok()??;
            return Some(format!("it is stored, but as one of the parts of '{}'", excerpt(&owner)));
        }
        self.stored_scheme().ok()??;
        self.files.find_logical(name).ok()??;
        Some("it is stored as quantised parts, and dequantized() (--dequantize) has it".to_owned())
    }

    fn family_of_codes(&self, name: &str, dtype: DType) -> Option<&'static str> {
        let (family, _) = quantized::scales_beside(&self.full_name(name), dtype, &*self.files)?;
        self.files.can_have_scheme().then_some(family)
    }
}
