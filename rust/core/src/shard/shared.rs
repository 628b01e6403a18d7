//! What all the shards and tensors of one checkpoint share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::Settings;
use crate::error::{Error, Result};
use crate::layout::Cache;
use crate::store::Store;

pub(crate) struct Shared {
    pub settings: Settings,
    pub store: Box<dyn Store>,
    pub cache: Arc<Cache>,
    closed: AtomicBool,
}

impl Shared {
    pub(crate) fn new(store: impl Store + 'static, settings: Settings, cache: Cache) -> Arc<Self> {
        Arc::new(Self {
            settings,
            store: Box::new(store),
            cache: Arc::new(cache),
            closed: AtomicBool::new(false),
        })
    }

    pub(crate) fn check_open(&self) -> Result<()> {
        if self.closed.load(Ordering::SeqCst) { Err(Error::closed()) } else { Ok(()) }
    }

    pub(crate) fn close(&self) {
        self.closed.store(true, Ordering::SeqCst);
        self.store.close();
        self.cache.clear();
    }
}
