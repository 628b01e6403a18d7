//! The choices under which a checkpoint was opened, after its options, the environment and the defaults have had
//! their say.

use crate::kernels::Precision;
use crate::store::ReadMethod;
use crate::support::parallel;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    pub allow_missing_shards: bool,
    /// With `None`, a digest is checked by the first call for which that costs little.
    pub verify_on_load: Option<bool>,
    /// For work that the CPU bounds. At least one.
    pub threads: usize,
    pub precision: Precision,
    pub read_method: ReadMethod,
    pub warm: WarmSettings,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct WarmSettings {
    pub on_use: WarmOnUse,
    pub method: WarmMethod,
    /// Zero chooses by file system.
    pub threads: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            allow_missing_shards: false,
            verify_on_load: None,
            threads: parallel::cores(),
            precision: Precision::default(),
            read_method: ReadMethod::Read,
            warm: WarmSettings::default(),
        }
    }
}

impl Default for WarmSettings {
    fn default() -> Self {
        Self { on_use: WarmOnUse::Auto, method: WarmMethod::Auto, threads: 0 }
    }
}

/// What is warmed without being asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum WarmOnUse {
    /// Nothing.
    Off,
    /// The first [load](crate::Checkpoint::tensor) of a tensor of each shard warms that shard, and waits for it.
    Shard,
    /// The same, and after the first shard all the others are warmed in the background.
    Siblings,
    /// On a network or FUSE mount, mapping a tensor, reading all of it or multiplying by it starts warming it and up to
    /// 128 MiB of those after it, in the background. A tensor of over 256 MiB is warmed only by a call that reads all of it,
    /// and one that has been advised [`Access::Random`](crate::Access::Random) never is. On a local disk, nothing.
    Auto,
}

/// How warming brings bytes in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum WarmMethod {
    /// `Map` on local disks and FUSE mounts, if the kernel reads huge pages; `Read` anywhere else.
    Auto,
    /// Positional reads.
    Read,
    /// Has the kernel fill a mapping, without copying. Where it cannot, this falls back to reads.
    Map,
}
