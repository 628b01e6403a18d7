//! `tensormap info`

mod architecture;
mod screen;
mod weights;

use std::fs;
use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::{Value as Json, json};
use tensormap::{Checkpoint, ErrorKind, OpenOptions, Result, Selection, bridge};

use self::architecture::Architecture;
use self::weights::{Share, Weights};
use super::Verdict;
use crate::output::Output;
use crate::{json, location, logging};

#[derive(Args)]
#[command(after_help = "Example:\n  tensormap info hf://HuggingFaceTB/SmolLM2-135M-Instruct")]
pub struct Arguments {
    /// The checkpoint
    path: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// All that the command tells.
struct Summary {
    path: PathBuf,
    format: &'static str,
    shards: Vec<PathBuf>,
    missing_shards: Vec<PathBuf>,
    /// Of the stored tensors.
    tensor_count: usize,
    architecture: Architecture,
    weights: Weights,
    size_on_disk: u64,
    resident_bytes: Option<u64>,
    available_memory: Option<u64>,
    problems: Vec<String>,
}

pub fn run(arguments: &Arguments, out: &mut Output) -> Result<Verdict> {
    let path = location::of(&arguments.path)?;
    let (summary, warnings) = logging::collect_warnings(|| Summary::of(&path));
    let mut summary = summary?;
    summary.problems.extend(warnings);
    if arguments.json {
        print_json(out, &summary);
    } else {
        screen::print(out, &summary);
    }
    Ok(Verdict::Passed)
}

impl Summary {
    fn of(path: &Path) -> Result<Self> {
        let stored = Checkpoint::open_with(path, &OpenOptions::new().allow_missing_shards(true))?;
        // This comes first, since reading the headers caches them.
        let resident_bytes = match Selection::all(&stored).resident_bytes() {
            Err(error) if error.kind() == ErrorKind::Unsupported => None,
            outcome => Some(outcome?),
        };
        let stored_tensors = stored.tensors()?;
        let owned = |paths: Vec<&Path>| paths.into_iter().map(Path::to_owned).collect::<Vec<_>>();
        let shards = owned(stored.shards());
        let missing_shards = owned(stored.missing_shards());

        let mut problems = Vec::from_iter(describe_missing(&missing_shards));
        let config = stored.config().unwrap_or_else(|error| {
            problems.push(error.to_string());
            None
        });
        let dequantized = stored.dequantized()?;
        let weights = match dequantized.tensors() {
            Ok(tensors) => Weights::count(&stored, &dequantized, &tensors)?,
            Err(error) => {
                problems.push(format!(
                    "the figures are of the stored tensors, which cannot be dequantised: {error}"
                ));
                Weights::count(&stored, &stored, &stored_tensors)?
            }
        };
        Ok(Self {
            path: stored.path().to_owned(),
            format: stored.format()?,
            size_on_disk: shards
                .iter()
                .filter_map(|shard| fs::metadata(shard).ok())
                .map(|file| file.len())
                .sum(),
            shards,
            missing_shards,
            tensor_count: stored_tensors.len(),
            architecture: Architecture::of(stored.metadata()?, config),
            weights,
            resident_bytes,
            available_memory: bridge::available_memory(),
            problems,
        })
    }
}

fn describe_missing(shards: &[PathBuf]) -> Option<String> {
    let first = shards.first()?.display();
    Some(match shards.len() - 1 {
        0 => format!("{first} is missing, and the figures leave it out"),
        others => format!("{first} and {others} more are missing, and the figures leave them out"),
    })
}

fn print_json(out: &mut Output, summary: &Summary) {
    let Summary { architecture, weights, .. } = summary;
    let paths = |paths: &[PathBuf]| paths.iter().map(|path| path.to_string_lossy()).collect::<Json>();
    let dimensions =
        architecture.dimensions.iter().map(|(dimension, size)| (dimension.json_key, json!(size)));
    let shares = |shares: &[(String, Share)]| shares.iter().map(share_json).collect::<Json>();
    let fields = [
        ("path", json!(summary.path.to_string_lossy())),
        ("format", json!(summary.format)),
        ("shards", paths(&summary.shards)),
        ("missing_shards", paths(&summary.missing_shards)),
        ("architecture", json!(architecture.name)),
        ("dimensions", dimensions.collect()),
        ("tensor_count", json!(summary.tensor_count)),
        ("parameter_count", json::integer(weights.total.parameters as i128)),
        ("size_in_bytes", json::integer(weights.total.bytes as i128)),
        ("size_on_disk", json!(summary.size_on_disk)),
        ("quantization", json!(weights.quantizations)),
        ("bits_per_weight", json!(weights.total.bits_per_weight())),
        ("resident_bytes", json!(summary.resident_bytes)),
        ("available_memory", json!(summary.available_memory)),
        ("types", shares(&weights.by_type)),
        ("groups", shares(&weights.by_name)),
    ];
    json::print(out, &fields, "problems", summary.problems.iter().map(|problem| json!(problem)));
}

fn share_json((name, share): &(String, Share)) -> Json {
    json!({
        "name": name,
        "parameter_count": json::integer(share.parameters as i128),
        "size_in_bytes": json::integer(share.bytes as i128),
    })
}
