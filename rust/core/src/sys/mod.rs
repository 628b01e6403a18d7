//! System calls, behind safe functions that exist on every platform.

mod identity;
mod mapping;
mod read;
#[cfg(target_os = "linux")]
mod scatter;
mod write;

pub(crate) use self::identity::Identity;
pub use self::mapping::MappedBytes;
pub(crate) use self::mapping::Mapping;
pub(crate) use self::read::{announce, is_out_of_descriptors, read_exact_at, read_if_cached};
pub(crate) use self::write::{insert_at_start, is_linked, start_writeback, sync_folder};
