//! A conversion whose target is one file, or its shards.

use std::fs;
use std::path::{Path, PathBuf};

use twox_hash::XxHash3_64;

use super::convert::Conversion;
use super::copying::{Copying, Progress};
use super::plan::{Codes, Plan};
use super::request::{self, Request, is_same_folder};
use super::{config, target};
use crate::checkpoint::Checkpoint;
use crate::error::{Error, Result};
use crate::formats::safetensors;
use crate::sink::options::{USE_DEQUANTIZED, WriteOptions};
use crate::sink::staging::{HIDDEN_PREFIX, step};
use crate::sys;

pub(super) fn convert(plan: &Plan, target: &Path) -> Result<PathBuf> {
    if !plan.settings.is_empty() && target::is_tenso(target::format_of(target)?) {
        return Err(Error::unsupported(format!(
            "Tenso cannot hold the settings that decode quantised weights; convert {USE_DEQUANTIZED}"
        )));
    }
    let folder = folder_of(target)?;
    let is_in_place = replaces_source(plan.source, &folder, target);
    if is_in_place && plan.codes.are_gone() {
        config::check_none_declares_quantization(&folder)?;
    }
    let mut metadata = plan.metadata()?;
    metadata.extend(plan.settings.clone());
    let copying = Copying::start(plan, target, metadata, plan.options.shard_size_in_bytes)?;
    let mut progress = Progress::start(plan.options, copying.source_bytes)?;
    let writer = copying.run(&mut progress)?;

    let note = Note::about(target)?;
    if is_in_place && plan.options.dropped_prefix.is_some() {
        note.write(plan, &folder)?;
    }
    let published = writer.commit();
    note.remove();
    let published = published?;
    if plan.codes == Codes::Kept && !target::is_gguf(target) {
        log::warn!(
            "{}: its weights are still quantised codes and scales, which other libraries can decode only with the \
             source's config; to write the weights themselves, convert {USE_DEQUANTIZED}",
            published.display()
        );
    }
    Ok(published)
}

/// See [`resume_conversion`](super::resume_conversion).
pub(super) fn resume(
    source: &Path,
    is_dequantized: bool,
    target: &Path,
    options: &WriteOptions,
) -> Result<Option<Conversion>> {
    let note = Note::about(target)?;
    let Some((new_names, record)) = note.read() else { return Ok(None) };
    let Some(request) = Request::in_place(source, is_dequantized, &folder_of(target)?, options) else {
        return Ok(None);
    };
    let mut roots = safetensors::roots_of(target).into_iter().filter_map(|root| Checkpoint::open(root).ok());
    let has_new_names = |found: &Checkpoint| {
        found.tensors().is_ok_and(|all| digest_of(all.iter().map(|info| info.name()).collect()) == new_names)
    };
    let Some(result) = roots.find(has_new_names) else { return Ok(None) };
    if !request.matches(&record)? {
        note.remove();
        return Err(request::finished_another());
    }
    // The shards may still have their hidden names. Writing them once more gives them their own.
    let as_it_is =
        WriteOptions { filter: None, cast: None, recipe: None, dropped_prefix: None, ..options.clone() };
    super::run_conversion(&result, target, &as_it_is).map(Some)
}

fn folder_of(target: &Path) -> Result<PathBuf> {
    let target = std::path::absolute(target)?;
    Ok(target.parent().unwrap_or(&target).to_owned())
}

fn replaces_source(source: &Checkpoint, folder: &Path, target: &Path) -> bool {
    let roots = safetensors::roots_of(target);
    source.local_folder().is_some_and(|own| is_same_folder(own, folder))
        && roots.iter().any(|root| root.file_name() == source.path().file_name())
}

/// A hidden file beside the target, for as long as a conversion that drops a prefix is replacing its own source. Of all
/// the options, only that one does harm when it is applied twice.
struct Note(PathBuf);

impl Note {
    fn about(target: &Path) -> Result<Self> {
        let name = XxHash3_64::oneshot(target.file_name().unwrap_or_default().as_encoded_bytes());
        Ok(Self(folder_of(target)?.join(format!("{HIDDEN_PREFIX}{name:016x}.request"))))
    }

    fn write(&self, plan: &Plan, folder: &Path) -> Result<()> {
        let new_names = digest_of(plan.tensors.iter().map(|tensor| plan.new_name(tensor)).collect());
        let text = serde_json::json!([new_names, Request::of(plan, folder).record(plan)]).to_string();
        self.remove();
        step()?;
        let mut file = fs::File::create_new(&self.0)?;
        let written =
            std::io::Write::write_all(&mut file, text.as_bytes()).and_then(|()| sys::sync_file(&file));
        Ok(written.inspect_err(|_| self.remove())?)
    }

    /// The digest of the result's names, and the record of the request.
    fn read(&self) -> Option<(u64, String)> {
        serde_json::from_slice(&fs::read(&self.0).ok()?).ok()
    }

    fn remove(&self) {
        // Usually there is none.
        let _ = fs::remove_file(&self.0);
    }
}

fn digest_of(mut names: Vec<&str>) -> u64 {
    names.sort_unstable();
    XxHash3_64::oneshot(serde_json::json!(names).to_string().as_bytes())
}
