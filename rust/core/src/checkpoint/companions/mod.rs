//! The files that make a folder of weights a model: its config, its tokenizer, its other parts and the like.

mod listing;
mod remains;
mod roles;
#[cfg(test)]
mod tests;
mod walk;

use std::cell::LazyCell;
use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use self::listing::Sorting;
pub use self::listing::companion_files;
pub(crate) use self::remains::Remains;
use self::roles::Role;
use self::walk::Walk;
use super::{Checkpoint, SETTINGS_FILES, opening};
use crate::catalog::Metadata;
use crate::error::{Error, Result};
use crate::shard::Origin;
use crate::store::{Kind, Store};

/// A tensor's name and shape.
type Signature = (String, Vec<u64>);

/// A file of a model, other than its chosen weights.
pub(crate) struct Companion {
    /// Its path from the model's folder, with `/` between the parts.
    pub name: String,
    pub origin: Origin,
}

/// Whether a file of this name makes its folder that of a model.
pub(crate) fn is_config(name: &str) -> bool {
    SETTINGS_FILES.contains(&name)
        || ["adapter_config.json", "modules.json", "open_clip_config.json"].contains(&name)
}

/// The stem that a library expects of the weights file `name` as safetensors, if a library knows that name.
pub(crate) fn library_stem(name: &str) -> Option<&'static str> {
    roles::library_stem(&listing::family_of(name))
}

impl Checkpoint {
    /// The `config.json` beside the weights, if there is one.
    pub fn config(&self) -> Result<Option<&Metadata>> {
        self.files.shards.shared.check_open()?;
        Ok(self.files.side_files.get("config.json", self.store())?.map(|(_, pairs)| pairs))
    }

    /// The folder of its model, unless it is in memory. That is the config's, which may name weights in a subfolder.
    pub(crate) fn folder(&self) -> Option<&Path> {
        let config = self.files.side_files.opened("config.json");
        config.map_or(self.path(), |config| &config.path).parent().filter(|_| self.store().has_folders())
    }

    /// The folder of its model, if that is on the local disk.
    pub(crate) fn local_folder(&self) -> Option<&Path> {
        self.folder().filter(|_| self.store().is_local())
    }

    /// The file's name if it was opened by one, and `None` if by its folder.
    pub(crate) fn opened_name(&self) -> Option<&std::ffi::OsStr> {
        self.path().file_name().filter(|_| !self.files.is_whole_folder)
    }

    pub(crate) fn is_dequantized_view(&self) -> bool {
        self.is_dequantized
    }

    /// Its index and its shards, as paths from its folder.
    pub(crate) fn weights_files(&self) -> Vec<String> {
        let Some(folder) = self.folder() else { return Vec::new() };
        let paths = [self.path()].into_iter().chain(self.shards());
        paths.filter_map(|path| Some(walk::with_slashes(path.strip_prefix(folder).ok()?))).collect()
    }

    /// The other files of its model, without any in the local folder `left_out`. A lone file that has no config beside it
    /// is in no model's folder, and has none.
    pub(crate) fn companions(&self, left_out: &Path) -> Result<Vec<Companion>> {
        let Some(folder) = self.folder() else { return Ok(Vec::new()) };
        let weights = self.weights_files();
        let is_whole_folder = self.files.is_whole_folder || listing::stands_for_folder(&weights[0]);
        let files = Walk::new(self.store(), is_whole_folder).without(left_out).files_below(folder)?;
        let mut listing: Vec<_> = files.iter().map(String::as_str).collect();
        // These were opened with the weights, and belong to them even if the folder has changed since.
        listing.extend(SETTINGS_FILES.iter().filter(|name| self.opened_settings(name).is_some()));
        listing.sort_unstable();
        listing.dedup();
        if !is_whole_folder && !listing.iter().any(|name| is_config(name)) {
            return Ok(Vec::new());
        }

        // The first name tells which folder is the model's, even if the weights lie below that.
        let first = weights[0].rsplit('/').next();
        let weights: Vec<_> = first.into_iter().chain(weights.iter().map(String::as_str)).collect();
        let Sorting { mut companions, other_models } = Sorting::of(&listing, &weights, is_whole_folder);
        // Where a name cannot tell a part of the model from a copy of it, the tensors do.
        let own = LazyCell::new(|| self.signatures());
        companions.retain(|name| !is_weights_beside(name) || !self.repeats(name, &own));
        for subfolder in other_models.into_iter().filter(|subfolder| !self.repeats(subfolder, &own)) {
            companions.extend(Sorting::of_part(&listing, subfolder));
        }
        let open = |name: &str| match self.opened_settings(name) {
            Some(origin) => Ok(origin.clone()),
            None if name.contains(char::REPLACEMENT_CHARACTER) => {
                let message = "a file of the model has a name that is not UTF-8; rename or remove it";
                Err(Error::unsupported(message).in_file(&folder.join(name)))
            }
            None => Origin::open(folder.join(name), self.store()),
        };
        companions.into_iter().map(|name| Ok(Companion { name: name.into(), origin: open(name)? })).collect()
    }

    /// The other weights files in its folder that hold quantised codes.
    pub(crate) fn quantized_neighbours(&self) -> Result<Vec<String>> {
        let Some(folder) = self.folder() else { return Ok(Vec::new()) };
        let own: HashSet<_> = self.weights_files().into_iter().collect();
        let files = self.store().list(folder)?.into_iter().filter(|(_, kind)| *kind == Kind::File);
        let mut names: Vec<_> = files.filter_map(|(name, _)| name.into_string().ok()).collect();
        names.retain(|name| is_weights_beside(name) && !own.contains(name));
        let has_codes = |other: Self| other.quantized_units().map_or(true, |units| !units.weights.is_empty());
        names.retain(|name| self.open_beside(name).is_some_and(has_codes));
        names.sort_unstable();
        Ok(names)
    }

    /// The name and the shape of each tensor, stored or dequantised, also without the start of the name: an earlier
    /// conversion may have dropped a prefix.
    fn signatures(&self) -> HashSet<Signature> {
        let mut signatures = HashSet::new();
        for is_dequantized in [false, true] {
            let view = Self { is_dequantized, prefix: None, ..self.stored() };
            for info in view.tensors().unwrap_or_default() {
                let starts = info.name().match_indices('.').map(|(dot, _)| dot + 1).take(2);
                let names = [0].into_iter().chain(starts).map(|start| &info.name()[start..]);
                signatures.extend(names.map(|name| (name.to_owned(), info.shape().to_vec())));
            }
        }
        signatures
    }

    /// Whether most tensors of the file or subfolder `name` are among the `known` ones.
    fn repeats(&self, name: &str, known: &HashSet<Signature>) -> bool {
        let Some(other) = self.open_beside(name) else { return false };
        let tensors = other.tensors().unwrap_or_default();
        let repeated =
            tensors.iter().filter(|info| known.contains(&(info.name().into(), info.shape().into())));
        repeated.count() * 2 > tensors.len()
    }

    /// `None` if it is no checkpoint that can be read.
    fn open_beside(&self, name: &str) -> Option<Self> {
        let shared = Arc::clone(&self.files.shards.shared);
        opening::open(self.folder()?.join(name), shared).ok().map(Self::over)
    }

    fn opened_settings(&self, name: &str) -> Option<&Origin> {
        self.files.side_files.opened(name).filter(|origin| origin.source.is_some())
    }

    fn store(&self) -> &dyn Store {
        &*self.files.shards.shared.store
    }
}

fn is_weights_beside(name: &str) -> bool {
    !name.contains('/') && matches!(Role::of(name), Role::Weights(_))
}
