//! What becomes of the files that a conversion finds in its target folder. They must not end up as part of the new model,
//! and none is removed unless the conversion replaces the model that it belongs to.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::Path;

use super::contents::Contents;
use crate::checkpoint::Checkpoint;
use crate::checkpoint::companions::{Remains, is_config};
use crate::error::{Error, ErrorKind, Result};
use crate::support::text::listed;
use crate::write::config::Changes;
use crate::write::plan::{Codes, Plan};

/// The files to remove, given the `old_weights` that have the new ones' names. It fails if what stays would be untrue.
pub(super) fn files_to_remove(
    plan: &Plan,
    contents: &Contents,
    folder: &Path,
    old_weights: Vec<String>,
) -> Result<Vec<String>> {
    if contents.is_in_place {
        in_place(plan, contents, folder, old_weights)
    } else if contents.has_config {
        of_replaced_model(plan, contents, folder, old_weights)
    } else {
        check_settings_stay_true(plan, folder)?;
        check_same_model(plan, folder, &old_weights)?;
        Ok(old_weights)
    }
}

/// The files whose permissions the new weights take: the old weights, or else the source's own.
pub(super) fn predecessors(plan: &Plan, contents: &Contents, old_files: &[String]) -> Vec<String> {
    let mut names: Vec<_> = old_files.iter().filter(|name| is_weights(name)).cloned().collect();
    if contents.is_in_place {
        names.extend(plan.source.weights_files().into_iter().rev());
    }
    names
}

fn is_weights(name: &str) -> bool {
    !name.contains('/') && crate::formats::by_extension(Path::new(name)).is_some()
}

fn in_place(
    plan: &Plan,
    contents: &Contents,
    folder: &Path,
    mut removed: Vec<String>,
) -> Result<Vec<String>> {
    let own = plan.source.weights_files();
    if !removed.contains(&own[0]) {
        check_same_model(plan, folder, &removed)?;
    }
    // Without their settings, the source's codes would be of no use under any name.
    if plan.codes.are_gone() && contents.declares_quantization {
        removed.extend(own);
    }
    removed.extend(contents.dropped.iter().cloned());
    Ok(removed)
}

/// The source brings its own config, so nothing of the folder's old model may stay.
fn of_replaced_model(
    plan: &Plan,
    contents: &Contents,
    folder: &Path,
    mut removed: Vec<String>,
) -> Result<Vec<String>> {
    let Remains { settings, pickled_weights, mut other_weights } = Remains::in_folder(folder, contents.stem)?;
    removed.extend(pickled_weights);
    if removed.is_empty() && !contents.names().any(|name| is_config(name) && folder.join(name).exists()) {
        // The folder holds no model that this one replaces. A config there describes an adapter's base, and not the adapter.
        if contents.stem != "adapter_model" {
            check_settings_stay_true(plan, folder)?;
        }
        return Ok(removed);
    }
    if !plan.options.overwrite {
        // Either the conversion fails on these, or they are its own from a run that was killed.
        return Ok(removed);
    }
    let replaced: HashSet<_> = contents.names().chain(removed.iter().map(String::as_str)).collect();
    let source = plan.source.local_folder().and_then(|own| fs::canonicalize(own).ok());
    let real_folder = fs::canonicalize(folder)?;
    // The source may lie in a subfolder of the target, and is no part of the old model.
    let source = source.filter(|source| source.starts_with(&real_folder));
    let is_sources =
        |name: &String| source.as_ref().is_some_and(|own| real_folder.join(name).starts_with(own));

    other_weights.retain(|name| !replaced.contains(&**name) && !is_sources(name));
    if !other_weights.is_empty() {
        let paths = other_weights.iter().map(|name| folder.join(name)).collect();
        let names = listed(other_weights.into_iter());
        let problem = format!("its old model has weights that the new one does not replace: {names}");
        return Err(mixture(&problem).with_paths(paths));
    }
    removed.extend(settings.into_iter().filter(|name| !is_sources(name)));
    Ok(removed)
}

/// The folder's own settings stay, so they must be true of the new weights.
fn check_settings_stay_true(plan: &Plan, folder: &Path) -> Result<()> {
    let has_codes = plan.codes == Codes::Kept || !plan.settings.is_empty();
    let changes = Changes { dtype: plan.options.cast, drops_quantization: !has_codes, renames_weights: true };
    if let Some(name) = changes.first_contradicted(folder)? {
        let problem =
            format!("its {name} states a dtype, a quantisation or a file that the new weights lack");
        return Err(mixture(&problem).with_paths(vec![folder.join(name)]));
    }
    let config = folder.join("config.json");
    if !plan.settings.is_empty()
        && config.exists()
        && Changes::DEQUANTIZING.first_contradicted(folder)?.is_none()
    {
        return Err(
            mixture("its config.json does not say that the weights are quantised").with_paths(vec![config])
        );
    }
    Ok(())
}

/// A config that stays describes the `old_weights`. It is true of the new ones only if they have the same tensors.
fn check_same_model(plan: &Plan, folder: &Path, old_weights: &[String]) -> Result<()> {
    let config = folder.join("config.json");
    let old = old_weights.first().filter(|_| config.exists()).map(|root| Checkpoint::open(folder.join(root)));
    let Some(Ok(old)) = old else { return Ok(()) };
    let Ok(old_tensors) = old.tensors() else { return Ok(()) };
    let old_tensors: BTreeSet<_> = old_tensors.iter().map(|info| (info.name(), info.shape())).collect();
    let mut shared = 0;
    for tensor in &plan.tensors {
        let shape = plan.view().info(&tensor.name)?.shape();
        shared += usize::from(old_tensors.contains(&(plan.new_name(tensor), shape)));
    }
    // Copies of one model can differ in a few tensors, such as tied ones.
    if shared * 10 >= old_tensors.len() * 9 {
        return Ok(());
    }
    Err(mixture("its config.json describes weights with other names or shapes").with_paths(vec![config]))
}

fn mixture(problem: &str) -> Error {
    let message = format!("{problem}; remove what no longer applies, or convert to another folder");
    Error::new(ErrorKind::AlreadyExists, message)
}
