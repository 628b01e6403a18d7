//! System calls, behind safe functions that exist on every platform.

mod identity;
mod mapping;
mod read;
#[cfg(target_os = "linux")]
mod scatter;

pub(crate) use self::identity::Identity;
pub use self::mapping::MappedBytes;
pub(crate) use self::mapping::Mapping;
pub(crate) use self::read::{announce, is_out_of_descriptors, read_exact_at, read_if_cached};
