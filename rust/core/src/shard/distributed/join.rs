//! Puts the slices in the files of all ranks together. A gap or an overlap is refused.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use super::{rank_of, take_offsets};
use crate::catalog::{Blob, Catalog, Dense, Entry, Joined, Layout, Shape};
use crate::error::{Error, ErrorKind, Result};
use crate::formats::Format;
use crate::shard::{Origin, Shard, Shared};
use crate::support::parallel;
use crate::support::scratch::SCRATCH_BYTES;

/// What one file holds of a tensor.
struct Slice {
    entry: Entry,
    offsets: Shape,
    blob: Blob,
}

/// One shard of whole tensors over `origins`, the files of several ranks, which lie in `folder`.
pub(crate) fn join(folder: &Path, origins: Vec<Origin>, shared: &Arc<Shared>) -> Result<Shard> {
    check_ranks(&origins).map_err(|error| error.in_file(folder))?;
    let files = parallel::map(shared.settings.threads, origins.iter().enumerate(), |(number, origin)| {
        read_slices(origin, number as u32).map_err(|error| error.in_file(&origin.path))
    })?;
    let format = files[0].0;
    let mut catalog = Catalog::default();
    let mut tensors = BTreeMap::<String, Vec<Slice>>::new();
    // Where the files' metadata disagrees, the first decides.
    for (_, described, slices) in files.into_iter().rev() {
        catalog.metadata.extend(described.metadata);
        for slice in slices {
            tensors.entry(slice.entry.name.clone()).or_default().push(slice);
        }
    }
    for (name, slices) in tensors {
        catalog
            .entries
            .push(whole(slices, &origins).map_err(|error| error.in_tensor(&name).in_file(folder))?);
    }
    catalog.validate().map_err(|error| error.in_file(folder))?;
    Shard::over(format, catalog, origins, shared)
}

/// A rank may hold tensors that no other has, so the gaps between slices do not show that it is missing.
fn check_ranks(origins: &[Origin]) -> Result<()> {
    let ranks: BTreeSet<_> = origins.iter().filter_map(|origin| rank_of(origin.path.file_name()?)).collect();
    match (1..ranks.last().copied().unwrap_or(0)).find(|rank| !ranks.contains(rank)) {
        Some(rank) => Err(incomplete(&format!("the files shard-{rank:05}-model-* are missing"))),
        None => Ok(()),
    }
}

fn incomplete(cause: &str) -> Error {
    Error::new(
        ErrorKind::MissingFile,
        format!("{cause}; a distributed save opens only with the files of all ranks"),
    )
}

/// The catalog comes back without its entries.
fn read_slices(origin: &Origin, file: u32) -> Result<(&'static Format, Catalog, Vec<Slice>)> {
    let (format, mut catalog) = origin.describe()?;
    if format.name != "safetensors" {
        return Err(Error::malformed(format!("it is a {} file, and not safetensors", format.name)));
    }
    catalog.validate()?;
    // torch takes the tensors of a file without offsets to start at zero.
    let at_zero = |entry: &Entry| Shape::from_elem(0, entry.shape.len());
    let offsets =
        take_offsets(&mut catalog)?.unwrap_or_else(|| catalog.entries.iter().map(at_zero).collect());
    let slice =
        |(entry, offsets): (Entry, Shape)| match &entry.layout {
            Layout::Dense(dense) => Ok(Slice { blob: Blob { file, ..dense.blob.clone() }, entry, offsets }),
            _ => Err(Error::unsupported("its dtype is unknown, so its slices cannot be joined")
                .in_tensor(&entry.name)),
        };
    let slices =
        std::mem::take(&mut catalog.entries).into_iter().zip(offsets).map(slice).collect::<Result<_>>()?;
    Ok((format, catalog, slices))
}

fn whole(mut slices: Vec<Slice>, origins: &[Origin]) -> Result<Entry> {
    let Entry { name, dtype, .. } = slices[0].entry.clone();
    let shape = whole_shape(&slices)?;
    // A rank gets an empty slice where an axis has fewer indices than there are ranks.
    slices.retain(|slice| !slice.entry.shape.contains(&0));
    slices.sort_by(|a, b| a.offsets.cmp(&b.offsets));
    let slices = without_replicas(slices, origins)?;
    if shape.contains(&0) {
        return Ok(Entry::new(name, dtype, shape, Layout::contiguous(0, 0)));
    }
    let cuts = cuts_of(&slices, &shape)?;
    let layout = match &slices[..] {
        [only] => Layout::Dense(Dense::new(only.blob.clone())),
        _ if dtype.block_elements() > 1 => {
            return Err(Error::unsupported(format!(
                "slices of {dtype}, whose elements share bytes, cannot be joined"
            )));
        }
        _ => Layout::Joined(Arc::new(Joined {
            cuts,
            boxes: slices.into_iter().map(|slice| slice.blob).collect(),
        })),
    };
    Ok(Entry::new(name, dtype, shape, layout))
}

/// How far the slices reach along each axis.
fn whole_shape(slices: &[Slice]) -> Result<Shape> {
    let first = &slices[0].entry;
    let mut shape = Shape::from_elem(0, first.shape.len());
    for Slice { entry, offsets, .. } in slices {
        if entry.dtype != first.dtype || entry.shape.len() != shape.len() {
            return Err(Error::malformed(format!(
                "its slices {} {:?} and {} {:?} are not of one tensor",
                first.dtype, first.shape, entry.dtype, entry.shape
            )));
        }
        for (axis, reach) in shape.iter_mut().enumerate() {
            let end = offsets[axis].checked_add(entry.shape[axis]);
            *reach =
                end.ok_or_else(|| Error::malformed("the offset of a slice overflows 64 bits"))?.max(*reach);
        }
    }
    Ok(shape)
}

/// Keeps one of the sorted slices that lie in the same place and have the same bytes.
fn without_replicas(slices: Vec<Slice>, origins: &[Origin]) -> Result<Vec<Slice>> {
    let mut distinct = Vec::<Slice>::new();
    for slice in slices {
        let Some(last) = distinct.last().filter(|last| last.offsets == slice.offsets) else {
            distinct.push(slice);
            continue;
        };
        if last.entry.shape != slice.entry.shape || !have_same_bytes(&last.blob, &slice.blob, origins)? {
            let [first, second] =
                [&slice, last].map(|slice| origins[slice.blob.file as usize].path.display());
            let offsets = &slice.offsets;
            return Err(Error::malformed(format!(
                "{first} and {second} hold different slices at {offsets:?}"
            )));
        }
    }
    Ok(distinct)
}

/// The blobs are equally long.
fn have_same_bytes(first: &Blob, second: &Blob, origins: &[Origin]) -> Result<bool> {
    for start in (0..first.length).step_by(SCRATCH_BYTES) {
        let length = (first.length - start).min(SCRATCH_BYTES as u64);
        let read = |blob: &Blob| {
            origins[blob.file as usize].source()?.read_vec("a slice", blob.offset + start, length)
        };
        if read(first)? != read(second)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The grid of which each of the `slices`, whose offsets differ, is one cell. They must fill it.
fn cuts_of(slices: &[Slice], shape: &[u64]) -> Result<Vec<Vec<u64>>> {
    let cuts_along = |axis: usize| {
        let ends = |slice: &Slice| [slice.offsets[axis], slice.offsets[axis] + slice.entry.shape[axis]];
        Vec::from_iter(slices.iter().flat_map(ends).chain([0, shape[axis]]).collect::<BTreeSet<_>>())
    };
    let cuts: Vec<_> = (0..shape.len()).map(cuts_along).collect();
    for Slice { entry, offsets, .. } in slices {
        let is_one_cell = |(axis, cuts): (usize, &Vec<u64>)| {
            cuts[cuts.partition_point(|cut| *cut <= offsets[axis])] == offsets[axis] + entry.shape[axis]
        };
        if !cuts.iter().enumerate().all(is_one_cell) {
            return Err(Error::unsupported(format!(
                "its slice {:?} at {offsets:?} overlaps another, or is not in line with the others",
                entry.shape
            )));
        }
    }
    let cells = cuts.iter().fold(1usize, |cells, cuts| cells.saturating_mul(cuts.len() - 1));
    if cells != slices.len() {
        return Err(incomplete(&format!("its slices leave a gap in the shape {shape:?}")));
    }
    Ok(cuts)
}
