//! A checkpoint: finding its files, and its tensors by name.

#![forbid(unsafe_code)]

mod archives;
pub(crate) mod companions;
mod discovery;
mod files;
pub(crate) mod foreign;
mod gguf_types;
mod hub_blobs;
pub(crate) mod hub_cache;
mod in_memory;
mod index;
mod info;
mod logical;
mod naming;
mod near_names;
mod observed;
mod opening;
mod options;
mod replacing;
mod schemes;
mod selection;
mod shards;
mod side_files;
mod units;
mod variables;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use self::files::Files;
pub use self::hub_cache::find_cached;
pub use self::info::TensorInfo;
pub use self::options::OpenOptions;
use self::shards::Location;
pub(crate) use self::side_files::SETTINGS_FILES;
pub(crate) use self::units::{PortableSettings, Unit, Units};
use crate::catalog::Metadata;
use crate::error::{Error, ErrorKind, Result};
use crate::layout::Cache;
use crate::shard::{Settings, Shared};
use crate::store::{Disk, DiskFile, Memory, Source};
use crate::support::text::excerpt;
use crate::tensor::Tensor;
use crate::verify::{self, Verification};
use crate::warm::{Selection, Warming};

/// The tensors of a model, in any format and any number of shards. Threads may share it.
///
/// A clone shares its files. Dropping it leaves its [`Tensor`]s working; [`close`](Self::close) stops them.
#[derive(Clone)]
pub struct Checkpoint {
    files: Arc<Files>,
    is_dequantized: bool,
    /// If it is a scope, what the names of its tensors start with in the whole checkpoint.
    prefix: Option<Arc<str>>,
    /// The tensors that each call of [`with`](Self::with) has given, oldest first.
    replacements: Vec<Self>,
}

impl Checkpoint {
    /// Opens a folder, an index or a weights file, by the rules in `docs/opening.md`.
    ///
    /// With an index, this checks that every shard exists and leaves each header until it is needed.
    ///
    /// It fails with `MissingFile`, whose paths are every absent shard; with `Ambiguous` if a folder holds several checkpoints;
    /// and with `Malformed` if a file is damaged or is not weights.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path, &OpenOptions::new())
    }

    /// Opens a folder, an index or a weights file with `options`. It fails as [`open`](Self::open) does.
    pub fn open_with(path: impl AsRef<Path>, options: &OpenOptions) -> Result<Self> {
        let settings = options.settings()?;
        let path = path.as_ref();
        if path.as_os_str().is_empty() {
            return Err(Error::invalid_argument("the path is empty; the working directory is '.'"));
        }
        // Absolute, so that it outlasts a change of directory, but with links left as they are.
        let path = std::path::absolute(path).map_err(|error| Error::from(error).in_file(path))?;
        opening::open(path, Shared::new(Disk::new(settings.read_method), settings, Cache::default()))
            .map(Self::over)
    }

    /// Opens one file's worth of bytes, such as a `Vec<u8>`. Errors call it `name`.
    ///
    /// Its tensors can be read but not mapped, and any other file that it names counts as missing.
    pub fn from_source(name: impl AsRef<Path>, source: Arc<dyn Source>) -> Result<Self> {
        let store = Memory::new(name.as_ref(), source);
        let shared = Shared::new(store, Settings::default(), Cache::default());
        opening::open(name.as_ref().to_owned(), shared).map(Self::over)
    }

    fn over(files: Files) -> Self {
        Self { files: Arc::new(files), is_dequantized: false, prefix: None, replacements: Vec::new() }
    }

    /// A view of this checkpoint with each quantised weight as one F32 tensor, under the name and in the shape that the
    /// unquantised model has. Other tensors are as they are here. `docs/quantized.md` lists the schemes.
    ///
    /// This reads nothing. A scheme that is not known fails a later listing or lookup with `Unsupported`, and parts
    /// that are missing or misshapen with `Malformed`. Closing either checkpoint closes both.
    ///
    /// ```no_run
    /// # fn main() -> tensormap::Result<()> {
    /// let model = tensormap::Checkpoint::open("models/qwen3-fp8")?.dequantized()?;
    /// let weight = model.tensor("model.layers.0.mlp.down_proj.weight")?;
    /// # Ok(()) }
    /// ```
    pub fn dequantized(&self) -> Result<Self> {
        self.files.shards.shared.check_open()?;
        Ok(Self { is_dequantized: true, ..self.clone() })
    }

    /// The tensors whose names start with `prefix` and a dot, under the rest of their names. A prefix that ends with a dot
    /// or a slash is taken as it is. Closing the result does nothing.
    #[must_use]
    pub fn scope(&self, prefix: &str) -> Self {
        let replacements = self.replacements.iter().map(|given| given.scope(prefix)).collect();
        let dot = if prefix.is_empty() || prefix.ends_with(['.', '/']) { "" } else { "." };
        let prefix = Some([self.prefix(), prefix, dot].concat().into());
        Self { files: Arc::clone(&self.files), is_dequantized: self.is_dequantized, prefix, replacements }
    }

    /// The absolute path of the index, or else of the file that was opened or chosen.
    pub fn path(&self) -> &Path {
        &self.files.shards.path
    }

    /// The format of the first shard, such as `safetensors`. This reads that shard's header.
    pub fn format(&self) -> Result<&'static str> {
        self.files.shards.shared.check_open()?;
        match self.files.shards.all.iter().find(|shard| shard.is_present()) {
            Some(shard) => Ok(self.files.shards.open(shard)?.format.name),
            None => Ok("unknown"),
        }
    }

    /// The files that hold tensors, in order, the missing ones included.
    pub fn shards(&self) -> Vec<&Path> {
        let mut paths: Vec<_> = self.files.origins().map(|origin| origin.path.as_path()).collect();
        // Tensors that were put together have one nominal path.
        paths.dedup();
        paths
    }

    /// The shards that are absent. There are none unless [`OpenOptions::allow_missing_shards`] was set.
    pub fn missing_shards(&self) -> Vec<&Path> {
        self.files
            .origins()
            .filter(|origin| origin.source.is_none())
            .map(|origin| origin.path.as_path())
            .collect()
    }

    /// The metadata of all shards; where they disagree, the first decides. This reads every header.
    pub fn metadata(&self) -> Result<&Metadata> {
        let opened = self.files.shards.open_all()?;
        if let [(_, only)] = opened[..] {
            return Ok(&only.catalog.metadata);
        }
        Ok(self.files.merged_metadata.get_or_init(|| {
            let mut merged = Metadata::new();
            opened.iter().rev().for_each(|(_, shard)| merged.extend(shard.catalog.metadata.clone()));
            merged
        }))
    }

    /// Every tensor, sorted by name. The first call reads every header, in parallel.
    pub fn tensors(&self) -> Result<Vec<TensorInfo<'_>>> {
        let mut infos =
            self.after_replacing(self.listing()?.iter().map(|location| self.info_at(*location)).collect())?;
        if !self.replacements.is_empty() {
            infos.sort_by(|a, b| a.name().cmp(b.name()));
        }
        Ok(infos)
    }

    /// Every tensor, in the order in which the shards store them.
    pub fn tensors_in_file_order(&self) -> Result<Vec<TensorInfo<'_>>> {
        self.after_replacing(self.in_file_order(self.listing()?.to_vec()))
    }

    /// The named tensors, each once, in the order in which the shards store them. This reads only their headers.
    pub fn named_in_file_order(
        &self,
        names: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Vec<TensorInfo<'_>>> {
        let mut locations = Vec::new();
        let mut replaced = BTreeMap::new();
        for name in names {
            let name = name.as_ref();
            match self.replacement_of(name) {
                Some(_) => drop(replaced.insert(name.to_owned(), self.info(name)?)),
                None => locations.push(self.locate(name)?),
            }
        }
        Ok(self.in_file_order(locations).into_iter().chain(replaced.into_values()).collect())
    }

    fn in_file_order(&self, mut locations: Vec<Location>) -> Vec<TensorInfo<'_>> {
        locations.sort_by_cached_key(|location| {
            (location.shard, self.info_at(*location).stored_at(), location.entry)
        });
        locations.dedup_by_key(|location| (location.shard, location.entry));
        locations.into_iter().map(|location| self.info_at(location)).collect()
    }

    /// Whether [`tensors`](Self::tensors) lists `name`. A name that the index lacks takes every header to rule out.
    pub fn contains(&self, name: &str) -> Result<bool> {
        self.files.shards.shared.check_open()?;
        if self.replacement_of(name).is_some() {
            return Ok(true);
        }
        let name = &*self.full_name(name);
        if !self.is_dequantized {
            return self.files.shards.contains(name);
        }
        match self.files.find_logical(name) {
            Err(error) if error.kind() == ErrorKind::MissingFile => Ok(false),
            outcome => Ok(outcome?.is_some()),
        }
    }

    /// Describes a tensor. An unknown name is [`ErrorKind::UnknownTensor`], and the message offers near ones.
    pub fn info(&self, name: &str) -> Result<TensorInfo<'_>> {
        self.files.shards.shared.check_open()?;
        let holder = self.replacement_of(name).unwrap_or(self);
        holder.locate(name).map(|location| holder.info_at(location))
    }

    /// A tensor to read or map. This reads none of its data, unless [`OpenOptions::verify_on_load`] or
    /// [`OpenOptions::warm_on_use`] asks for that.
    pub fn tensor(&self, name: &str) -> Result<Tensor> {
        if let Some(given) = self.replacement_of(name) {
            return self.files.shards.shared.check_open().and_then(|()| given.tensor(name));
        }
        let mut tensor = self.unused_tensor(name)?;
        if self.gives_codes(name, &tensor)? {
            tensor = tensor.marked_as_codes();
        }
        if self.prefix.is_some() {
            tensor = tensor.known_as(name);
        }
        self.files.first_use.note(&tensor, self.settings().warm, || self.files())?;
        if self.settings().verify_on_load == Some(true) {
            tensor.verify_once()?;
        }
        Ok(tensor)
    }

    /// Reads everything that has a digest, in parallel, and compares: the tensors and shards of .zt, the
    /// checksums of other formats, and the hashes that name files in the Hugging Face cache.
    ///
    /// A mismatch is [`ErrorKind::DigestMismatch`], and values that the format forbids are
    /// [`ErrorKind::Malformed`]. The message names the other damaged tensors too.
    pub fn verify(&self) -> Result<Verification> {
        if self.is_put_together() {
            let tensors = self.all_unused_tensors()?;
            verify::tensors(&tensors, self.thread_count())?;
            return Ok(verify::tally_tensors(self.format()?, &tensors));
        }
        let entries_of = |checkpoint| -> Result<Vec<_>> {
            Ok(Self::tensors_in_file_order(checkpoint)?.iter().map(TensorInfo::described).collect())
        };
        let stored = self.stored();
        let stored_entries = entries_of(&stored)?;
        verify::with_their_files(&stored_entries, self.thread_count())?;
        let blobs = self.verify_hub_blobs(&stored_entries)?;
        let (in_blobs, others): (Vec<_>, Vec<_>) =
            entries_of(self)?.into_iter().partition(|(shard, entry)| blobs.hold(shard, entry));
        Ok(verify::tally(self.format()?, &others).plus_verified(in_blobs.len()))
    }

    /// Starts reading every shard into the page cache, in the background. [`Selection`] warms parts, and evicts.
    pub fn warm(&self) -> Result<Warming> {
        self.files.shards.shared.check_open()?;
        Selection::whole(self)?.warm()
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.files.shards.shared.settings
    }

    /// The shards that are present and are files.
    pub(crate) fn files(&self) -> Vec<Arc<DiskFile>> {
        self.files.on_disk()
    }

    /// A tensor, without the warming or the verifying that the options ask for.
    pub(crate) fn unused_tensor(&self, name: &str) -> Result<Tensor> {
        if let Some(given) = self.replacement_of(name) {
            return given.unused_tensor(name);
        }
        let tensor = match self.is_dequantized {
            true => self.files.open_logical(&self.full_name(name))?.ok_or_else(|| self.unknown(name))?,
            false => self.files.open(self.locate(name)?)?,
        };
        // A tensor that was given to it keeps the read-ahead of its own checkpoint.
        if tensor.is_on_slow_mount()
            && self.files.given.is_empty()
            && let Some(read_ahead) = self.files.first_use.read_ahead(self.settings().warm)
        {
            return Ok(tensor.with_read_ahead(read_ahead));
        }
        Ok(tensor)
    }

    fn all_unused_tensors(&self) -> Result<Vec<Tensor>> {
        self.tensors()?.iter().map(|info| self.unused_tensor(info.name())).collect()
    }

    /// Whether some of its tensors were given to it, and lie in other checkpoints.
    fn is_put_together(&self) -> bool {
        !self.files.given.is_empty() || !self.replacements.is_empty()
    }

    /// Refuses further calls here and on every [`Tensor`], closes the files and unmaps those with no
    /// [`MappedBytes`](crate::MappedBytes) out. A read under way ends, or fails with [`ErrorKind::Closed`].
    pub fn close(&self) {
        if self.prefix.is_none() && self.replacements.is_empty() {
            self.files.shards.shared.close();
        }
    }

    pub(crate) fn thread_count(&self) -> usize {
        self.files.shards.shared.settings.threads
    }

    /// The view that is not dequantised.
    fn stored(&self) -> Self {
        Self { is_dequantized: false, replacements: Vec::new(), ..self.clone() }
    }

    fn prefix(&self) -> &str {
        self.prefix.as_deref().unwrap_or_default()
    }

    /// The name in the whole checkpoint.
    fn full_name<'a>(&self, name: &'a str) -> Cow<'a, str> {
        self.prefix.as_ref().map_or(name.into(), |prefix| [prefix, name].concat().into())
    }

    fn listing(&self) -> Result<&[Location]> {
        let all = if self.is_dequantized { self.files.list_logical() } else { self.files.shards.listing() }?;
        // The names are sorted, so those with the prefix are neighbours.
        let full_name = |location: &Location| self.info_at(*location).full_name();
        let from_first = &all[all.partition_point(|location| full_name(location) < self.prefix())..];
        Ok(&from_first
            [..from_first.partition_point(|location| full_name(location).starts_with(self.prefix()))])
    }

    fn info_at(&self, location: Location) -> TensorInfo<'_> {
        let shards = &self.files.shards;
        let logical = self.files.logical.at(location).filter(|_| self.is_dequantized);
        TensorInfo {
            shard: shards.shard_of(location),
            entry: shards.entry(location),
            logical,
            prefix_bytes: self.prefix().len(),
        }
    }

    fn locate(&self, name: &str) -> Result<Location> {
        let full_name = &*self.full_name(name);
        let found = if self.is_dequantized {
            self.files.find_logical(full_name)
        } else {
            self.files.shards.find(full_name)
        };
        found?.ok_or_else(|| self.unknown(name))
    }

    /// The error for a name that it lacks.
    fn unknown(&self, name: &str) -> Error {
        let listing = match self.listing() {
            Ok(listing) => listing,
            Err(error) => return error,
        };
        let near = near_names::nearest(name, listing.iter().map(|location| self.info_at(*location).name()));
        let mut message = format!("no tensor is named '{}' among {}", excerpt(name), listing.len());
        if let Some(prefix) = &self.prefix {
            message += &format!(" under '{}'", excerpt(prefix));
        }
        if !near.is_empty() {
            let near: Vec<_> = near.into_iter().map(excerpt).collect();
            message += &format!("; the nearest names are '{}'", near.join("', '"));
        }
        if let Some(hint) = self.hint_about_parts(&self.full_name(name)) {
            message += &format!("; {hint}");
        } else if name == "lm_head.weight" {
            message += "; a model with tied weights stores only its embedding table";
        }
        if !self.missing_shards().is_empty() {
            message += "; some shards are missing";
        }
        Error::new(ErrorKind::UnknownTensor, message).in_file(self.path())
    }
}

impl fmt::Debug for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Checkpoint").field(&self.path()).finish()
    }
}
