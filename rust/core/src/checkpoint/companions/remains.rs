//! What of an old model would be taken for part of a new one that is written into its folder.

use std::path::Path;

use super::listing::{companion_files, family_of};
use super::roles::{self, Role};
use super::walk::Walk;
use crate::error::Result;
use crate::store::{Disk, Kind, Store};

/// Paths from the folder, with `/` between their parts.
#[derive(Default)]
pub(crate) struct Remains {
    /// Configs, tokenizers, chat templates and sentence-transformers' modules.
    pub settings: Vec<String>,
    /// The PyTorch files that the model's library loads where it finds no safetensors.
    pub pickled_weights: Vec<String>,
    /// Any other weights, exports and folders of exports.
    pub other_weights: Vec<String>,
}

impl Remains {
    /// `stem` is that of the new weights.
    pub(crate) fn in_folder(folder: &Path, stem: &str) -> Result<Self> {
        let disk = Disk::default();
        let files = Walk::new(&disk, false).files_below(folder)?;
        let listing: Vec<_> = files.iter().map(String::as_str).collect();
        let settings = companion_files(&listing, &[], false).into_iter();
        let settings = settings.filter(|name| name.contains('/') || roles::is_loaded_unasked(name));
        let mut remains = Self { settings: settings.map(String::from).collect(), ..Self::default() };

        for name in listing.into_iter().filter(|name| !name.contains('/')) {
            let family = family_of(name);
            let is_default = family.variant.is_empty() && roles::base_stem(&family.stem) == family.stem;
            let is_pickled =
                family.extension == "bin" && is_default && roles::library_stem(&family) == Some(stem);
            match Role::of(name) {
                Role::Weights(_) if is_pickled => remains.pickled_weights.push(name.to_owned()),
                Role::Weights(_) | Role::Export => remains.other_weights.push(name.to_owned()),
                _ => {}
            }
        }
        let subfolders = disk.list(folder)?.into_iter().filter(|(_, kind)| *kind == Kind::Folder);
        let subfolders = subfolders.filter_map(|(name, _)| name.into_string().ok());
        remains.other_weights.extend(subfolders.filter(|name| roles::is_export_folder(name)));
        Ok(remains)
    }
}
