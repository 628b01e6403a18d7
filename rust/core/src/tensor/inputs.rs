//! The tensors that a tensor is made from, and what holds for them all.

use super::{Kind, Stored, Tensor};
use crate::error::{Error, Result};
use crate::limits;

/// Calls recurse through the inputs, on stacks that may be small.
const MOST_DEPTH: usize = 32;

/// What a tensor and all its inputs have in common, worked out once.
#[derive(Clone, Copy, Default)]
pub(super) struct Summary {
    /// The most that may read it. A tensor in a JVM's buffer allows one.
    pub threads: usize,
    /// Whether all that it is read from lies in local files, just as it is used.
    pub reads_only_the_disk: bool,
    pub is_on_slow_mount: bool,
    pub has_digests: bool,
    depth: usize,
    stored_count: usize,
}

impl Summary {
    pub(super) fn of(tensor: &Tensor) -> Self {
        if let Kind::Stored(stored) = &tensor.kind {
            return Self {
                threads: stored.shard().shared.settings.threads,
                reads_only_the_disk: tensor.on_disk.is_some(),
                is_on_slow_mount: stored.files().iter().any(|file| file.is_on_slow_mount()),
                has_digests: !stored.verdicts().is_empty(),
                depth: 0,
                stored_count: 1,
            };
        }
        let inputs = || tensor.inputs().iter().map(|input| input.summary);
        Self {
            threads: inputs().map(|input| input.threads).min().unwrap_or(1),
            reads_only_the_disk: inputs().all(|input| input.reads_only_the_disk),
            is_on_slow_mount: inputs().any(|input| input.is_on_slow_mount),
            has_digests: inputs().any(|input| input.has_digests),
            depth: 1 + inputs().map(|input| input.depth).max().unwrap_or(0),
            stored_count: inputs().map(|input| input.stored_count).sum(),
        }
    }
}

/// Fails if one tensor cannot be made from all of `inputs`.
pub(super) fn check_limits(inputs: &[Tensor]) -> Result<()> {
    let depth = 1 + inputs.iter().map(|input| input.summary.depth).max().unwrap_or(0);
    if depth > MOST_DEPTH {
        return Err(Error::limit("the depth of its nested views", depth, MOST_DEPTH));
    }
    let count = inputs.iter().map(|input| input.summary.stored_count).fold(0, usize::saturating_add);
    if count > limits::TENSORS {
        return Err(Error::limit("the number of tensors in it", count, limits::TENSORS));
    }
    Ok(())
}

impl Tensor {
    /// A stored tensor has none, and any other at least one.
    pub(super) fn inputs(&self) -> &[Self] {
        match &self.kind {
            Kind::Stored(_) => &[],
            Kind::Derived(derived) => &derived.parts,
            Kind::Concat(concat) => concat.parts(),
            Kind::Reshaped(input) => std::slice::from_ref(input),
        }
    }

    /// The most threads that may read it.
    pub(crate) fn threads(&self) -> usize {
        self.summary.threads
    }

    /// Whether any of its files lies on a network or FUSE mount.
    pub(crate) fn is_on_slow_mount(&self) -> bool {
        self.summary.is_on_slow_mount
    }

    /// Whether it has every element of the tensor that it is a view of.
    pub(crate) fn is_whole(&self) -> bool {
        let count = match &self.kind {
            Kind::Stored(stored) => stored.entry().shape.iter().product(),
            Kind::Derived(derived) => derived.derivation.shape().iter().product(),
            Kind::Concat(_) => return true,
            Kind::Reshaped(input) => input.element_count(),
        };
        self.element_count() == count
    }

    /// The stored tensors that it is read from: itself, or those behind each of its inputs. There is at least one.
    pub(crate) fn all_stored(&self) -> Vec<&Stored> {
        match &self.kind {
            Kind::Stored(stored) => vec![stored],
            _ => self.inputs().iter().flat_map(Self::all_stored).collect(),
        }
    }

    pub(super) fn first_stored(&self) -> &Stored {
        match &self.kind {
            Kind::Stored(stored) => stored,
            _ => self.inputs()[0].first_stored(),
        }
    }
}
