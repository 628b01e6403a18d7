//! Which group of settings a module has: that of the target which is its name; else that of the alphabetically first
//! `re:` pattern that matches from the start of its name; else that of its class, such as `Linear`.

use std::collections::{BTreeMap, BTreeSet};

use super::patterns::Patterns;
use crate::error::{Error, Result};
use crate::limits;
use crate::quantized::settings::Settings;

/// Each target leads to the number of its group.
pub(super) struct Targets {
    by_name: BTreeMap<String, usize>,
    patterns: Patterns,
    of_classes: Vec<usize>,
}

pub(super) enum Match<'a> {
    One(usize),
    /// The groups that have a class for a target.
    Classes(&'a [usize]),
}

impl Targets {
    pub(super) fn new(targets: Vec<(String, usize)>, settings: &Settings) -> Result<Self> {
        let by_name = BTreeMap::from_iter(targets);
        let sources: Vec<_> = by_name
            .iter()
            .filter_map(|(target, group)| Some((target.strip_prefix("re:")?, *group)))
            .collect();
        let patterns = Patterns::new(&sources, settings)?;
        let of_classes: BTreeSet<_> =
            by_name.iter().filter(|(target, _)| is_class(target)).map(|(_, group)| *group).collect();
        if of_classes.len() > limits::QUANTIZATION_SETTINGS {
            let what = "the number of config_groups for classes";
            return Err(Error::limit(what, of_classes.len(), limits::QUANTIZATION_SETTINGS));
        }
        Ok(Self { by_name, patterns, of_classes: of_classes.into_iter().collect() })
    }

    pub(super) fn of(&self, module: &str) -> Result<Match<'_>> {
        if let Some(group) = self.by_name.get(module) {
            return Ok(Match::One(*group));
        }
        Ok(self.patterns.first_match(module)?.map_or(Match::Classes(&self.of_classes), Match::One))
    }

    /// Whether any target is a name or a pattern.
    pub(super) fn has_names(&self) -> bool {
        self.by_name.keys().any(|target| !is_class(target))
    }
}

fn is_class(target: &str) -> bool {
    target.starts_with(char::is_uppercase) && !target.contains('.')
}
