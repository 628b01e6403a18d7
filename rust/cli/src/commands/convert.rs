//! `tensormap convert`.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use clap::{ArgGroup, Args};
use tensormap::bridge::{self, Conversion};
use tensormap::{DType, ErrorKind, Result, WriteOptions};
use wildmatch::WildMatch;

use super::{Verdict, View};
use crate::filter::{self, Filter};
use crate::interrupt::Interrupt;
use crate::output::{Output, complain};
use crate::{location, progress};

#[derive(Args)]
#[command(
    group = ArgGroup::new("dtypes").args(["cast", "quantize"]),
    after_help = "Example:\n  tensormap convert hf://HuggingFaceTB/SmolLM2-135M-Instruct model.gguf --quantize q4_k_m\n  tensormap convert models/qwen3-fp8 models/qwen3-bf16/ --dequantize --cast BF16"
)]
pub struct Arguments {
    /// A folder, an index or a file
    #[arg(value_name = "SRC")]
    source: PathBuf,
    /// A file, whose ending chooses the format: .safetensors, .gguf, .zt or .tenso; or a folder for the whole model, which is
    /// created if need be
    #[arg(value_name = "DST")]
    target: PathBuf,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    view: View,
    /// Store float and quantised tensors as F32, F16 or BF16, rounding to nearest even
    #[arg(long, value_name = "DTYPE", value_parser = float_dtype)]
    cast: Option<DType>,
    /// Quantise the matrices of a .gguf or .zt file: q8_0, q4_0, q5_0, q4_k_s, q4_k_m, q5_k_s, q5_k_m or q6_k
    #[arg(long, value_name = "RECIPE")]
    quantize: Option<String>,
    /// Do not cast or quantise the tensors whose names fit PATTERN, as for --filter; may be repeated
    #[arg(long, value_name = "PATTERN", value_parser = filter::pattern, requires = "dtypes")]
    keep_dtype: Vec<WildMatch>,
    /// Write shards of at most SIZE bytes of tensors, such as 5GB or 512MiB
    #[arg(long, value_name = "SIZE", value_parser = size)]
    shard_size: Option<u64>,
    /// Start each tensor at a multiple of SIZE, such as 4096 [default: 64KiB in .zt, 32 in .gguf]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    alignment: Option<u64>,
    /// Compress each tensor; .zt uses seekable zstd, and .tenso LZ4
    #[arg(long)]
    compress: bool,
    /// The protocol of a .tenso file: 4 for Python's tenso 0.24, or 2 for 0.5.0 [default: 4]
    #[arg(long, value_name = "N")]
    tenso_protocol: Option<u8>,
    /// Take PREFIX, such as "state_dict.", off the names that start with it
    #[arg(long, value_name = "PREFIX")]
    drop_prefix: Option<String>,
    /// Leave out the metadata, and the attributes of tensors
    #[arg(long)]
    drop_metadata: bool,
    /// Replace DST and its shards if they exist; DST may then be SRC
    #[arg(long)]
    overwrite: bool,
}

impl Arguments {
    /// The filter sets `has_matched` when it accepts a name.
    fn write_options(&self, has_matched: Arc<AtomicBool>) -> WriteOptions {
        let mut options = WriteOptions::new()
            .overwrite(self.overwrite)
            .compress(self.compress)
            .drop_metadata(self.drop_metadata);
        if self.filter.is_set() {
            let filter = self.filter.clone();
            options = options.filter(move |name| {
                let is_kept = filter.keeps(name);
                has_matched.fetch_or(is_kept, Ordering::Relaxed);
                is_kept
            });
        }
        if !self.keep_dtype.is_empty() {
            let patterns = self.keep_dtype.clone();
            options = options.keep_dtype(move |name| patterns.iter().any(|pattern| pattern.matches(name)));
        }
        if let Some(dtype) = self.cast {
            options = options.cast(dtype);
        }
        if let Some(recipe) = &self.quantize {
            options = options.quantize(recipe);
        }
        if let Some(bytes) = self.shard_size {
            options = options.shard_size_in_bytes(bytes);
        }
        if let Some(bytes) = self.alignment {
            options = options.alignment_in_bytes(bytes);
        }
        if let Some(prefix) = &self.drop_prefix {
            options = options.drop_prefix(prefix);
        }
        if let Some(protocol) = self.tenso_protocol {
            options = options.tenso_protocol(protocol);
        }
        options
    }
}

pub fn run(arguments: &Arguments, out: &mut Output) -> Result<Verdict> {
    let has_matched = Arc::new(AtomicBool::new(false));
    let options = arguments.write_options(Arc::clone(&has_matched));
    let source = location::of(&arguments.source)?;
    let outcome =
        match bridge::resume_conversion(&source, arguments.view.dequantize, &arguments.target, &options)? {
            Some(finished) => Ok(finished),
            None => convert(arguments, options),
        };
    let is_bad_argument = outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::InvalidArgument);
    if is_bad_argument && !has_matched.load(Ordering::Relaxed) {
        arguments.filter.refuse_if_set()?;
    }
    let Conversion { path, tensor_count, is_dequantized_by_cast } = outcome?;
    if is_dequantized_by_cast {
        complain(
            "tensormap: the cast would pass quantised codes off as weights, so they are dequantised first",
        );
    }
    let plural = if tensor_count == 1 { "" } else { "s" };
    out.line(&format!("Wrote {tensor_count} tensor{plural} to {}", path.display()));
    Ok(Verdict::Passed)
}

/// Converts with a progress bar, until an interrupt comes.
fn convert(arguments: &Arguments, options: WriteOptions) -> Result<Conversion> {
    let source = arguments.view.open(&arguments.source)?;
    let bar = progress::bytes("Converting", 0);
    let interrupt = Interrupt::catch()?;
    let watched = interrupt.clone();
    let options = options.progress(move |done, total| {
        bar.set_length(total);
        bar.set_position(done);
        if done == total {
            // The commit may print a warning, which needs the line.
            bar.finish_and_clear();
        }
        watched.check()
    });
    let outcome = bridge::run_conversion(&source, &arguments.target, &options);
    // This clears the progress bar.
    drop(options);
    interrupt.deliver();
    outcome
}

fn float_dtype(text: &str) -> Result<DType, &'static str> {
    let mut known = [DType::F32, DType::F16, DType::BF16].into_iter();
    known.find(|dtype| dtype.name().eq_ignore_ascii_case(text)).ok_or("it must be F32, F16 or BF16")
}

/// As in transformers, KB is 1,000 bytes and KiB is 1,024.
fn size(text: &str) -> Result<u64, &'static str> {
    let (number, unit) =
        text.split_at(text.find(|next: char| next.is_ascii_alphabetic()).unwrap_or(text.len()));
    let unit = unit.to_ascii_lowercase();
    let unit = unit.strip_suffix('b').unwrap_or(&unit);
    let (prefix, base) = unit
        .strip_suffix('i')
        .filter(|prefix| !prefix.is_empty())
        .map_or((unit, 1000f64), |prefix| (prefix, 1024.0));
    let power = ["", "k", "m", "g", "t"].iter().position(|known| *known == prefix);
    let bytes =
        number.trim().parse::<f64>().ok().zip(power).map(|(number, power)| number * base.powi(power as i32));
    let bytes = bytes
        .filter(|bytes| *bytes >= 1.0)
        .ok_or("it must be a size of at least one byte, such as 4096, 500MB or 2GiB")?;
    Ok(bytes.round() as u64)
}
