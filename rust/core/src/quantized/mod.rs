//! Weights that are stored as several tensors: codes, scales and perhaps more. See `docs/quantized.md`.
//!
//! A scheme only describes. It finds the parts of one weight by their names, checks their shapes against its settings,
//! and returns a [`Weight`](weight::Weight), which decodes for all schemes alike.
//!
//! Nothing that bears on a weight is ignored, so that a writer which we have never seen gives a refusal and not wrong
//! numbers. `keys`, `neighbours` and `codes` each apply that rule to one kind of evidence.
//!
//! | File | Job |
//! | --- | --- |
//! | `schemes` | one file for each scheme, and the table of them |
//! | `sources` | finds a model's settings, in the files beside its weights or in their header |
//! | `settings` | typed access to them |
//! | `keys` | refuses a setting that may change the weights and is not known |
//! | `neighbours` | refuses a weight that lies beside a tensor which is not known |
//! | `codes` | tells codes from plain tensors, whether or not a scheme knows them |
//! | `parts` | finds and checks the parts of one weight |
//! | `packed` | reads a rectangle of a part as floats, however it is packed |
//! | `scales` | the same for scales that are themselves scaled |
//! | `weight` | `(code − zero point) × scale + bias` |

#![forbid(unsafe_code)]

pub(crate) mod codes;
mod keys;
mod neighbours;
mod packed;
mod parts;
mod scales;
mod schemes;
mod settings;
mod sources;
mod weight;

use std::path::PathBuf;
use std::sync::Arc;

use self::codes::ScaledModules;
pub(crate) use self::keys::is_switched_on;
pub(crate) use self::neighbours::is_harmless_leaf;
use self::parts::Parts;
use self::schemes::{Described, FAMILIES, Family, Scheme};
use self::sources::Declared;
pub(crate) use self::sources::{describes_codes, has_own_settings};
use crate::catalog::{Entry, Metadata, Quantization, Shape, Value};
use crate::error::{Error, Result};
use crate::shard::Shard;
use crate::support::text::excerpt;
use crate::tensor::{Derivation, Tensor};

/// The names that start with some prefix. One may come twice.
pub(crate) type Names<'a> = Box<dyn Iterator<Item = &'a str> + 'a>;

/// What a checkpoint stores.
pub(crate) trait StoredModel {
    /// Whether it is known to have a tensor of this name. This reads no header.
    fn has(&self, name: &str) -> bool;

    /// The names that it is known to have and that start with `prefix`. This reads no header.
    fn names_under<'a>(&'a self, prefix: &'a str) -> Names<'a>;

    /// This reads one header if it [`has`](Self::has) the name, and otherwise all of them.
    fn tensor(&self, name: &str) -> Result<Option<Tensor>>;

    /// A JSON object in a file beside the weights, and its path.
    fn side_file(&self, name: &str) -> Result<Option<(PathBuf, &Metadata)>>;

    /// Whether it is known to lack tensors whose names are not known, as one shard of several does.
    fn is_partial(&self) -> bool;

    /// The shard that holds the metadata of a format with no index.
    fn first_shard(&self) -> Option<&Shard>;
}

/// A stored tensor in its surroundings.
#[derive(Clone, Copy)]
pub(crate) struct InModel<'a> {
    pub model: &'a dyn StoredModel,
    pub shard: &'a Shard,
    pub entry: &'a Entry,
}

impl<'a> InModel<'a> {
    /// A tensor that the index omits still counts if it lies in the same shard.
    fn has(&self, name: &str) -> bool {
        self.model.has(name) || self.shard.position_of(name).is_some()
    }

    pub(crate) fn names_under<'b>(&self, prefix: &'b str) -> impl Iterator<Item = &'b str>
    where
        'a: 'b,
    {
        let entries = &self.shard.catalog.entries;
        let from_first = &entries[entries.partition_point(|entry| *entry.name < *prefix)..];
        let in_shard = from_first.iter().map(|entry| entry.name.as_str());
        in_shard.take_while(move |name| name.starts_with(prefix)).chain(self.model.names_under(prefix))
    }
}

/// The schemes that apply to one shard of a model.
pub(crate) struct Recognized {
    /// Those whose weights are marked as theirs. Then the one that the settings name, or else every one that can do
    /// without settings.
    schemes: Vec<(&'static Family, Box<dyn Scheme>)>,
    declared: Declared,
    scaled_modules: ScaledModules,
}

/// A weight as the unquantised model has it.
pub(crate) struct Logical {
    pub name: String,
    pub shape: Shape,
    pub quantization: Quantization,
}

/// A logical tensor whose parts have been found and checked.
pub(crate) struct Found {
    pub logical: Logical,
    described: Described,
    parts: Vec<Tensor>,
}

impl Recognized {
    pub(crate) fn new(model: &dyn StoredModel, shard: &Shard) -> Result<Self> {
        let declared = Declared::of(model, shard)?;
        let mut schemes = schemes::self_describing(shard)?;
        match declared.family()? {
            Some((family, settings)) => schemes.push((family, (family.configure)(&settings)?)),
            None => schemes
                .extend(FAMILIES.iter().filter_map(|family| Some((*family, (family.without_config?)())))),
        }
        // A copy in another format may have ggml's blocks too.
        if !declared.is_gguf() {
            schemes.push(schemes::ggml::without_settings());
        }
        Ok(Self { schemes, declared, scaled_modules: ScaledModules::default() })
    }

    /// The logical tensor of this name, if `codes` is where a scheme keeps its codes.
    pub(crate) fn find(&self, name: &str, codes: InModel) -> Result<Option<Found>> {
        for (family, scheme) in &self.schemes {
            let mut parts = Parts::new(name, codes);
            let described = self.describe(&**scheme, &mut parts).map_err(|error| parts.named(error))?;
            if let Some(described) = described {
                return Ok(Some(Found::new(name, family, described, parts)));
            }
        }
        Ok(None)
    }

    fn describe(&self, scheme: &dyn Scheme, parts: &mut Parts) -> Result<Option<Described>> {
        let Some(mut described) = scheme.describe(parts)? else { return Ok(None) };
        parts.check_name_is_free()?;
        parts.check_neighbours(|name| scheme.is_harmless(name))?;
        if scheme.replaces_conv1d() && self.declared.is_conv1d(parts.name) && described.shape.len() == 2 {
            described.is_transposed ^= true;
        }
        Ok(Some(described))
    }

    /// The names of the logical tensors of which the stored one called `name` may be a part.
    pub(crate) fn possible_owners<'a>(&'a self, name: &'a str) -> impl Iterator<Item = String> + 'a {
        let own = |(family, scheme): &'a (&Family, Box<dyn Scheme>)| {
            family.possible_owners(name).chain(scheme.owner_of(name))
        };
        self.schemes.iter().flat_map(own)
    }

    /// Why the values of a stored tensor are not weights, if they are not. This goes by names, and reads nothing.
    pub(crate) fn why_codes(&self, stored: InModel) -> Option<String> {
        if let Some(cause) = self.schemes.iter().find_map(|(_, scheme)| scheme.why_codes(stored)) {
            return Some(cause);
        }
        let Entry { name, dtype, .. } = stored.entry;
        if !codes::may_be_codes(stored) || self.declared.is_gguf() && codes::is_small_float(*dtype) {
            return None;
        }
        let method = self.declared.method_of_model();
        if let Some(scales) = self.scaled_modules.scales_beside(stored) {
            let cause = match method {
                Some(method) => format!("in a layout that is not known for {method}"),
                None => "and no config.json beside the weights says how they were quantised".to_owned(),
            };
            return Some(format!("it holds {dtype} codes beside the scales '{}', {cause}", excerpt(&scales)));
        }
        if !codes::could_have_lost_scales(name, *dtype) {
            return None;
        }
        if self.declared.is_partial {
            return Some(format!(
                "it holds {dtype} values, and comes from a part of a sharded model, so their scales may lie in a \
                 shard that is missing; open the folder with all the shards"
            ));
        }
        let is_declared = method.is_some() || self.declared.has_unnamed_settings;
        is_declared.then(|| format!("it holds {dtype} codes with no scales that are known"))
    }

    /// Refuses a stored tensor that is part of no logical one, if passing it on would give wrong weights.
    pub(crate) fn check_unclaimed(&self, stored: InModel) -> Result<()> {
        let stray = || self.schemes.iter().find_map(|(_, scheme)| scheme.why_stray(&stored.entry.name));
        match self.why_codes(stored).or_else(stray) {
            Some(cause) => Err(Error::unsupported(cause).in_tensor(&stored.entry.name)),
            None => Ok(()),
        }
    }

    /// Whether the settings tell weights apart by their names.
    pub(crate) fn names_weights(&self) -> bool {
        self.schemes.iter().any(|(_, scheme)| scheme.names_weights())
    }
}

/// The method that the model's settings name, known or not.
pub(crate) fn method_of(model: &dyn StoredModel, shard: &Shard) -> Result<Option<String>> {
    Ok(Declared::of(model, shard)?.method().map(str::to_owned))
}

/// The pair of metadata with which a copy of `shard` needs no file beside it, if it needs one.
pub(crate) fn portable_settings(model: &dyn StoredModel, shard: &Shard) -> Result<Option<(String, Value)>> {
    Ok(Declared::of(model, shard)?.into_pair())
}

impl Found {
    fn new(name: &str, family: &Family, described: Described, parts: Parts) -> Self {
        let mut shape = described.shape.clone();
        let mut block_shape = described.weight.block_shape();
        if described.is_transposed {
            let rank = shape.len();
            shape.swap(rank - 2, rank - 1);
            block_shape.reverse();
        }
        let (names, parts) = parts.into_taken().map(|(role, name, part)| ((role, name), part)).unzip();
        let quantization =
            Quantization { scheme: family.name, bits: described.weight.bits(), block_shape, parts: names };
        Self { logical: Logical { name: name.to_owned(), shape, quantization }, described, parts }
    }

    /// The stored name of its codes.
    pub(crate) fn codes_name(&self) -> &str {
        &self.logical.quantization.parts[0].1
    }

    pub(crate) fn has_part(&self, name: &str) -> bool {
        self.logical.quantization.parts().any(|(_, part)| part == name)
    }

    pub(crate) fn into_tensor(self) -> Result<Tensor> {
        let Described { shape, is_transposed, weight, rotation } = self.described;
        let roles = self.logical.quantization.parts.iter().map(|(role, _)| *role);
        let derivation: Arc<dyn Derivation> = match rotation {
            Some(group) => Arc::new(weight::Unrotated { weight, group }),
            None => Arc::new(weight),
        };
        let as_stored = Tensor::derived(self.logical.name, &shape, roles.zip(self.parts), derivation);
        let rank = shape.len();
        if is_transposed { as_stored.transpose(rank - 2, rank - 1) } else { Ok(as_stored) }
    }
}
