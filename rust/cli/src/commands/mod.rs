//! One module for each subcommand. The doc comments here and on their arguments are the help text.

mod cache;
mod completions;
mod convert;
mod diff;
mod info;
mod ls;
mod show;
mod verify;

use std::path::Path;

use clap::{Args, Subcommand};
use tensormap::{Checkpoint, Result, bridge};

use crate::location;
use crate::output::Output;

#[derive(Subcommand)]
pub enum Command {
    /// Say on one screen what a model is, where its bytes go, and whether it fits in memory
    Info(info::Arguments),
    /// List the tensors of a checkpoint, with totals
    #[command(mut_arg("verify", |flag| flag.hide(true)), mut_arg("no_verify", |flag| flag.hide(true)))]
    Ls(ls::Arguments),
    /// Print the statistics and some values of one tensor
    Show(show::Arguments),
    /// Check every digest that a checkpoint records
    Verify(verify::Arguments),
    /// Compare the tensors of two checkpoints, whatever their formats
    Diff(diff::Arguments),
    /// Write a checkpoint in another format, dtype or shard size
    Convert(convert::Arguments),
    /// Read a checkpoint into the page cache, as fast as its storage allows
    Warm(cache::WarmArguments),
    /// Free a checkpoint's pages in the page cache
    #[command(after_help = "Example:\n  tensormap evict /mnt/models/llama")]
    Evict(cache::Arguments),
    /// Print a script that teaches a shell to complete this command's arguments
    Completions(completions::Arguments),
}

/// How a command that ran to its end came out.
pub enum Verdict {
    Passed,
    /// It has already said what failed.
    Failed,
}

impl Command {
    pub fn run(self, out: &mut Output) -> Result<Verdict> {
        match self {
            Self::Info(arguments) => info::run(&arguments, out),
            Self::Ls(arguments) => ls::run(&arguments, out),
            Self::Show(arguments) => show::run(&arguments, out),
            Self::Verify(arguments) => verify::run(&arguments, out),
            Self::Diff(arguments) => diff::run(&arguments, out),
            Self::Convert(arguments) => convert::run(&arguments, out),
            Self::Warm(arguments) => cache::warm(&arguments, out),
            Self::Evict(arguments) => cache::evict(&arguments, out),
            Self::Completions(arguments) => Ok(completions::run(&arguments, out)),
        }
    }
}

/// The flags that the subcommands that look at values share.
#[derive(Args)]
struct View {
    /// See each weight of a quantised model (FP8, GPTQ, AWQ and others) as one F32 tensor, and not as its stored parts
    #[arg(long)]
    dequantize: bool,
    /// Check the digest of each tensor that is used, even if only a slice of a large one is read
    #[arg(long, conflicts_with = "no_verify")]
    verify: bool,
    /// Check no digests, so that a damaged tensor is read as it is
    #[arg(long)]
    no_verify: bool,
}

impl View {
    fn of(&self, checkpoint: Checkpoint) -> Result<Checkpoint> {
        if self.dequantize { checkpoint.dequantized() } else { Ok(checkpoint) }
    }

    /// Opens a checkpoint whose tensors will be read.
    fn open(&self, path: &Path) -> Result<Checkpoint> {
        let mut options = bridge::options_with_mapped_reads();
        if self.verify || self.no_verify {
            options = options.verify_on_load(self.verify);
        }
        self.of(Checkpoint::open_with(location::of(path)?, &options)?)
    }
}
