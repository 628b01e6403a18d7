//! What the JNI bridge and the command need beyond the public API. It is hidden, and may change in any release.

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use serde_json::value::RawValue;
use twox_hash::XxHash3_64;

pub use crate::checkpoint::companions::companion_files;
pub use crate::checkpoint::foreign::{Place, Provider, ZipMember, open_provided, provided_files};
pub use crate::checkpoint::hub_cache::{cache_folder, token_file};
pub use crate::store::Kind;
pub use crate::support::critical::{in_critical_section, is_critical};
pub use crate::support::interrupt::{set_interrupt_check, watching};
use crate::support::json;
use crate::tenso::{Encoder, PacketInfo};
pub use crate::tensor::{MOST_VECTORS, Output, Piece, Plan, Slot};
pub use crate::write::{Conversion, resume_conversion, run_conversion};
use crate::{Checkpoint, Metadata, OpenOptions, ReadMethod, Result, Source, Value, WriteOptions};

/// The default options of a program that owns its process, or shares it only with a JVM: those may have a signal handler.
pub fn options_with_mapped_reads() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.default_read_method = Some(ReadMethod::Auto);
    options
}

/// The quantisation scheme whose codes `checkpoint` lists as they are stored, if there is one.
pub fn stored_scheme(checkpoint: &Checkpoint) -> Result<Option<String>> {
    checkpoint.stored_scheme()
}

/// How many bytes of files this process could keep cached, under the tightest limit, if the system tells.
pub fn available_memory() -> Option<u64> {
    crate::sys::available_memory().iter().map(|room| room.free.saturating_add(room.cache)).min()
}

/// Opens the one file in `source`, which is read only on the thread that asks.
pub fn checkpoint_in_memory(name: &str, source: Arc<dyn Source>) -> Result<Checkpoint> {
    Checkpoint::in_memory(name, source)
}

/// A JSON object, within the limits on metadata.
pub fn parse_json(what: &str, bytes: &[u8]) -> Result<Metadata> {
    crate::catalog::parse_object(what, bytes)
}

/// The value whose JSON is all of `bytes`, if they are JSON.
pub fn parse_json_value(bytes: &[u8]) -> Option<Value> {
    let strict = json::quote_non_finite(bytes);
    let value: &RawValue = serde_json::from_slice(strict.as_deref().unwrap_or(bytes)).ok()?;
    parse_json("it", format!(r#"{{"":{value}}}"#).as_bytes()).ok()?.remove("")
}

impl WriteOptions {
    /// Sets the [`filter`](Self::filter) to one whose failure stops the conversion.
    #[doc(hidden)]
    pub fn try_filter(self, keep: impl Fn(&str) -> Result<bool> + Send + Sync + 'static) -> Self {
        Self { filter: Some(Arc::new(keep)), ..self }
    }

    /// Sets [`keep_dtype`](Self::keep_dtype) to a choice whose failure stops the call that asks it.
    #[doc(hidden)]
    pub fn try_keep_dtype(self, is_kept: impl Fn(&str) -> Result<bool> + Send + Sync + 'static) -> Self {
        Self { keep_dtype: Some(Arc::new(is_kept)), ..self }
    }
}

impl PacketInfo {
    /// Where the row-major, little-endian bytes lie, if the packet is dense and uncompressed. Only its checksum, if it has
    /// one, follows them.
    #[doc(hidden)]
    pub fn plain_body(&self) -> Option<Range<u64>> {
        self.plain_body.clone()
    }

    /// Whether `packet` is a plain body and then its checksum, and they agree.
    #[doc(hidden)]
    pub fn has_sound_checksum(&self, packet: &[u8]) -> bool {
        let Some((before, checksum)) = packet.split_last_chunk() else { return false };
        let body = self.plain_body().filter(|body| self.has_checksum() && body.end == before.len() as u64);
        body.is_some_and(|body| {
            XxHash3_64::oneshot(&before[body.start as usize..]) == u64::from_le_bytes(*checksum)
        })
    }
}

impl<W: Write> Encoder<W> {
    /// Goes on as if the current tensor's remaining bytes had been written, and returns how many those are. The
    /// caller sends them itself, as a gathered write does. With a checksum or compression it is `InvalidArgument`.
    #[doc(hidden)]
    pub fn skip_body(&mut self) -> Result<u64> {
        self.skip_remaining()
    }
}
