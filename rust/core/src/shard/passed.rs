//! What verification has established about a shard.

use hashbrown::HashSet;
use parking_lot::Mutex;

use crate::catalog::Check;

/// The jobs of one header that have passed, and need not be repeated on a later load.
#[derive(Default)]
pub(crate) struct Passed(pub Mutex<HashSet<Key>>);

#[derive(PartialEq, Eq, Hash)]
pub(crate) enum Key {
    /// Tensors that share a blob share this.
    Digest(Check),
    /// Of the subject of any other work, inside the header.
    Address(usize),
}
