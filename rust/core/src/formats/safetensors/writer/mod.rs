//! Writes safetensors: one file, or shards and an index with the names that transformers gives them.
//!
//! Metadata values that are not text are stored as their JSON. So are a tensor's attributes, under the key
//! `<tensor>.attributes`.

mod existing;
pub(super) mod header;
pub(super) mod index;
mod names;
mod publish;
mod shard;

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use self::existing::Existing;
use self::header::{HeaderBuilder, METADATA_KEY};
use self::names::Names;
use self::shard::{Finished, Shard};
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::formats::safetensors::DTYPES;
use crate::limits;
use crate::sink::description::Description;
use crate::sink::options::{USE_CAST, USE_DROP_METADATA, USE_FILTER, WriteOptions};
use crate::sink::staging::{self, Staging};
use crate::sink::target::{ReadIndex, Target, TargetFormat};

pub(super) static TARGET: TargetFormat =
    TargetFormat { endings: &[".safetensors", ".safetensors.index.json"], keeps_parts: false, create };

struct Safetensors {
    current: Option<Shard>,
    finished: Vec<Finished>,
    /// The exact size of each header to come, if the tensors are known.
    header_sizes: VecDeque<u64>,
    names: Names,
    read_index: ReadIndex,
    options: WriteOptions,
    staging: Staging,
}

fn create(path: &Path, options: &WriteOptions, read_index: ReadIndex) -> Result<Box<dyn Target>> {
    if options.compress || options.alignment.is_some() {
        return Err(Error::invalid_argument(
            "safetensors has no compression and no choice of alignment; write a .zt file for those",
        ));
    }
    let names = Names::new(path.parent().unwrap_or(path), staging::file_name(path)?);
    let mut staging = Staging::lock(&path.with_file_name(&names.single), options.overwrite)?;
    staging.also_uses(names.indexes());
    existing::recover_first_write(&mut staging, &names)?;
    Existing::find(&mut staging, &names, read_index)?.remove_orphans(&staging)?;
    Ok(Box::new(Safetensors {
        current: None,
        finished: Vec::new(),
        header_sizes: VecDeque::new(),
        names,
        read_index,
        options: options.clone(),
        staging,
    }))
}

/// The files that a checkpoint at the target of `staging` would replace. It fails unless they may be replaced.
pub(crate) fn replaceable_files(staging: &mut Staging, read_index: ReadIndex) -> Result<Vec<String>> {
    let names = Names::new(staging.folder(), staging.name());
    staging.also_uses(names.indexes());
    let Existing { indexes, weights, .. } = Existing::find(staging, &names, read_index)?;
    Ok([indexes, weights].concat())
}

/// The paths by which a checkpoint that is written to `target` may open, its indexes first.
pub(crate) fn roots_of(target: &Path) -> Vec<PathBuf> {
    let is_own = |name: &&str| name.ends_with(names::ENDING) || name.contains(".safetensors.index.");
    let Some(name) = staging::file_name(target).ok().filter(is_own) else { return vec![target.to_owned()] };
    let names = Names::new(target.parent().unwrap_or(target), name);
    names.indexes().iter().chain([&names.single]).map(|name| target.with_file_name(name)).collect()
}

impl Safetensors {
    /// The shard being filled, or a new one.
    fn take_shard(&mut self) -> Result<Shard> {
        match self.current.take() {
            Some(shard) => Ok(shard),
            None if self.finished.len() == limits::SHARDS => {
                Err(Error::limit("the number of shards", limits::SHARDS + 1, limits::SHARDS))
            }
            None => Shard::new(
                &self.staging,
                HeaderBuilder::new(&self.options.metadata),
                self.header_sizes.pop_front(),
            ),
        }
    }
}

impl Target for Safetensors {
    fn check(&self, tensor: &Description) -> Result<()> {
        let Description { name, dtype, .. } = tensor;
        let refusal = if name == METADATA_KEY {
            format!("safetensors reserves this name; leave it out with {USE_FILTER}, or write a .zt file")
        } else if matches!(*dtype, DType::C128 | DType::UNKNOWN) {
            format!("safetensors cannot hold {dtype}; leave it out with {USE_FILTER}, or write a .zt file")
        } else if !DTYPES.contains(dtype) {
            format!("safetensors cannot hold {dtype}; store it as F32, F16 or BF16 with {USE_CAST}")
        } else if !tensor.element_count().is_multiple_of(dtype.block_elements()) {
            format!("safetensors cannot hold {dtype} values that end inside a byte; use {USE_CAST}")
        } else if !tensor.attributes.is_empty()
            && self.options.metadata.contains_key(&header::attributes_key(name))
        {
            format!(
                "the metadata already has the key that would hold its attributes; use {USE_DROP_METADATA}"
            )
        } else {
            return Ok(());
        };
        Err(Error::unsupported(refusal))
    }

    fn expect(&mut self, tensors: &[Description]) {
        let mut header = HeaderBuilder::new(&self.options.metadata);
        for tensor in tensors {
            if self.options.overflows_shard(header.data_bytes(), tensor.size_in_bytes) {
                self.header_sizes.push_back(header.encode(true).len() as u64);
                header = HeaderBuilder::new(&self.options.metadata);
            }
            header.add(tensor.clone());
        }
        let is_indexed = self.names.is_index_required || !self.header_sizes.is_empty();
        self.header_sizes.push_back(header.encode(is_indexed).len() as u64);
    }

    fn begin(&mut self, tensor: Description) -> Result<()> {
        let is_full =
            |shard: &mut Shard| self.options.overflows_shard(shard.data_bytes(), tensor.size_in_bytes);
        if let Some(full) = self.current.take_if(is_full) {
            self.finished.push(full.finish(&self.staging, true)?);
        }
        let mut shard = self.take_shard()?;
        shard.begin(&self.staging, tensor)?;
        self.current = Some(shard);
        Ok(())
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.current.as_mut().expect("the writer begins each tensor").write(bytes)
    }

    fn end(&mut self) -> Result<()> {
        Ok(())
    }

    fn commit(mut self: Box<Self>) -> Result<PathBuf> {
        let is_indexed = self.names.is_index_required || !self.finished.is_empty();
        let last = self.take_shard()?.finish(&self.staging, is_indexed)?;
        self.finished.push(last);
        // The folder may have changed while the tensors were written.
        let old = Existing::find(&mut self.staging, &self.names, self.read_index)?;
        publish::publish(&self.staging, &self.names, &old, self.finished, is_indexed)
    }
}
