//! What a checkpoint can say about its quantised weights without being dequantised.

use super::Checkpoint;
use super::files::Files;
use super::shards::Location;
use crate::error::Result;
use crate::quantized::codes::{self, ScaledModules};
use crate::quantized::{self, InModel};
use crate::support::text::excerpt;
use crate::tensor::Tensor;

impl Files {
    /// Whether the stored values are not the weights. This reads the settings, but no other header and no data.
    pub(super) fn holds_codes(&self, location: Location) -> bool {
        let stored = self.in_model(location);
        if !needs_a_look(stored) {
            return false;
        }
        match self.recognized(location) {
            Ok(recognized) => recognized.why_codes(stored).is_some(),
            // The stored view works whatever state the settings are in.
            Err(_) => {
                codes::could_have_lost_scales(&stored.entry.name, stored.entry.dtype)
                    || ScaledModules::default().scales_beside(stored).is_some()
            }
        }
    }
}

/// In GGUF, and in a copy of it, floats may be rotated too.
fn needs_a_look(stored: InModel) -> bool {
    codes::may_be_codes(stored)
        || stored.shard.format.name == "gguf"
        || quantized::has_own_settings(stored.shard)
}

impl Checkpoint {
    /// Whether `tensor`, which this view lists as `name`, holds codes that must not pass for weights.
    pub(super) fn gives_codes(&self, name: &str, tensor: &Tensor) -> Result<bool> {
        // This spares a plain tensor a second lookup.
        let own = tensor.stored().filter(|_| self.files.given.is_empty());
        let own =
            own.map(|stored| InModel { model: &*self.files, shard: stored.shard(), entry: stored.entry() });
        if self.is_dequantized || own.is_some_and(|stored| !needs_a_look(stored)) {
            return Ok(false);
        }
        Ok(self.files.holds_codes(self.locate(name)?))
    }

    /// The scheme whose codes this view lists as they are stored, if there is one. This reads every header.
    pub(crate) fn stored_scheme(&self) -> Result<Option<String>> {
        if self.is_dequantized {
            return Ok(None);
        }
        let files = &*self.files;
        let Some(&codes) = self.listing()?.iter().find(|location| files.holds_codes(**location)) else {
            return Ok(None);
        };
        let found = files.names_for_codes(codes).find_map(|name| files.find_at(&name, codes).ok().flatten());
        let declared = || quantized::method_of(files, files.shards.shard_of(codes)).ok().flatten();
        let scheme = found.map(|found| found.logical.quantization.scheme().to_owned()).or_else(declared);
        Ok(Some(excerpt(scheme.as_deref().unwrap_or("quantised")).to_owned()))
    }

    /// For the error about an unknown name: how it relates to the other view's names, if it does.
    pub(super) fn hint_about_parts(&self, name: &str) -> Option<String> {
        if self.is_dequantized {
            let owner = self.files.owner_of(name).ok()??;
            return Some(format!("it is stored, but as one of the parts of '{}'", excerpt(&owner)));
        }
        self.files.find_logical(name).ok()??;
        Some("it is stored as quantised parts, and dequantized() (--dequantize) has it".to_owned())
    }
}
