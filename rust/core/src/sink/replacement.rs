//! Replaces a model's weights and its other files together.
//!
//! 1. The new files are written to the hidden subfolder `.tensormap-new`, with a list of the old files and a record of
//!    what was asked.
//! 2. That subfolder is renamed to `.tensormap-ready`. From here the new model is certain, and the folder refuses to open.
//! 3. The old files are removed, the config first, and then their list.
//! 4. The new files are moved out of the subfolder, the config last.
//! 5. The subfolder is removed, with the record.
//!
//! Steps 3 to 5 can be repeated, so the next conversion finishes a killed one. That also serves a conversion in place,
//! whose source is gone by then. Other libraries do not know the subfolder, but find no config until the model is whole.
//!
//! Names are paths from the folder, with `/` between their parts.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};

use super::staging::{Staging, folder_at, step};
use crate::error::{Error, ErrorKind, Result};
use crate::sys;

const NEW: &str = ".tensormap-new";
const READY: &str = ".tensormap-ready";
const OLD_FILES: &str = ".old-files.json";
const RECORD: &str = ".request.json";
const CONFIGS: [&str; 3] = ["config.json", "adapter_config.json", "params.json"];

/// Fails if `path`, or the folder that it lies in, is between two models.
pub(crate) fn check_settled(path: &Path) -> Result<()> {
    let folder = folder_at(path);
    if !folder.join(READY).exists() {
        return Ok(());
    }
    let message = "a conversion into this folder has not finished; if it is not running, run it again";
    Err(Error::new(ErrorKind::Io, message).in_file(folder))
}

/// Dropping it before [`publish`](Self::publish) removes what was written.
pub(crate) struct Replacement<'a> {
    staging: &'a Staging,
}

impl<'a> Replacement<'a> {
    pub(crate) fn start(staging: &'a Staging) -> Result<Self> {
        let folder = staging.path(NEW);
        step()?;
        if staging.is_only_writer() && folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        let mut builder = fs::DirBuilder::new();
        // The new files get the permissions of the old ones only once they are written.
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(false).create(folder)?;
        Ok(Self { staging })
    }

    /// Where the new files go.
    pub(crate) fn folder(&self) -> PathBuf {
        self.staging.path(NEW)
    }

    /// Checks that there is no file `name`, or that it may be replaced.
    pub(crate) fn check_free(&self, name: &str) -> Result<()> {
        check_inside(self.staging.folder(), name)?;
        self.staging.check_free(name)
    }

    /// Writes the file `name`, whose bytes `fill` passes to its argument.
    pub(crate) fn write(
        &self,
        name: &str,
        fill: impl FnOnce(&mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()>,
    ) -> Result<()> {
        step()?;
        let mut file = fs::File::create_new(with_parent(self.folder().join(name))?)?;
        fill(&mut |bytes| Ok(file.write_all(bytes)?))?;
        Ok(sys::sync_file(&file)?)
    }

    /// Gives the new file `name` the permissions of the old file of that name, or else of the first of `others` that exists.
    pub(crate) fn take_permissions(&self, name: &str, others: &[String]) -> Result<()> {
        let mut old_files = [name].into_iter().chain(others.iter().map(String::as_str));
        if cfg!(unix)
            && let Some(old) = old_files.find_map(|old| fs::metadata(self.staging.path(old)).ok())
        {
            // Some file systems have no permissions to set.
            let _ = fs::set_permissions(self.folder().join(name), old.permissions());
        }
        Ok(())
    }

    pub(crate) fn new_files(&self) -> Result<Vec<String>> {
        files_below(&self.folder())
    }

    /// `old_files` includes every file that a new one takes the name of. `record` is what [`record`] gives after a kill.
    pub(crate) fn publish(self, old_files: &[String], record: &str) -> Result<()> {
        self.write(OLD_FILES, |write| write(serde_json::json!(old_files).to_string().as_bytes()))?;
        self.write(RECORD, |write| write(record.as_bytes()))?;
        sync_folders(&self.folder(), &self.new_files()?)?;
        step()?;
        fs::rename(self.folder(), self.staging.path(READY))?;
        self.staging.sync()?;
        finish(self.staging)
    }
}

impl Drop for Replacement<'_> {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(self.folder());
    }
}

/// What the replacement that waits to be finished was asked to do, if there is one.
pub(crate) fn record(staging: &Staging) -> Option<String> {
    fs::read_to_string(staging.path(READY).join(RECORD)).ok()
}

/// Steps 3 to 5, if there is a replacement to finish.
pub(crate) fn finish(staging: &Staging) -> Result<()> {
    let folder = staging.folder();
    let ready = staging.path(READY);
    if !ready.exists() {
        return Ok(());
    }
    check_inside(folder, &format!("{READY}/{OLD_FILES}"))?;
    if let Some(mut old_files) = read_old_files(&ready.join(OLD_FILES))? {
        old_files.iter().try_for_each(|name| check_inside(folder, name))?;
        old_files.sort_by_key(|name| !CONFIGS.contains(&&**name));
        staging.remove_all(&old_files)?;
        sync_folders(folder, &old_files)?;
        for subfolder in subfolders_of(&old_files).iter().rev() {
            // One that still holds something stays.
            let _ = fs::remove_dir(folder.join(subfolder));
        }
        step()?;
        fs::remove_file(ready.join(OLD_FILES))?;
        sys::sync_folder(&ready)?;
    }
    let mut new_files = files_below(&ready)?;
    new_files.retain(|name| name != RECORD);
    new_files.sort_by_key(|name| CONFIGS.contains(&&**name));
    for name in &new_files {
        check_inside(folder, name)?;
        step()?;
        fs::rename(ready.join(name), with_parent(staging.path(name))?)?;
    }
    sync_folders(folder, &new_files)?;
    step()?;
    fs::remove_dir_all(&ready)?;
    staging.sync()
}

/// `None` if they have been removed.
fn read_old_files(path: &Path) -> Result<Option<Vec<String>>> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        outcome => outcome?,
    };
    serde_json::from_slice(&bytes).map_err(|_| Error::malformed("this is not a list of files").in_file(path))
}

/// Fails if changing `name` would change something outside `folder`, through `..` or a subfolder that is a link.
fn check_inside(folder: &Path, name: &str) -> Result<()> {
    if !Path::new(name).components().all(|part| matches!(part, Component::Normal(_))) {
        return Err(Error::malformed(format!("'{name}' is not a file in the folder")).in_file(folder));
    }
    let mut subfolders = Path::new(name).ancestors().skip(1).filter(|path| !path.as_os_str().is_empty());
    let is_no_folder =
        |path: &&Path| fs::symlink_metadata(folder.join(path)).is_ok_and(|found| !found.is_dir());
    match subfolders.find(is_no_folder) {
        Some(path) => {
            let message = "it is a link or a file, where the conversion needs a folder of its own";
            Err(Error::new(ErrorKind::Io, message).in_file(&folder.join(path)))
        }
        None => Ok(()),
    }
}

/// Creates the folder that `path` lies in.
fn with_parent(path: PathBuf) -> io::Result<PathBuf> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    Ok(path)
}

/// Each comes after the folders that it lies in.
fn subfolders_of(names: &[String]) -> BTreeSet<&str> {
    names.iter().flat_map(|name| name.match_indices('/').map(|(end, _)| &name[..end])).collect()
}

/// Syncs `folder`, and those of its subfolders in which `names` lie.
fn sync_folders(folder: &Path, names: &[String]) -> Result<()> {
    step()?;
    let subfolders = subfolders_of(names).into_iter().map(|subfolder| folder.join(subfolder));
    subfolders.filter(|path| path.exists()).try_for_each(|path| sys::sync_folder(&path))?;
    Ok(sys::sync_folder(folder)?)
}

fn files_below(folder: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if entry.file_type()?.is_dir() {
            names.extend(files_below(&entry.path())?.iter().map(|below| format!("{name}/{below}")));
        } else {
            names.push(name);
        }
    }
    Ok(names)
}
