//! A bounded store of decoded blocks and decoder states, shared by a checkpoint's tensors.

use std::any::Any;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};

use hashbrown::HashMap;
use parking_lot::Mutex;

use super::Context;
use crate::catalog::Blob;
use crate::error::Result;
use crate::limits;

/// What is charged for an item besides its own bytes.
const OVERHEAD_BYTES: usize = 256;

/// Names one item: whose it is, and which of theirs.
pub(crate) type Key = (Owner, u64);

/// Tells one reader's items from another's.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Owner(u64);

impl Owner {
    pub(crate) fn unique() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

impl Context {
    /// The key of `what` about `blob`, the same for every tensor that asks. The item must keep the blob's file
    /// alive, as the key is made from its address.
    pub(super) fn key_for(&self, blob: &Blob, what: impl Hash) -> Key {
        static KEYS: LazyLock<(Owner, RandomState)> = LazyLock::new(|| (Owner::unique(), RandomState::new()));
        let file = Arc::as_ptr(&self.sources[blob.file as usize]).cast::<()>();
        (KEYS.0, KEYS.1.hash_one((file, blob, what)))
    }
}

/// Keeps the most recently used items, up to [`limits::CACHE_BYTES`], and always the newest one.
///
/// Readers keep anything large here and not in themselves: a JVM collects tensors when it pleases, while
/// closing the checkpoint empties this at once.
#[derive(Default)]
pub(crate) struct Cache(Mutex<Items>);

type Slot = Mutex<Option<Arc<dyn Any + Send + Sync>>>;

#[derive(Default)]
struct Items {
    by_key: HashMap<Key, Item>,
    by_age: BTreeMap<u64, Key>,
    clock: u64,
    bytes: usize,
}

struct Item {
    slot: Arc<Slot>,
    bytes: usize,
    used_at: u64,
}

impl Cache {
    /// The item under `key`, made by `make` if absent and charged at `bytes`. Threads that want the same item
    /// wait for one of them to make it. A key must always be used with one type.
    pub(crate) fn get_or_make<T: Any + Send + Sync>(
        &self,
        key: Key,
        bytes: usize,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        let slot = self.0.lock().touch(key, bytes.saturating_add(OVERHEAD_BYTES));
        let mut slot = slot.lock();
        if let Some(item) = slot.clone().and_then(|item| item.downcast().ok()) {
            return Ok(item);
        }
        let item = Arc::new(make()?);
        *slot = Some(item.clone());
        Ok(item)
    }

    pub(crate) fn contains(&self, key: Key) -> bool {
        self.0.lock().by_key.contains_key(&key)
    }

    pub(crate) fn clear(&self) {
        *self.0.lock() = Items::default();
    }
}

impl Items {
    fn touch(&mut self, key: Key, bytes: usize) -> Arc<Slot> {
        self.clock += 1;
        let item = self.by_key.entry(key).or_insert_with(|| {
            self.bytes += bytes;
            Item { slot: Arc::default(), bytes, used_at: 0 }
        });
        self.by_age.remove(&std::mem::replace(&mut item.used_at, self.clock));
        self.by_age.insert(self.clock, key);
        let slot = Arc::clone(&item.slot);
        while self.bytes > limits::CACHE_BYTES && self.by_age.len() > 1 {
            let oldest = self.by_age.pop_first().and_then(|(_, key)| self.by_key.remove(&key));
            self.bytes -= oldest.map_or(0, |item| item.bytes);
        }
        slot
    }
}
