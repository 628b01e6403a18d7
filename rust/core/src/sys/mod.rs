//! System calls, behind safe functions that exist on every platform.

mod clock;
mod guard;
mod hints;
mod identity;
mod machine_lock;
mod mapping;
mod memory;
#[cfg_attr(target_os = "linux", path = "pages_linux.rs")]
#[cfg_attr(target_os = "macos", path = "pages_macos.rs")]
#[cfg_attr(windows, path = "pages_windows.rs")]
#[cfg_attr(not(any(target_os = "linux", target_os = "macos", windows)), path = "pages_elsewhere.rs")]
mod pages;
mod read;
#[cfg(windows)]
mod read_windows;
#[cfg_attr(not(windows), path = "replace_unix.rs")]
#[cfg_attr(windows, path = "replace_windows.rs")]
mod replace;
#[cfg(target_os = "linux")]
mod scatter;
#[cfg(target_os = "linux")]
mod seccomp;
mod write;

pub(crate) use self::clock::tick;
pub(crate) use self::guard::{GuardedMapping, IS_GUARD_PROVEN, check_handler};
pub use self::hints::Access;
pub(crate) use self::hints::{HUGE_PAGE_BYTES, Hint, Storage};
pub(crate) use self::identity::Identity;
pub(crate) use self::machine_lock::MachineLock;
pub use self::mapping::MappedBytes;
pub(crate) use self::mapping::Mapping;
pub(crate) use self::memory::{Room, available_memory};
pub(crate) use self::pages::{
    TELLS_CACHED_PAGES, drop_cached, is_own, major_faults, page_bytes, reads_huge_pages, storage_of,
};
pub(crate) use self::read::{
    descriptor_limit, is_out_of_descriptors, open_for_reading, prefetch, read_exact_at, read_if_cached,
};
pub(crate) use self::replace::{remove, remove_set_aside, rename_over};
pub(crate) use self::write::{
    insert_at_start, is_linked, start_writeback, sync_file, sync_folder, write_all_at,
};
