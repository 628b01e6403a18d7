//! Carries out the plan for a conversion's tensors.

use std::path::Path;

use super::plan::Plan;
use super::writer::CheckpointWriter;
use crate::catalog::Metadata;
use crate::error::Result;
use crate::sink::options::WriteOptions;

/// A writer that has checked every tensor, and copied none yet.
pub(super) struct Copying<'a> {
    plan: &'a Plan<'a>,
    writer: CheckpointWriter,
    /// How many of the source's bytes it will read.
    pub source_bytes: u64,
}

impl<'a> Copying<'a> {
    pub(super) fn start(
        plan: &'a Plan<'a>,
        path: &Path,
        metadata: Metadata,
        shard_size_in_bytes: Option<u64>,
    ) -> Result<Self> {
        // The plan takes care of the options that are unset here.
        let options = WriteOptions {
            metadata,
            shard_size_in_bytes,
            gguf_types: plan.source.gguf_types()?,
            filter: None,
            progress: None,
            dropped_prefix: None,
            ..plan.options.clone()
        };
        let mut writer = CheckpointWriter::create(path, &options)?;
        writer.watch(&plan.view().files());

        let mut descriptions = Vec::new();
        let mut source_bytes = 0u64;
        for planned in &plan.tensors {
            let tensor = plan.tensor(planned)?;
            let accepted = writer.accept_tensor(plan.new_name(planned), &tensor, planned.cast)?;
            source_bytes = source_bytes.saturating_add(accepted.source_bytes());
            descriptions.push(accepted.stored);
        }
        writer.expect(&descriptions);
        Ok(Self { plan, writer, source_bytes })
    }

    /// Copies the tensors, and returns the writer for its commit.
    pub(super) fn run(self, progress: &mut Progress) -> Result<CheckpointWriter> {
        let Self { plan, mut writer, .. } = self;
        for planned in &plan.tensors {
            let tensor = plan.tensor(planned)?;
            let accepted = writer.accept_tensor(plan.new_name(planned), &tensor, planned.cast)?;
            writer.copy(accepted, &tensor, planned.rows, &mut |bytes| progress.add(bytes))?;
        }
        Ok(writer)
    }
}

/// Counts the bytes that have been copied, for the caller's listener.
pub(super) struct Progress<'a> {
    options: &'a WriteOptions,
    done: u64,
    total: u64,
}

impl<'a> Progress<'a> {
    pub(super) fn start(options: &'a WriteOptions, total: u64) -> Result<Self> {
        let mut progress = Self { options, done: 0, total };
        progress.add(0)?;
        Ok(progress)
    }

    pub(super) fn add(&mut self, bytes: u64) -> Result<()> {
        self.done += bytes;
        self.options.progress.as_ref().map_or(Ok(()), |report| report(self.done, self.total))
    }
}
