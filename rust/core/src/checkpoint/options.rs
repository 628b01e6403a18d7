//! The choices that can be made when a checkpoint is opened.

use std::collections::BTreeMap;

use crate::error::{Error, Result};
use crate::kernels::Precision;
use crate::shard::{Settings, WarmMethod, WarmOnUse, WarmSettings};
use crate::store::ReadMethod;

/// How to open a checkpoint. The defaults suit a complete one.
#[derive(Clone, Debug, Default)]
pub struct OpenOptions {
    allow_missing_shards: bool,
    verify_on_load: Option<bool>,
    threads: usize,
    precision: Precision,
    read_method: Option<ReadMethod>,
    /// For when neither the caller nor the environment chooses.
    pub(crate) default_read_method: Option<ReadMethod>,
    warm_on_use: Option<WarmOnUse>,
    warm_method: Option<WarmMethod>,
    warm_threads: Option<usize>,
    properties: BTreeMap<String, String>,
}

impl OpenOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Opens a partly downloaded checkpoint. The tensors of absent shards are left out of the listing, and
    /// [`Checkpoint::missing_shards`](crate::Checkpoint::missing_shards) names those shards.
    #[must_use]
    pub fn allow_missing_shards(mut self, allow: bool) -> Self {
        self.allow_missing_shards = allow;
        self
    }

    /// By default, a tensor's digest is checked once, by the first call that reads all of it, maps all of it up to 256 MiB,
    /// or reads a part of a tensor of up to 4 MiB.
    ///
    /// With true, [`Checkpoint::tensor`](crate::Checkpoint::tensor) verifies each tensor, whatever its size. With false,
    /// only `verify` checks digests.
    #[must_use]
    pub fn verify_on_load(mut self, verify: bool) -> Self {
        self.verify_on_load = Some(verify);
        self
    }

    /// The most threads that one large read uses, the caller's included. Zero, the default, is one for each core. A
    /// listing mostly waits for storage, and uses twice as many unless this is one.
    #[must_use]
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = threads;
        self
    }

    /// How matrix multiplications round their vectors. The default is [`Precision::Int16`].
    #[must_use]
    pub fn precision(mut self, precision: Precision) -> Self {
        self.precision = precision;
        self
    }

    /// How copying reads get at a file's bytes. The default is `TENSORMAP_READ_METHOD` from the environment, or else
    /// [`ReadMethod::Read`].
    ///
    /// The other methods read cached data up to twice as fast. They install a SIGBUS handler for the rest of the
    /// process's life, which passes on every signal that is not its own. A thread that reads must not block SIGBUS.
    #[must_use]
    pub fn read_method(mut self, method: ReadMethod) -> Self {
        self.read_method = Some(method);
        self
    }

    /// What to warm without being asked. The default is `TENSORMAP_WARM` from the environment, or else
    /// [`WarmOnUse::Auto`].
    #[must_use]
    pub fn warm_on_use(mut self, mode: WarmOnUse) -> Self {
        self.warm_on_use = Some(mode);
        self
    }

    /// How to warm. The default is `TENSORMAP_WARM_METHOD` from the environment, or else [`WarmMethod::Auto`].
    #[must_use]
    pub fn warm_method(mut self, method: WarmMethod) -> Self {
        self.warm_method = Some(method);
        self
    }

    /// The threads of one warming, up to 256; zero chooses by file system. The default is `TENSORMAP_WARM_THREADS`
    /// from the environment, or else zero.
    #[must_use]
    pub fn warm_threads(mut self, threads: usize) -> Self {
        self.warm_threads = Some(threads);
        self
    }

    /// A system property of the JVM, such as `tensormap.warm`. It comes before the environment variable of the same words.
    #[doc(hidden)]
    #[must_use]
    pub fn property(mut self, name: String, value: String) -> Self {
        self.properties.insert(name, value);
        self
    }

    /// Takes what is not set from the properties or the environment, or else from the defaults.
    pub(super) fn settings(&self) -> Result<Settings> {
        let defaults = Settings::default();
        Ok(Settings {
            allow_missing_shards: self.allow_missing_shards,
            verify_on_load: self.verify_on_load,
            threads: if self.threads == 0 { defaults.threads } else { self.threads },
            precision: self.precision,
            read_method: READ_METHOD.resolve(
                self,
                self.read_method,
                self.default_read_method.unwrap_or(defaults.read_method),
            )?,
            warm: WarmSettings {
                on_use: WARM_ON_USE.resolve(self, self.warm_on_use, defaults.warm.on_use)?,
                method: WARM_METHOD.resolve(self, self.warm_method, defaults.warm.method)?,
                threads: WARM_THREADS.resolve(self, self.warm_threads, defaults.warm.threads)?,
            },
        })
    }
}

/// An environment variable that stands in for an option.
struct Variable<T> {
    name: &'static str,
    expected: &'static str,
    /// Gets the value trimmed and in lower case.
    parse: fn(&str) -> Option<T>,
}

const READ_METHOD: Variable<ReadMethod> = Variable {
    name: "TENSORMAP_READ_METHOD",
    expected: "auto, read or map",
    parse: |word| match word {
        "auto" => Some(ReadMethod::Auto),
        "read" => Some(ReadMethod::Read),
        "map" => Some(ReadMethod::Map),
        _ => None,
    },
};

const WARM_ON_USE: Variable<WarmOnUse> = Variable {
    name: "TENSORMAP_WARM",
    expected: "auto, off, shard or siblings",
    parse: |word| match word {
        "auto" => Some(WarmOnUse::Auto),
        "off" => Some(WarmOnUse::Off),
        "shard" => Some(WarmOnUse::Shard),
        "siblings" => Some(WarmOnUse::Siblings),
        _ => None,
    },
};

const WARM_METHOD: Variable<WarmMethod> = Variable {
    name: "TENSORMAP_WARM_METHOD",
    expected: "auto, read or map",
    parse: |word| match word {
        "auto" => Some(WarmMethod::Auto),
        "read" => Some(WarmMethod::Read),
        "map" => Some(WarmMethod::Map),
        _ => None,
    },
};

const WARM_THREADS: Variable<usize> =
    Variable { name: "TENSORMAP_WARM_THREADS", expected: "a count", parse: |word| word.parse().ok() };

impl<T> Variable<T> {
    fn resolve(&self, options: &OpenOptions, chosen: Option<T>, default: T) -> Result<T> {
        if let Some(chosen) = chosen {
            return Ok(chosen);
        }
        let property = self.name.to_ascii_lowercase().replace('_', ".");
        let (name, value) = match options.properties.get(&property).filter(|value| !value.trim().is_empty()) {
            Some(value) => (&*property, value.clone()),
            None => {
                (self.name, std::env::var_os(self.name).unwrap_or_default().to_string_lossy().into_owned())
            }
        };
        let word = value.trim().to_ascii_lowercase();
        if word.is_empty() {
            return Ok(default);
        }
        let refusal =
            || Error::invalid_argument(format!("{name} is '{value}', but must be {}", self.expected));
        (self.parse)(&word).ok_or_else(refusal)
    }
}
