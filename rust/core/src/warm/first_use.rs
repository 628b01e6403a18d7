//! Warming that no code asks for: see [`WarmOnUse`].

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::ahead::Ahead;
use super::{Selection, Warming};
use crate::error::{ErrorKind, Result};
use crate::shard::{WarmOnUse, WarmSettings};
use crate::store::DiskFile;
use crate::support::interrupt;
use crate::sys::Identity;
use crate::tensor::{ReadAhead, Tensor};

/// What one checkpoint has warmed so far.
#[derive(Default)]
pub(crate) struct FirstUse {
    /// `None` inside means that the warming could not start.
    shards: Mutex<HashMap<Identity, Arc<OnceLock<Option<Warming>>>>>,
    siblings: Mutex<bool>,
    ahead: OnceLock<Arc<Ahead>>,
}

impl FirstUse {
    /// What the checkpoint's tensors on a slow mount are to tell of their use, if anything.
    pub(crate) fn read_ahead(&self, settings: WarmSettings) -> Option<Arc<dyn ReadAhead>> {
        (settings.on_use == WarmOnUse::Auto)
            .then(|| self.ahead.get_or_init(|| Ahead::new(settings)).clone() as _)
    }

    /// If the options ask for that, returns when the files of `tensor` have been warmed once, by this thread or another.
    /// It fails only if it is interrupted.
    pub(crate) fn note(
        &self,
        tensor: &Tensor,
        settings: WarmSettings,
        all_files: impl FnOnce() -> Vec<Arc<DiskFile>>,
    ) -> Result<()> {
        if !matches!(settings.on_use, WarmOnUse::Shard | WarmOnUse::Siblings) {
            return Ok(());
        }
        for file in tensor.all_stored().into_iter().flat_map(|stored| stored.files()) {
            let slot = Arc::clone(self.shards.lock().entry(file.identity()).or_default());
            if let Some(warming) = slot.get_or_init(|| start(vec![Arc::clone(file)], settings)) {
                interrupt::watching(|| wait_for(warming))?;
            }
        }
        if settings.on_use == WarmOnUse::Siblings && !std::mem::replace(&mut *self.siblings.lock(), true) {
            start(all_files(), settings);
        }
        Ok(())
    }
}

fn start(files: Vec<Arc<DiskFile>>, settings: WarmSettings) -> Option<Warming> {
    match Selection::of_files(files, settings).warm() {
        Ok(warming) => return Some(warming),
        Err(error) if error.kind() == ErrorKind::Closed => {}
        Err(error) => log::warn!("warming could not start: {error}"),
    }
    None
}

/// The warming logs its own failure, and the caller's reads report what concerns them.
fn wait_for(warming: &Warming) -> Result<()> {
    while warming.wait_timeout(interrupt::POLL).is_ok_and(|progress| !progress.is_done()) {
        interrupt::check()?;
    }
    Ok(())
}
