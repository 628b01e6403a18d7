//! Lists the files in and below a model's folder. It follows symbolic links, of which the Hub's cache is made.

use std::fs;
use std::path::{Path, PathBuf};

use super::listing::CHAT_TEMPLATES;
use super::roles;
use crate::checkpoint::observed::sorted_entries;
use crate::error::{Error, Result};
use crate::limits;
use crate::store::{Kind, Store};

pub(super) struct Walk<'a> {
    store: &'a dyn Store,
    /// Otherwise it enters only the subfolders that a lone file's settings may refer to.
    is_whole_folder: bool,
    /// The real path of a folder that it does not enter.
    left_out: Option<PathBuf>,
    /// The real paths of the folders that it is in.
    ancestors: Vec<PathBuf>,
    entries_seen: usize,
    files: Vec<String>,
}

impl<'a> Walk<'a> {
    pub(super) fn new(store: &'a dyn Store, is_whole_folder: bool) -> Self {
        Self {
            store,
            is_whole_folder,
            left_out: None,
            ancestors: Vec::new(),
            entries_seen: 0,
            files: Vec::new(),
        }
    }

    pub(super) fn without(self, folder: &Path) -> Self {
        Self { left_out: fs::canonicalize(folder).ok(), ..self }
    }

    /// Paths from `root`, with `/` between their parts.
    pub(super) fn files_below(mut self, root: &Path) -> Result<Vec<String>> {
        self.visit(root, "")?;
        Ok(self.files)
    }

    /// `prefix` is the path from the root to `folder`, with a slash at its end.
    fn visit(&mut self, folder: &Path, prefix: &str) -> Result<()> {
        let real = match self.store.is_local() {
            true => fs::canonicalize(folder).map_err(|error| Error::from(error).in_file(folder))?,
            false => folder.to_owned(),
        };
        let leads_back = self.ancestors.iter().any(|ancestor| ancestor.starts_with(&real));
        if leads_back || !prefix.is_empty() && self.left_out.as_ref() == Some(&real) {
            return Ok(());
        }
        if self.ancestors.len() == limits::NESTING {
            return Err(
                Error::limit("the nesting of folders", limits::NESTING + 1, limits::NESTING).in_file(folder)
            );
        }
        let entries = sorted_entries(folder, self.store)?;
        self.entries_seen += entries.len();
        if self.entries_seen > limits::MODEL_FILES {
            let error =
                Error::limit("the number of files in the model", self.entries_seen, limits::MODEL_FILES);
            return Err(error.in_file(folder));
        }
        self.ancestors.push(real);
        for (name, kind) in entries {
            let path = folder.join(&name);
            let name = name.to_string_lossy();
            match kind {
                Kind::File if !self.is_special(&path) => self.files.push(format!("{prefix}{name}")),
                Kind::Folder if self.enters(prefix, &name) => {
                    self.visit(&path, &format!("{prefix}{name}/"))?
                }
                _ => {}
            }
        }
        self.ancestors.pop();
        Ok(())
    }

    fn enters(&self, prefix: &str, name: &str) -> bool {
        let is_referred_to = !prefix.is_empty() || name == CHAT_TEMPLATES || roles::is_module_folder(name);
        (self.is_whole_folder || is_referred_to) && !roles::is_unrelated_folder(name)
    }

    /// Whether it is a pipe, a socket or a device.
    fn is_special(&self, path: &Path) -> bool {
        self.store.is_local() && fs::metadata(path).is_ok_and(|metadata| !metadata.is_file())
    }
}

pub(super) fn with_slashes(path: &Path) -> String {
    path.iter().map(|part| part.to_string_lossy()).collect::<Vec<_>>().join("/")
}
