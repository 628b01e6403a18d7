//! The JSON files of settings that lie beside the weights. Each is read when it is first needed, and then kept.
//!
//! On the local disk the usual ones are opened with the weights, so that a later replacement of the folder cannot pair one model's
//! config with another's weights.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::catalog::{Metadata, parse_object};
use crate::error::{Error, Result};
use crate::limits;
use crate::shard::{Origin, diagnosis};
use crate::store::{ReadAt, Store};
use crate::support::json::without_byte_order_mark;

/// The first two hold a model's config. The others hold only the settings of its quantisation.
pub(crate) const SETTINGS_FILES: [&str; 9] = [
    "config.json",
    "params.json",
    "hf_quant_config.json",
    "quantize_config.json",
    "quant_config.json",
    "quantization_config.json",
    "quantization_map.json",
    "quanto_qmap.json",
    "hadamard_packing.json",
];

/// Each costs a round trip on a network mount, so the rare ones are left until they are needed.
const OPENED_WITH_THE_WEIGHTS: [&str; 3] = ["config.json", "hf_quant_config.json", "quantize_config.json"];

pub(super) struct SideFiles([SideFile; SETTINGS_FILES.len()]);

struct SideFile {
    path: PathBuf,
    /// `None` if it is yet to be opened.
    origin: Option<Origin>,
    pairs: OnceLock<Option<Metadata>>,
}

impl SideFiles {
    pub(super) fn beside(weights: &Path, store: &dyn Store) -> Self {
        Self(SETTINGS_FILES.map(|name| {
            let path = weights.with_file_name(name);
            // A failure concerns only those who ask for the file, and they try again.
            let is_opened = store.is_local() && OPENED_WITH_THE_WEIGHTS.contains(&name);
            let origin = is_opened.then(|| Origin::open(path.clone(), store).ok()).flatten();
            SideFile { path, origin, pairs: OnceLock::new() }
        }))
    }

    /// The file called `name`, one of [`SETTINGS_FILES`]. A failure is not remembered.
    pub(super) fn get(&self, name: &str, store: &dyn Store) -> Result<Option<(PathBuf, &Metadata)>> {
        let SideFile { path, origin, pairs } = self.file(name);
        if pairs.get().is_none() {
            let source = match origin {
                Some(origin) => origin.source.clone(),
                None if store.has_folders() => Origin::open(path.clone(), store)?.source,
                None => None,
            };
            let read =
                source.map(|source| read(&*source)).transpose().map_err(|error| error.in_file(path))?;
            pairs.get_or_init(|| read);
        }
        Ok(pairs.get().and_then(Option::as_ref).map(|pairs| (path.clone(), pairs)))
    }

    /// The file called `name` as it was when the weights were opened, if it is one of these and was opened with them.
    pub(super) fn opened(&self, name: &str) -> Option<&Origin> {
        SETTINGS_FILES.contains(&name).then(|| self.file(name).origin.as_ref())?
    }

    fn file(&self, name: &str) -> &SideFile {
        &self.0[SETTINGS_FILES.iter().position(|known| *known == name).expect("it is one of the names")]
    }
}

fn read(source: &dyn ReadAt) -> Result<Metadata> {
    if source.size() > limits::CONFIG_BYTES {
        return Err(Error::limit("the config's size in bytes", source.size(), limits::CONFIG_BYTES));
    }
    let text = without_byte_order_mark(source.read_vec("the config", 0, source.size())?);
    parse_object("the config", &text).map_err(|error| match text.trim_ascii_start() {
        [b'{', ..] => error,
        _ => diagnosis::explain(&text[..text.len().min(diagnosis::HEAD_BYTES as usize)]).unwrap_or(error),
    })
}
