//! The right to write one checkpoint, its temporary files, and the steps that publish them.
//!
//! A writer's own files lie beside the target, and their names begin with `.tensormap-<hash of the target's name>-`:
//!
//! | Rest of the name | What it is |
//! | --- | --- |
//! | `lock` | The [`WriteLock`]. Holding it proves that any other such file is that of a killed writer. |
//! | `<random>.partial` | A file that is being written, or waits for its name |
//! | `journal` | The [`Journal`], while shards are being renamed |
//! | `<name>.previous` | On Windows, a file that is being replaced in two steps |

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempPath;
use twox_hash::XxHash3_64;

use super::journal::{Journal, Leftovers};
use super::lock::WriteLock;
use super::output::Output;
use super::spelling::Spelling;
use crate::error::{Error, ErrorKind, Result};
use crate::sys;

/// How the names of a writer's temporary files begin.
pub(crate) const HIDDEN_PREFIX: &str = ".tensormap-";

const PARTIAL: &str = ".partial";
const PREVIOUS: &str = ".previous";

/// `path` if it is a folder, and otherwise the folder that it lies in.
pub(super) fn folder_at(path: &Path) -> &Path {
    if path.is_dir() { path } else { path.parent().unwrap_or(path) }
}

/// Whether a writer has set a file in or beside `path` aside, and may not yet have put the new one in its place.
pub(crate) fn is_between_renames(path: &Path) -> bool {
    let is_set_aside = |name: &str| name.starts_with(HIDDEN_PREFIX) && name.ends_with(PREVIOUS);
    let mut entries = fs::read_dir(folder_at(path)).into_iter().flatten().flatten();
    entries.any(|entry| entry.file_name().to_str().is_some_and(is_set_aside))
}

/// Comes before every change to the file system. Tests look at the folder here, or fail here.
pub(crate) fn step() -> io::Result<()> {
    #[cfg(test)]
    super::step_hook::on_step()?;
    Ok(())
}

pub(crate) struct Staging {
    folder: PathBuf,
    name: String,
    /// How the name of each temporary file begins.
    prefix: String,
    overwrite: bool,
    /// Those of the file being replaced, so that a private checkpoint stays private.
    permissions: Option<fs::Permissions>,
    spelling: Spelling,
    lock: WriteLock,
}

impl Staging {
    /// Like [`lock`](Self::lock), and fails if the file exists and may not be replaced.
    pub(crate) fn new(path: &Path, overwrite: bool) -> Result<Self> {
        let mut staging = Self::lock(path, overwrite)?;
        staging.check_replaceable(file_name(path)?)?;
        Ok(staging)
    }

    /// Locks `path`, and removes the partial files of killed writers. It fails if another writer has the lock.
    pub(crate) fn lock(path: &Path, overwrite: bool) -> Result<Self> {
        let name = file_name(path)?;
        let folder = existing_folder_of(path)?;
        // Where file systems mostly ignore case, two spellings of a target share a lock.
        let key = if cfg!(any(windows, target_os = "macos")) { name.to_lowercase() } else { name.to_owned() };
        let prefix = format!("{HIDDEN_PREFIX}{:016x}-", XxHash3_64::oneshot(key.as_bytes()));
        let lock = WriteLock::acquire(folder.join(format!("{prefix}lock"))).or_else(|error| {
            // In a folder that cannot be written, that the file exists is the more useful news.
            check_replaceable(&folder.join(name), overwrite).and(Err(error))
        })?;
        let spelling = Spelling {
            ignores_case: folder.join(format!("{prefix}LOCK")).exists(),
            names: vec![name.to_owned()],
            stem: name.rsplit_once('.').map_or(name, |(stem, _)| stem).to_owned(),
        };
        let staging =
            Self { folder, name: name.to_owned(), prefix, overwrite, permissions: None, spelling, lock };
        if staging.is_only_writer() {
            staging.restore_previous()?;
            staging.remove_all(&staging.find_hidden(PARTIAL)?)?;
        }
        sys::remove_set_aside(Some(&staging.folder));
        Ok(staging)
    }

    /// Undoes a replacement in two steps that was killed between them.
    fn restore_previous(&self) -> Result<()> {
        for hidden in self.find_hidden(PREVIOUS)? {
            let name = &hidden[self.prefix.len()..hidden.len() - PREVIOUS.len()];
            if self.path(name).exists() {
                self.remove(&hidden)?;
            } else {
                fs::rename(self.path(&hidden), self.path(name))?;
            }
        }
        Ok(())
    }

    /// Says that the writer uses these names too. See [`Spelling`].
    pub(crate) fn also_uses(&mut self, names: impl IntoIterator<Item = String>) {
        self.spelling.names.extend(names);
    }

    /// This writer's name for the file `name`.
    pub(crate) fn respell(&self, name: String) -> String {
        self.spelling.of(name)
    }

    /// The name of the target.
    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// Whether no other writer of the target can be at work. Only then may orphaned files be removed.
    pub(crate) fn is_only_writer(&self) -> bool {
        self.lock.is_held()
    }

    pub(crate) fn may_overwrite(&self) -> bool {
        self.overwrite
    }

    pub(crate) fn allow_overwrite(&mut self) {
        self.overwrite = true;
    }

    /// Checks that the file `name`, if there is one, may be replaced. New files take the permissions of the first.
    pub(crate) fn check_replaceable(&mut self, name: &str) -> Result<()> {
        let permissions = check_replaceable(&self.path(name), self.overwrite)?;
        if self.permissions.is_none() {
            self.permissions = permissions;
        }
        Ok(())
    }

    /// Checks that there is no file `name`, or that it may be replaced.
    pub(crate) fn check_free(&self, name: &str) -> Result<()> {
        check_replaceable(&self.path(name), self.overwrite).map(drop)
    }

    /// The sorted names in the folder that `wanted` accepts.
    pub(crate) fn find(&self, wanted: impl Fn(&str) -> bool) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in fs::read_dir(&self.folder)? {
            if let Ok(name) = entry?.file_name().into_string().map(|name| self.respell(name))
                && wanted(&name)
            {
                names.push(name);
            }
        }
        names.sort_unstable();
        Ok(names)
    }

    /// The hidden files of this target whose names have `ending`.
    pub(crate) fn find_hidden(&self, ending: &str) -> Result<Vec<String>> {
        self.find(|name| name.starts_with(&self.prefix) && name.ends_with(ending))
    }

    /// The shards that a writer had renamed when it was killed inside [`publish`](Self::publish). It may have renamed
    /// the root as well, in which case they are in use.
    pub(crate) fn leftovers(&self) -> Result<Leftovers> {
        match Journal::read(&self.path(&self.journal_name())) {
            Some(journal) if self.is_only_writer() => {
                Ok(journal.leftovers(&self.folder, self.find(|_| true)?))
            }
            _ => Ok(Leftovers::default()),
        }
    }

    /// Says that the [`leftovers`](Self::leftovers) have been dealt with.
    pub(crate) fn remove_journal(&self) -> Result<()> {
        let name = self.journal_name();
        if self.path(&name).exists() { self.remove(&name) } else { Ok(()) }
    }

    fn journal_name(&self) -> String {
        format!("{}journal", self.prefix)
    }

    /// A new partial file.
    pub(crate) fn create(&self) -> Result<Output> {
        step()?;
        let open = |path: &Path| File::options().read(true).write(true).create_new(true).open(path);
        let created = tempfile::Builder::new()
            .prefix(&self.prefix)
            .suffix(PARTIAL)
            .rand_bytes(10)
            .make_in(&self.folder, open)?;
        let (file, path) = created.into_parts();
        if cfg!(unix)
            && let Some(permissions) = &self.permissions
        {
            // Some file systems have no permissions to set.
            let _ = file.set_permissions(permissions.clone());
        }
        Ok(Output::new(file, path))
    }

    /// A synced partial file that holds `bytes`.
    pub(crate) fn create_with(&self, bytes: &[u8]) -> Result<TempPath> {
        let mut output = self.create()?;
        output.write(bytes)?;
        output.finish()
    }

    /// Gives a finished file its name in one step, which lasts once [`sync`](Self::sync) has returned.
    pub(crate) fn rename(&self, mut file: TempPath, name: &str) -> Result<()> {
        step()?;
        let path = self.path(name);
        if !self.overwrite {
            match file.persist_noclobber(&path) {
                Ok(()) => return Ok(()),
                Err(_) if fs::symlink_metadata(&path).is_ok() => return Err(already_exists(&path)),
                // The file system may lack a rename that refuses to replace.
                Err(error) => file = error.path,
            }
        }
        sys::rename_over(&file, &path, &self.path(&format!("{}{name}{PREVIOUS}", self.prefix)))?;
        file.disable_cleanup(true);
        Ok(())
    }

    /// Gives `shards` their names, and then `root`, the file that names them. Renaming the root is the moment at
    /// which the checkpoint appears. A failure before it removes the shards that were not there already.
    pub(crate) fn publish(
        &self,
        shards: Vec<(TempPath, String)>,
        root: TempPath,
        root_name: &str,
    ) -> Result<PathBuf> {
        // Each of these removes its file when it is dropped: the shards first, and then the journal.
        let mut _journal = None;
        let mut added = Vec::new();
        if !shards.is_empty() {
            _journal = Some(self.write_journal(&shards)?);
            for (shard, name) in shards {
                let is_new = !self.path(&name).exists();
                self.rename(shard, &name)?;
                if is_new {
                    added.push(TempPath::try_from_path(self.path(&name))?);
                }
            }
            self.sync()?;
        }
        self.rename(root, root_name)?;
        for shard in &mut added {
            shard.disable_cleanup(true);
        }
        self.sync()?;
        self.remove_journal()?;
        Ok(self.path(root_name))
    }

    /// Gives each hidden file its real name as well. Where the file system has no hard links, it copies.
    pub(crate) fn link_all(&self, hidden_names: &[String], real_names: &[String]) -> Result<()> {
        for (hidden, real) in hidden_names.iter().zip(real_names) {
            step()?;
            if fs::hard_link(self.path(hidden), self.path(real)).is_err() {
                let file = File::open(self.path(hidden))?;
                let mut copy = self.create()?;
                copy.copy_from(&file, 0..file.metadata()?.len())?;
                self.rename(copy.finish()?, real)?;
            }
        }
        self.sync()
    }

    fn write_journal(&self, shards: &[(TempPath, String)]) -> Result<TempPath> {
        let mut journal = Journal::default();
        for (file, name) in shards {
            journal.add(file, name)?;
        }
        let mut file = self.create_with(&journal.encode())?;
        let path = self.path(&self.journal_name());
        step()?;
        fs::rename(&file, &path)?;
        file.disable_cleanup(true);
        Ok(TempPath::try_from_path(path)?)
    }

    /// A file that is not there is no error.
    pub(crate) fn remove(&self, name: &str) -> Result<()> {
        step()?;
        let path = self.path(name);
        match sys::remove(&path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(Error::from(error).in_file(&path)),
            _ => Ok(()),
        }
    }

    pub(crate) fn remove_all<'a>(&self, names: impl IntoIterator<Item = &'a String>) -> Result<()> {
        names.into_iter().try_for_each(|name| self.remove(name))
    }

    /// Makes the renames and removals so far survive a loss of power.
    pub(crate) fn sync(&self) -> Result<()> {
        step()?;
        Ok(sys::sync_folder(&self.folder)?)
    }
}

pub(crate) fn file_name(path: &Path) -> Result<&str> {
    let name = path.file_name().and_then(|name| name.to_str());
    name.ok_or_else(|| Error::invalid_argument("the name of a file to write must be UTF-8"))
}

/// It is absolute, so that it outlasts a change of directory.
fn existing_folder_of(path: &Path) -> Result<PathBuf> {
    let folder = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    if fs::metadata(folder).is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
        let message = format!("the folder {} does not exist", folder.display());
        return Err(Error::new(ErrorKind::MissingFile, message).with_paths(vec![folder.to_owned()]));
    }
    Ok(std::path::absolute(folder)?)
}

/// Gives the permissions of the file at `path`, if there is one.
fn check_replaceable(path: &Path, overwrite: bool) -> Result<Option<fs::Permissions>> {
    if fs::symlink_metadata(path).is_err() {
        return Ok(None);
    }
    // A link to nothing has no metadata, and is replaced like a file.
    let metadata = fs::metadata(path).ok();
    if metadata.as_ref().is_some_and(|metadata| !metadata.is_file()) {
        let message = "it is not a regular file, so it cannot be replaced";
        return Err(Error::new(ErrorKind::Io, message).in_file(path));
    }
    if !overwrite {
        return Err(already_exists(path));
    }
    Ok(metadata.map(|metadata| metadata.permissions()))
}

fn already_exists(path: &Path) -> Error {
    let message = "the file already exists; to replace it, use the overwrite option (--overwrite)";
    Error::new(ErrorKind::AlreadyExists, message).in_file(path).with_paths(vec![path.to_owned()])
}
