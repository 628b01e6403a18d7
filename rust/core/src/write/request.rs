//! A record of what a conversion was asked to do. It outlasts a kill, so that a later run can tell whether it is the same
//! conversion, which must not be applied twice, or another one.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::path::Path;

use super::plan::Plan;
use crate::error::{Error, ErrorKind, Result};
use crate::sink::options::{NameTest, WriteOptions};

/// What a filter, or the choice of dtypes to keep, said of each name. Functions can be compared in no other way.
type Given = Option<BTreeMap<String, bool>>;

/// The source and the options of a conversion.
pub(super) struct Request<'a> {
    /// All that can be compared as text.
    summary: String,
    options: &'a WriteOptions,
}

impl<'a> Request<'a> {
    /// `target_folder` is where the result goes.
    pub(super) fn of(plan: &Plan<'a>, target_folder: &Path) -> Self {
        let source = plan.source;
        let folder = source.folder().unwrap_or(source.path());
        Self::new(folder, source.opened_name(), source.is_dequantized_view(), target_folder, plan.options)
    }

    /// `None` unless `source` is `target_folder` or a file in it, which may be gone.
    pub(super) fn in_place(
        source: &Path,
        is_dequantized: bool,
        target_folder: &Path,
        options: &'a WriteOptions,
    ) -> Option<Self> {
        let source = std::path::absolute(source).ok()?;
        let (folder, name) =
            if source.is_dir() { (&*source, None) } else { (source.parent()?, source.file_name()) };
        is_same_folder(folder, target_folder)
            .then(|| Self::new(folder, name, is_dequantized, target_folder, options))
    }

    fn new(
        folder: &Path,
        name: Option<&OsStr>,
        is_dequantized: bool,
        target_folder: &Path,
        options: &'a WriteOptions,
    ) -> Self {
        // A folder that is converted in place may be moved before the next run.
        let folder = (!is_same_folder(folder, target_folder))
            .then(|| fs::canonicalize(folder).unwrap_or(folder.into()));
        let WriteOptions {
            cast, recipe, shard_size_in_bytes, dropped_prefix, drop_metadata, metadata, ..
        } = options;
        let choices = (cast, recipe, shard_size_in_bytes, dropped_prefix, drop_metadata, metadata);
        Self { summary: format!("{folder:?} {name:?} {is_dequantized} {choices:?}"), options }
    }

    pub(super) fn record(&self, plan: &Plan) -> String {
        let filter = self.options.filter.as_ref().map(|_| &plan.filter.given);
        let keep_dtype = self.options.keep_dtype.as_ref().map(|_| &plan.keep_dtype.given);
        serde_json::json!([self.summary, filter, keep_dtype]).to_string()
    }

    pub(super) fn matches(&self, record: &str) -> Result<bool> {
        let Ok((summary, filter, keep_dtype)) = serde_json::from_str::<(String, Given, Given)>(record) else {
            return Ok(false);
        };
        Ok(summary == self.summary
            && agrees(&self.options.filter, filter)?
            && agrees(&self.options.keep_dtype, keep_dtype)?)
    }
}

fn agrees(test: &Option<NameTest>, given: Given) -> Result<bool> {
    let (Some(test), Some(given)) = (test, &given) else { return Ok(test.is_none() && given.is_none()) };
    for (name, answer) in given {
        if test(name)? != *answer {
            return Ok(false);
        }
    }
    Ok(true)
}

pub(super) fn is_same_folder(first: &Path, second: &Path) -> bool {
    matches!((fs::canonicalize(first), fs::canonicalize(second)), (Ok(first), Ok(second)) if first == second)
}

/// The error for a run that has finished a killed conversion which was not its own.
pub(super) fn finished_another() -> Error {
    let message = "a conversion in place with other options had been killed here, and is now finished; \
                   this one has not been applied, so look at the result before you run it again";
    Error::new(ErrorKind::Io, message)
}
