//! Tensors that are laid side by side along one axis, as one.

use std::ops::Range;
use std::sync::Arc;

use super::{Kind, Meaning, Tensor, inputs};
use crate::catalog::{Shape, element_count};
use crate::error::{Error, Result};
use crate::layout::{Concatenated, Elements};
use crate::shard::Shared;
use crate::store::ReadAt;

pub(super) struct Concat {
    /// At least two. None is empty, or marked as codes.
    parts: Vec<Tensor>,
    pub axis: usize,
    /// Where each part starts on the axis, and then the size of the axis.
    starts: Vec<u64>,
    pub bytes: Arc<Concatenated>,
    /// The checkpoints of the parts, each once.
    owners: Vec<Arc<Shared>>,
}

impl Concat {
    pub(super) fn parts(&self) -> &[Tensor] {
        &self.parts
    }

    pub(super) fn check_open(&self) -> Result<()> {
        self.owners.iter().try_for_each(|owner| owner.check_open())
    }

    /// The parts that have some of `indices` of the axis. Each comes with its first index, and with its share in its own.
    pub(super) fn shares_of(&self, indices: Range<u64>) -> impl Iterator<Item = (&Tensor, u64, Range<u64>)> {
        let first = self.starts[1..].partition_point(|end| *end <= indices.start);
        let places = self.parts[first..].iter().zip(self.starts[first..].windows(2));
        places.map_while(move |(part, place)| {
            let share = indices.start.max(place[0])..indices.end.min(place[1]);
            (!share.is_empty()).then(|| (part, place[0], share.start - place[0]..share.end - place[0]))
        })
    }

    /// Joins what `view` makes of each part along `axis`.
    pub(super) fn map(&self, axis: usize, view: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
        Tensor::concat(&self.parts.iter().map(view).collect::<Result<Vec<_>>>()?, axis)
    }

    /// This and the views below take arguments that suit the whole, and fail if the parts cannot be cut or turned alike.
    pub(super) fn narrow(&self, axis: usize, start: u64, length: u64) -> Result<Tensor> {
        if axis != self.axis {
            return self.map(self.axis, |part| part.narrow(axis, start, length));
        }
        let narrow = |(part, _, share): (&Tensor, _, Range<u64>)| {
            part.narrow(axis, share.start, share.end - share.start)
        };
        Tensor::concat(&self.shares_of(start..start + length).map(narrow).collect::<Result<Vec<_>>>()?, axis)
    }

    pub(super) fn select(&self, axis: usize, index: u64) -> Result<Tensor> {
        if axis != self.axis {
            return self.map(self.axis - usize::from(axis < self.axis), |part| part.select(axis, index));
        }
        let (part, _, share) = self.shares_of(index..index + 1).next().expect("the index exists");
        part.select(axis, share.start)
    }

    pub(super) fn transpose(&self, axis_a: usize, axis_b: usize) -> Result<Tensor> {
        let axis = match self.axis {
            axis if axis == axis_a => axis_b,
            axis if axis == axis_b => axis_a,
            axis => axis,
        };
        self.map(axis, |part| part.transpose(axis_a, axis_b))
    }

    /// `None` unless each part becomes whole rows of `shape`.
    pub(super) fn reshape(&self, shape: &[u64]) -> Option<Tensor> {
        let row_shape = shape.get(1..).filter(|_| self.bytes.is_one_slab())?;
        let row_elements: u64 = row_shape.iter().product();
        self.map(0, |part| part.reshape(&[&[part.element_count() / row_elements], row_shape].concat())).ok()
    }
}

impl Tensor {
    /// A view of `parts` side by side along `axis`, which may be views themselves, and of different checkpoints. It has the
    /// name of the first. Rows and products go straight to the parts, so a table that is split by rows is as quick as a whole
    /// one.
    ///
    /// The parts must have one dtype, agree on every other axis, and meet at the edges of blocks. Otherwise this is an
    /// `InvalidArgument`. If any part holds quantised codes, so does the result.
    pub fn concat(parts: &[Self], axis: usize) -> Result<Self> {
        let shape = joined_shape(parts, axis)?;
        inputs::check_limits(parts).map_err(|error| parts[0].named(error))?;
        let meaning = parts.iter().map(|part| part.meaning).max().unwrap_or(Meaning::Values);
        let filled: Vec<_> = parts.iter().filter(|part| part.element_count() > 0).collect();
        let joined = match filled[..] {
            [] => parts[0].reshape(&shape)?,
            [only] => only.clone(),
            _ => Self::of_parts(&filled, axis, &shape)?,
        };
        let has_its_name = joined.name() == parts[0].name();
        Ok(Self { meaning, ..if has_its_name { joined } else { joined.known_as(parts[0].name()) } })
    }

    fn of_parts(given: &[&Self], axis: usize, shape: &Shape) -> Result<Self> {
        let mut parts = Vec::new();
        for part in given {
            part.check_whole_blocks_from(axis)?;
            match &part.kind {
                Kind::Concat(inner) if inner.axis == axis => parts.extend_from_slice(&inner.parts),
                _ => parts.push(part.unscaled()),
            }
        }
        let mut starts = vec![0];
        for part in &parts {
            starts.push(starts[starts.len() - 1] + part.shape()[axis]);
        }
        let stored = parts.iter().flat_map(Self::all_stored);
        let mut owners: Vec<_> = stored.map(|stored| Arc::clone(&stored.shard().shared)).collect();
        owners.sort_unstable_by_key(Arc::as_ptr);
        owners.dedup_by(|a, b| Arc::ptr_eq(a, b));

        let dtype = parts[0].dtype;
        let sources = parts.iter().map(|part| Arc::clone(&part.bytes)).collect();
        let bytes = Arc::new(Concatenated::new(sources, shape[..axis].iter().product()));
        let source: Arc<dyn ReadAt> = bytes.clone();
        let elements = Elements::row_major(Arc::clone(&source), dtype, shape);
        Ok(Self::new(
            Kind::Concat(Arc::new(Concat { parts, axis, starts, bytes, owners })),
            dtype,
            elements,
            source,
        ))
    }

    fn check_whole_blocks_from(&self, axis: usize) -> Result<()> {
        let block = self.dtype.block_elements();
        if self.shape()[axis..].iter().product::<u64>().is_multiple_of(block) {
            return Ok(());
        }
        Err(self.refuse(format!(
            "joining the shape {:?} along axis {axis} cuts inside a block; the block size of {} is {block} elements",
            self.shape(),
            self.dtype
        )))
    }

    /// Its parts, if its bytes are theirs, one after another.
    #[inline]
    pub(super) fn split_by_rows(&self) -> Option<&Concat> {
        match &self.kind {
            Kind::Concat(concat) if concat.bytes.is_one_slab() => Some(concat),
            _ => None,
        }
    }
}

fn joined_shape(parts: &[Tensor], axis: usize) -> Result<Shape> {
    let first = parts.first().ok_or_else(|| Error::invalid_argument("there are no tensors to join"))?;
    first.size_of_axis(axis)?;
    let other_axes = |part: &Tensor| {
        let mut shape = Shape::from_slice(part.shape());
        *shape.get_mut(axis)? = 0;
        Some(shape)
    };
    let mut shape = other_axes(first).expect("it has the axis");
    for part in parts {
        part.check_open()?;
        if part.dtype != first.dtype || other_axes(part) != other_axes(first) {
            return Err(part.refuse(format!(
                "it is {} {:?}, and cannot be joined along axis {axis} to the first part, which is {} {:?}",
                part.dtype,
                part.shape(),
                first.dtype,
                first.shape()
            )));
        }
        shape[axis] = shape[axis].saturating_add(part.shape()[axis]);
    }
    match element_count(&shape).and_then(|count| first.dtype.size_in_bytes(count)) {
        Some(bytes) if i64::try_from(bytes).is_ok() => Ok(shape),
        _ => Err(first.refuse(format!("the joined shape {shape:?} is too large"))),
    }
}
