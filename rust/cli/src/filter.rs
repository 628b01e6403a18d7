//! The `--filter` and `--exclude` flags, which every subcommand that works on many tensors shares.

use std::convert::Infallible;

use clap::Args;
use tensormap::{Checkpoint, Error, ErrorKind, Result, TensorInfo};
use wildmatch::WildMatch;

#[derive(Args, Clone)]
pub struct Filter {
    /// Only tensors whose names contain PATTERN or, if it has a * or a ?, match it whole; may be repeated
    #[arg(short = 'f', long = "filter", value_name = "PATTERN", value_parser = pattern)]
    patterns: Vec<WildMatch>,
    /// Leave out tensors whose names fit PATTERN in the same way; may be repeated
    #[arg(long = "exclude", value_name = "PATTERN", value_parser = pattern)]
    excluded: Vec<WildMatch>,
}

impl Filter {
    pub fn is_set(&self) -> bool {
        !self.patterns.is_empty() || !self.excluded.is_empty()
    }

    pub fn keeps(&self, name: &str) -> bool {
        let fits = |patterns: &[WildMatch]| patterns.iter().any(|pattern| pattern.matches(name));
        (self.patterns.is_empty() || fits(&self.patterns)) && !fits(&self.excluded)
    }

    /// For a command that found nothing to work on: a mistyped pattern must not pass for success.
    pub fn refuse_if_set(&self) -> Result<()> {
        match self.is_set() {
            true => Err(Error::new(ErrorKind::UnknownTensor, "no tensor's name matches --filter")),
            false => Ok(()),
        }
    }

    /// The tensors that it keeps, sorted by name.
    pub fn tensors<'a>(&self, checkpoint: &'a Checkpoint) -> Result<Vec<TensorInfo<'a>>> {
        let mut tensors = checkpoint.tensors()?;
        tensors.retain(|tensor| self.keeps(tensor.name()));
        Ok(tensors)
    }
}

pub fn pattern(text: &str) -> Result<WildMatch, Infallible> {
    Ok(if text.contains(['*', '?']) { WildMatch::new(text) } else { WildMatch::new(&format!("*{text}*")) })
}
