//! Tensors over bytes that the caller holds. Each is read only on the thread that asks, as a JVM's buffer may need.

use std::sync::Arc;

use super::files::Files;
use super::shards::Shards;
use super::{Checkpoint, opening};
use crate::catalog::{Blob, Catalog, Dense, Entry, Layout, element_count};
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::formats::Format;
use crate::layout::Cache;
use crate::shard::{LazyShard, Origin, Settings, Shard, Shared};
use crate::store::{Memory, Source};
use crate::tensor::Tensor;

/// Bare elements. Nothing in them tells their dtype or shape, so this is not in the registry.
static BARE: Format = Format {
    name: "memory",
    extensions: &[],
    recognises: |_, _| false,
    describe: |_| Err(Error::unsupported("bare elements have no header")),
    writer: None,
};

impl Tensor {
    /// A tensor whose row-major, little-endian bytes are all of `source`. It copies nothing, and cannot be mapped.
    ///
    /// It is `InvalidArgument` if the dtype and shape take another number of bytes.
    pub fn from_source(name: &str, dtype: DType, shape: &[u64], source: Arc<dyn Source>) -> Result<Self> {
        let size = source.size();
        if element_count(shape).and_then(|count| dtype.size_in_bytes(count)) != Some(size) {
            return Err(Error::invalid_argument(format!("{dtype} {shape:?} does not take {size} bytes")));
        }
        let entries = vec![Entry::new(name.into(), dtype, shape.into(), Layout::contiguous(0, size))];
        let shared = shared_over(BARE.name, source);
        let origin = Origin::open(BARE.name.into(), &*shared.store)?;
        let shard = Shard::of(&BARE, Catalog { entries, ..Catalog::default() }, &origin, &shared)?;
        Self::open(&Arc::new(shard), 0)
    }
}

impl Checkpoint {
    /// Tensors or views of any checkpoints, under new names. It hands out those very tensors, with their digests and
    /// their marks as codes, and closing it leaves them open.
    pub fn of(tensors: impl IntoIterator<Item = (String, Tensor)>) -> Result<Self> {
        Self::of_given(tensors.into_iter().collect(), 0)
    }

    /// The numbers of `tensors` as sources follow those of `given_before` others.
    pub(super) fn of_given(tensors: Vec<(String, Tensor)>, given_before: usize) -> Result<Self> {
        // A tensor in a JVM's buffer allows one thread.
        let threads = tensors.iter().map(|(_, tensor)| tensor.threads()).min().unwrap_or(1);
        let store = Memory::new(BARE.name.as_ref(), Arc::new(Vec::new()));
        let shared = Shared::new(store, Settings { threads, ..Settings::default() }, Cache::default());
        let root = Origin::open(BARE.name.into(), &*shared.store)?;
        let mut origins = vec![root.clone()];
        let mut catalog = Catalog::default();
        let mut given = Vec::new();
        for (name, tensor) in tensors {
            tensor.check_open()?;
            given.push(tensor.clone().given_as(&name, given_before + origins.len()));
            let blob = Blob { file: origins.len() as u32, ..Blob::raw(0, tensor.size_in_bytes()) };
            let mut entry =
                Entry::new(name, tensor.dtype(), tensor.shape().into(), Layout::Dense(Dense::new(blob)));
            if !tensor.attributes().is_empty() {
                entry.extras_mut().attributes = tensor.attributes().clone();
            }
            catalog.entries.push(entry);
            origins.push(root.with_source(Arc::clone(tensor.bytes())));
        }
        catalog.validate()?;
        // The entries are sorted by name now.
        given.sort_unstable_by(|a, b| a.name().cmp(b.name()));
        let shard = LazyShard::opened(Shard::over(&BARE, catalog, origins, &shared)?);
        Ok(Self::over(Files { given, ..Files::new(Shards::new(root.path, vec![shard], None, shared)?) }))
    }

    pub(crate) fn in_memory(name: &str, source: Arc<dyn Source>) -> Result<Self> {
        opening::open(name.into(), shared_over(name, source)).map(Self::over)
    }
}

fn shared_over(name: &str, source: Arc<dyn Source>) -> Arc<Shared> {
    let settings = Settings { threads: 1, ..Settings::default() };
    Shared::new(Memory::new(name.as_ref(), source), settings, Cache::in_common())
}
