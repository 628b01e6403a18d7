//! The weights that a folder's `config.json` names, which transformers loads in place of any others.

use std::path::{Path, PathBuf};

use crate::catalog::{Value, parse_object};
use crate::checkpoint::observed::Observed;
use crate::error::{Error, ErrorKind, Result};
use crate::limits;
use crate::shard::paths;
use crate::store::Kind;
use crate::support::json::without_byte_order_mark;
use crate::support::text::excerpt;

pub(super) const CONFIG: &str = "config.json";
const KEY: &str = "transformers_weights";

/// The text of the config at `path`. It is empty if that is a link to nothing, or too long to be a config.
pub(super) fn read(path: &Path, observed: &mut Observed) -> Result<Vec<u8>> {
    match observed.open(path.to_owned())?.source.filter(|source| source.size() <= limits::CONFIG_BYTES) {
        Some(source) => source.read_vec("the config", 0, source.size()).map_err(|error| error.in_file(path)),
        None => Ok(Vec::new()),
    }
}

/// The file that `text`, the config at `path`, names. It must be there.
pub(super) fn weights(path: &Path, text: Vec<u8>, observed: &Observed) -> Result<Option<PathBuf>> {
    let Some(name) = name_in(text).map_err(|error| error.in_file(path))? else { return Ok(None) };
    let weights = paths::beside(path, &name, observed.store);
    if observed.store.kind(&weights) == Some(Kind::File) {
        return Ok(Some(weights));
    }
    let message = format!(
        "its {KEY} names '{}', which is missing; finish the download, or open other weights by their own path",
        excerpt(&name)
    );
    Err(Error::new(ErrorKind::MissingFile, message).in_file(path).with_paths(vec![weights]))
}

fn name_in(text: Vec<u8>) -> Result<Option<String>> {
    let text = without_byte_order_mark(text);
    let readable = String::from_utf8_lossy(&text);
    let has_key = readable.contains(KEY);
    // Few configs have the key, and some are long. JSON can also spell its letters with escapes.
    if !has_key && !readable.contains("\\u00") {
        return Ok(None);
    }
    let config = match parse_object("the config", &text) {
        // That damage concerns only those who ask for the config.
        Err(_) if !has_key => return Ok(None),
        parsed => parsed?,
    };
    match config.get(KEY) {
        None | Some(Value::Null) => Ok(None),
        Some(Value::String(name)) => paths::relative(name)
            .map(Some)
            .map_err(|error| error.with_note(&format!("it is the value of {KEY}"))),
        Some(_) => Err(Error::malformed(format!("its {KEY} is not the name of a file"))),
    }
}
