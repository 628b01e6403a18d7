//! The small files that make a folder of weights a model: its config, its tokenizer and the like.

mod listing;
mod roles;
#[cfg(test)]
mod tests;

use std::ffi::OsStr;
use std::path::Path;

pub use self::listing::companion_files;
use super::Checkpoint;
use super::naming::{Family, keras_index_stem};
use super::observed::sorted_entries;
use crate::catalog::Metadata;
use crate::error::Result;
use crate::limits;
use crate::quantized::StoredModel;
use crate::shard::Origin;
use crate::store::Kind;

const EXTENSIONS: [&str; 11] =
    ["json", "jinja", "txt", "model", "tiktoken", "spm", "codes", "vocab", "yaml", "py", "md"];
const LICENCES: [&str; 3] = ["LICENSE", "LICENCE", "NOTICE"];

impl Checkpoint {
    pub(crate) fn companion_files<'a>(listing: &[&'a str], weights: &[&str], is_whole: bool) -> Vec<&'a str> {
        companion_files(listing, weights, is_whole)
    }

    /// The `config.json` beside the weights.
    pub(crate) fn config(&self) -> Result<Option<&Metadata>> {
        self.files.shards.shared.check_open()?;
        Ok(self.files.side_file("config.json")?.map(|(_, pairs)| pairs))
    }

    /// Visits the name and the bytes of each. Without a config the folder is not a model's, and there are none.
    pub(crate) fn for_each_companion(
        &self,
        mut visit: impl FnMut(&str, Vec<u8>) -> Result<()>,
    ) -> Result<()> {
        let store = &*self.files.shards.shared.store;
        let Some(folder) = self.path().parent().filter(|_| store.has_folders()) else { return Ok(()) };
        if self.config()?.is_none() && store.kind(&folder.join("adapter_config.json")).is_none() {
            return Ok(());
        }
        for (name, kind) in sorted_entries(folder, store)? {
            let Some(name) = name.to_str().filter(|name| kind == Kind::File && is_companion(name)) else {
                continue;
            };
            let origin = match self.files.side_files.opened(name) {
                Some(origin) => origin.clone(),
                None => Origin::open(folder.join(name), store)?,
            };
            let source = origin.source()?;
            if source.size() > limits::COMPANION_BYTES {
                log::warn!(
                    "{}: it is not copied, since it has over {} bytes",
                    origin.path.display(),
                    limits::COMPANION_BYTES
                );
                continue;
            }
            visit(
                name,
                source.read_vec("the file", 0, source.size()).map_err(|error| error.in_file(&origin.path))?,
            )?;
        }
        Ok(())
    }
}

fn is_companion(name: &str) -> bool {
    let extension = Path::new(name).extension().and_then(OsStr::to_str);
    let is_known = extension.map_or(LICENCES.contains(&name), |extension| EXTENSIONS.contains(&extension));
    let is_index = Family::of_index(name.as_ref()).is_some() || keras_index_stem(name.as_ref()).is_some();
    is_known && !is_index && !name.starts_with('.')
}
