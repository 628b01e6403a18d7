//! What a conversion must keep together, so that quantised weights still decode afterwards.

use std::collections::{BTreeMap, BTreeSet};

use super::Checkpoint;
use super::files::Files;
use super::logical::is_refusal;
use super::shards::Location;
use crate::catalog::{Metadata, Value};
use crate::error::{Error, ErrorKind, Result};
use crate::quantized::codes::{self, ScaledModules};
use crate::quantized::{self, Recognized};

/// The stored tensors that mean something only together. Names are those of the view that was asked.
#[derive(Default)]
pub(crate) struct Units {
    pub weights: Vec<Unit>,
    /// Tensors that speak for the whole model, and go wherever one of `weights` goes.
    pub markers: Vec<String>,
}

/// One weight that is stored as codes, whether or not it can be decoded.
pub(crate) struct Unit {
    /// Its name in the dequantised view.
    pub name: String,
    /// The stored tensors that bear on its values, the codes first.
    pub members: Vec<String>,
    /// The plain tensor that alone shows how many of the stored rows are padding.
    pub bias: Option<String>,
}

/// What decodes the weights of a checkpoint, apart from its tensors.
#[derive(Default)]
pub(crate) struct PortableSettings {
    /// With these pairs in its header, a copy of the tensors decodes with no file beside it.
    pub metadata: Metadata,
    /// Whether they tell weights apart by their names, which then must not change.
    pub names_weights: bool,
}

impl Checkpoint {
    /// The quantised weights that this view lists as they are stored. This reads every header.
    pub(crate) fn quantized_units(&self) -> Result<Units> {
        if self.is_dequantized {
            return Ok(Units::default());
        }
        let files = &*self.files;
        let mut units = Units::default();
        // Nothing says which tensors of such a module belong together, so all of them do.
        let mut refused = BTreeMap::<String, Unit>::new();
        for &location in self.listing()?.iter().filter(|location| files.holds_codes(**location)) {
            if let Some(unit) = files.decodable_unit(location)? {
                units.weights.push(unit);
                continue;
            }
            let stored = files.in_model(location);
            let name = codes::logical_name(&stored.entry.name).unwrap_or_else(|| stored.entry.name.clone());
            refused.entry(codes::surroundings(&name).to_owned()).or_insert_with_key(|prefix| {
                let others: BTreeSet<_> =
                    stored.names_under(prefix).filter(|other| *other != stored.entry.name).collect();
                let members =
                    [stored.entry.name.as_str()].into_iter().chain(others).map(str::to_owned).collect();
                Unit { name, members, bias: None }
            });
        }
        units.weights.extend(refused.into_values());
        let entries = self.listing()?.iter().map(|location| files.shards.entry(*location));
        units.markers =
            entries.filter(|entry| codes::is_marker(entry)).map(|entry| entry.name.clone()).collect();

        let names = units
            .weights
            .iter_mut()
            .flat_map(|unit| unit.members.iter_mut().chain(&mut unit.bias).chain([&mut unit.name]));
        names.chain(&mut units.markers).try_for_each(|name| self.make_relative(name))?;
        Ok(units)
    }

    fn make_relative(&self, name: &mut String) -> Result<()> {
        if !name.starts_with(self.prefix()) {
            let message =
                "it belongs to a quantised weight of this scope, but lies outside it; convert dequantized()";
            return Err(Error::invalid_argument(message).in_file(self.path()).in_tensor(name));
        }
        name.drain(..self.prefix().len());
        Ok(())
    }

    /// The settings that go with a copy of this view. There are none if its tensors are plain weights without them.
    pub(crate) fn quantization_settings(&self) -> Result<PortableSettings> {
        let mut settings = PortableSettings::default();
        let files = &*self.files;
        let listing = self.listing()?;
        let scaled_modules = ScaledModules::default();
        // GGUF's FP8 is a plain weight even beside the scale of its inputs, which only the settings tell of a copy.
        let needs_settings = |location: &&Location| match files.holds_codes(**location) {
            true => !self.is_dequantized,
            false => scaled_modules.scales_beside(files.in_model(**location)).is_some(),
        };
        let with_codes = listing.iter().filter(needs_settings);
        let mut by_shard: BTreeMap<_, _> = with_codes.map(|location| (location.shard, *location)).collect();
        // Settings that are not supported may speak of floats too, as those of a rotated model do.
        let is_unsupported = |first: &&Location| {
            files.recognized(**first).is_err_and(|error| error.kind() == ErrorKind::Unsupported)
        };
        by_shard.extend(listing.first().filter(is_unsupported).map(|first| (first.shard, *first)));
        for location in by_shard.into_values() {
            let shard = files.shards.shard_of(location);
            let marks =
                shard.catalog.metadata.iter().filter(|(key, value)| quantized::describes_codes(key, value));
            settings.metadata.extend(marks.map(|(key, value)| (key.clone(), value.clone())));
            settings.metadata.extend(quantized::portable_settings(files, shard)?);
            settings.names_weights |= files.recognized(location).is_ok_and(Recognized::names_weights);
        }
        // torchao describes each weight under its name.
        settings.names_weights |= settings.metadata.contains_key("tensor_names");
        if settings.names_weights && !self.prefix().is_empty() {
            let message =
                "its quantisation settings name its weights, and a scope renames them; convert dequantized()";
            return Err(Error::invalid_argument(message).in_file(self.path()));
        }
        Ok(settings)
    }

    /// Whether a pair of its metadata describes codes, and so would be untrue of a dequantised copy.
    pub(crate) fn describes_quantization(key: &str, value: &Value) -> bool {
        quantized::describes_codes(key, value)
    }
}

impl Files {
    fn decodable_unit(&self, codes: Location) -> Result<Option<Unit>> {
        for name in self.names_for_codes(codes) {
            match self.find_at(&name, codes) {
                Ok(None) => {}
                Ok(Some(found)) => {
                    let members =
                        found.logical.quantization.parts().map(|(_, part)| part.to_owned()).collect();
                    let is_padded = found.logical.quantization.scheme() == "comfyui"
                        && found.logical.shape.first() != self.shards.entry(codes).shape.first();
                    let bias = name.strip_suffix("weight").map(|module| format!("{module}bias"));
                    let bias = bias.filter(|bias| is_padded && self.shards.is_known(bias));
                    return Ok(Some(Unit { name, members, bias }));
                }
                Err(error) if is_refusal(&error) || error.kind() == ErrorKind::MissingFile => break,
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }
}
