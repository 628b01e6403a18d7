//! What a checkpoint and all its views share: the shards, and what has been worked out about them.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use super::logical::LogicalTensors;
use super::naming::Numbering;
use super::shards::{Location, Shards};
use super::side_files::SideFiles;
use crate::catalog::Metadata;
use crate::error::{Error, ErrorKind, Result};
use crate::quantized::{Names, StoredModel};
use crate::shard::{Origin, Shard};
use crate::store::DiskFile;
use crate::tensor::Tensor;
use crate::warm::FirstUse;

pub(super) struct Files {
    pub shards: Shards,
    pub merged_metadata: OnceLock<Metadata>,
    pub first_use: FirstUse,
    pub logical: LogicalTensors,
    pub side_files: SideFiles,
    /// Whether it was opened by its folder, which then is the model, and not by one file in it.
    pub is_whole_folder: bool,
    /// The tensors of a checkpoint that was put together from others, by their entries. Any other has none.
    pub given: Vec<Tensor>,
}

impl Files {
    pub(super) fn new(shards: Shards) -> Self {
        Self {
            logical: LogicalTensors::new(shards.all.len()),
            side_files: SideFiles::beside(&shards.path, &*shards.shared.store),
            shards,
            merged_metadata: OnceLock::new(),
            first_use: FirstUse::default(),
            is_whole_folder: false,
            given: Vec::new(),
        }
    }

    pub(super) fn origins(&self) -> impl Iterator<Item = &Origin> {
        self.shards.all.iter().flat_map(|shard| match shard.if_opened() {
            Some(shard) => &shard.origins[..],
            None => std::slice::from_ref(&shard.origin),
        })
    }

    /// The shards that are present and are local files.
    pub(super) fn on_disk(&self) -> Vec<Arc<DiskFile>> {
        self.origins().filter_map(|origin| Some(origin.on_disk()?.file)).collect()
    }

    pub(super) fn open(&self, location: Location) -> Result<Tensor> {
        match self.given.get(location.entry as usize) {
            Some(tensor) => Ok(tensor.clone()),
            None => Tensor::open(self.shards.shard_of(location), location.entry as usize),
        }
    }
}

impl StoredModel for Files {
    fn has(&self, name: &str) -> bool {
        self.shards.is_known(name)
    }

    fn names_under<'a>(&'a self, prefix: &'a str) -> Names<'a> {
        Box::new(self.shards.known_under(prefix))
    }

    fn is_partial(&self) -> bool {
        // An index names the tensors of its missing shards.
        if self.shards.has_index() {
            return false;
        }
        let numbering = self.shards.path.file_name().and_then(Numbering::of);
        let present = self.shards.all.iter().filter(|shard| shard.is_present()).count();
        present < numbering.map_or(self.shards.all.len(), |numbering| numbering.count)
    }

    fn first_shard(&self) -> Option<&Shard> {
        Some(self.shards.all.first()?.if_opened()?)
    }

    fn tensor(&self, name: &str) -> Result<Option<Tensor>> {
        if let Some(location) = self.shards.find(name)? {
            return Ok(Some(self.open(location)?.unscaled()));
        }
        let Some(missing) = self.origins().find(|origin| origin.source.is_none()) else { return Ok(None) };
        let error =
            Error::new(ErrorKind::MissingFile, "this shard is missing, and may hold one of its parts");
        Err(error.in_file(&missing.path).with_paths(vec![missing.path.clone()]))
    }

    fn side_file(&self, name: &str) -> Result<Option<(PathBuf, &Metadata)>> {
        self.side_files.get(name, &*self.shards.shared.store)
    }
}
