//! One opened file of a checkpoint: its validated catalog, and the other files that it names.

#![forbid(unsafe_code)]

pub(crate) mod diagnosis;
pub(crate) mod distributed;
mod lazy;
mod origin;
pub(crate) mod paths;
mod settings;
mod shared;
mod tied;
mod verified;

use std::path::Path;
use std::sync::Arc;

pub(crate) use self::lazy::LazyShard;
pub(crate) use self::origin::Origin;
pub(crate) use self::settings::{Settings, WarmSettings};
pub use self::settings::{WarmMethod, WarmOnUse};
pub(crate) use self::shared::Shared;
pub(crate) use self::tied::kept_name;
pub(crate) use self::verified::{JobKey, VerifiedJobs};
use crate::catalog::{Catalog, Entry};
use crate::error::{Error, Result};
use crate::formats::Format;
use crate::layout::{Context, Owner};
use crate::limits;

/// A validated catalog, with every file that it refers to.
pub(crate) struct Shard {
    pub format: &'static Format,
    /// Its entries are sorted by name.
    pub catalog: Catalog,
    /// Numbered as blobs number them: the described file first.
    pub origins: Vec<Origin>,
    pub context: Context,
    pub shared: Arc<Shared>,
    pub verified: VerifiedJobs,
}

impl Shard {
    fn read(origin: &Origin, shared: &Arc<Shared>, is_indexed: &dyn Fn(&str) -> bool) -> Result<Self> {
        let described = origin.describe();
        // A file that was written over explains any error, and its header belongs to another checkpoint.
        origin.check_unchanged()?;
        let (format, mut catalog) = described?;
        if format.name == "safetensors" {
            distributed::refuse_slices(&mut catalog, origin, is_indexed)?;
        }
        tied::add_aliases(&mut catalog, is_indexed)?;
        Self::of(format, catalog, origin, shared)
    }

    pub(crate) fn of(
        format: &'static Format,
        mut catalog: Catalog,
        origin: &Origin,
        shared: &Arc<Shared>,
    ) -> Result<Self> {
        catalog.validate()?;
        let origins = Self::open_files(origin, &catalog, shared)?;
        Self::over(format, catalog, origins, shared)
    }

    /// `catalog` has been validated.
    pub(crate) fn over(
        format: &'static Format,
        catalog: Catalog,
        origins: Vec<Origin>,
        shared: &Arc<Shared>,
    ) -> Result<Self> {
        let size_of = |number: u32| origins[number as usize].source.as_ref().map(|source| source.size());
        for entry in &catalog.entries {
            entry
                .check_blobs(size_of)
                .map_err(|(number, error)| error.in_file(&origins[number as usize].path))?;
        }
        let nothing = || Arc::new(Vec::new()) as _;
        let sources = origins.iter().map(|origin| origin.source.clone().unwrap_or_else(nothing)).collect();
        let context = Context {
            sources,
            cache: Arc::clone(&shared.cache),
            threads: shared.settings.threads,
            owner: Owner::unique(),
        };
        Ok(Self {
            format,
            catalog,
            origins,
            context,
            shared: Arc::clone(shared),
            verified: VerifiedJobs::default(),
        })
    }

    fn open_files(owner: &Origin, catalog: &Catalog, shared: &Shared) -> Result<Vec<Origin>> {
        if catalog.files.len() > limits::SHARDS {
            return Err(Error::limit(
                "the number of files that it names",
                catalog.files.len(),
                limits::SHARDS,
            ));
        }
        let store = &*shared.store;
        let mut origins = vec![owner.clone()];
        for reference in &catalog.files {
            let origin = Origin::open(paths::resolve(&owner.path, &reference.name, store)?, store)?;
            match (reference.size, origin.source.as_ref().map(|source| source.size())) {
                (Some(expected), Some(size)) if size < expected => {
                    return Err(Error::truncated("the shard", expected, size).in_file(&origin.path));
                }
                (Some(expected), Some(size)) if size > expected => {
                    let message =
                        format!("it has {size} bytes, but {} records {expected}", owner.path.display());
                    return Err(Error::malformed(message).in_file(&origin.path));
                }
                _ => origins.push(origin),
            }
        }
        check_present(&owner.path, origins.iter(), shared)?;
        Ok(origins)
    }

    pub(crate) fn position_of(&self, name: &str) -> Option<usize> {
        self.catalog.position_of(name)
    }

    /// The first missing file that `entry` needs.
    pub(crate) fn missing_for(&self, entry: &Entry) -> Option<&Origin> {
        let mut missing = None;
        entry.for_each_blob(&mut |blob| {
            missing =
                missing.or(self.origins.get(blob.file as usize).filter(|origin| origin.source.is_none()));
        });
        missing
    }
}

/// Fails, naming every missing file, unless the options allow them.
pub(crate) fn check_present<'a>(
    owner: &Path,
    origins: impl Iterator<Item = &'a Origin>,
    shared: &Shared,
) -> Result<()> {
    let missing: Vec<_> =
        origins.filter(|origin| origin.source.is_none()).map(|origin| origin.path.clone()).collect();
    if missing.is_empty() || shared.settings.allow_missing_shards {
        Ok(())
    } else {
        Err(paths::missing(owner, missing, &*shared.store))
    }
}
