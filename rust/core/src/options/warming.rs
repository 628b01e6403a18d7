//! The options of warming, and their environment variables.

use crate::error::{Error, Result};

/// What [`Checkpoint::tensor`](crate::Checkpoint::tensor) warms without being asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum WarmOnUse {
    /// Nothing.
    Off,
    /// The first call for a tensor of each shard warms that shard, and waits for it.
    Shard,
    /// The same, and after the first shard all the others are warmed in the background.
    Siblings,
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

/// `None` is not set.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Settings {
    pub on_use: Option<WarmOnUse>,
    pub method: Option<WarmMethod>,
    /// Zero chooses by file system.
    pub threads: Option<usize>,
}

impl Settings {
    /// Takes what is not set from the environment.
    pub(crate) fn or_environment(self) -> Result<Self> {
        let on_use =
            or_variable(self.on_use, "TENSORMAP_WARM", "off, shard or siblings", |word| match word {
                "off" => Some(WarmOnUse::Off),
                "shard" => Some(WarmOnUse::Shard),
                "siblings" => Some(WarmOnUse::Siblings),
                _ => None,
            })?;
        let method =
            or_variable(self.method, "TENSORMAP_WARM_METHOD", "auto, read or map", |word| match word {
                "auto" => Some(WarmMethod::Auto),
                "read" => Some(WarmMethod::Read),
                "map" => Some(WarmMethod::Map),
                _ => None,
            })?;
        let threads =
            or_variable(self.threads, "TENSORMAP_WARM_THREADS", "a count", |word| word.parse().ok())?;
        Ok(Self { on_use, method, threads })
    }
}

fn or_variable<T>(
    set: Option<T>,
    name: &str,
    expected: &str,
    parse: fn(&str) -> Option<T>,
) -> Result<Option<T>> {
    let value = std::env::var_os(name).unwrap_or_default();
    let word = value.to_string_lossy().trim().to_ascii_lowercase();
    if set.is_some() || word.is_empty() {
        return Ok(set);
    }
    let refuse =
        || Error::invalid_argument(format!("{name} is '{}', but must be {expected}", value.display()));
    parse(&word).map(Some).ok_or_else(refuse)
}
