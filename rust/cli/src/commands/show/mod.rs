//! `tensormap show`

mod histogram;
mod statistics;

use std::ops::Range;
use std::path::PathBuf;

use clap::Args;
use serde_json::{Value as Json, json};
use tensormap::{Error, ErrorKind, Result, Tensor};

use self::statistics::Statistics;
use super::{Verdict, View};
use crate::numbers::{self, Number, Numbers};
use crate::output::Align::Left;
use crate::output::{Output, complain};
use crate::{json, text};

const VALUES_IN_A_LINE: usize = 8;

#[derive(Args)]
#[command(after_help = "Example:\n  tensormap show models/smollm2 model.norm.weight --limit 8")]
pub struct Arguments {
    /// The checkpoint
    path: PathBuf,
    /// The tensor; may be left out if there is only one
    name: Option<String>,
    #[command(flatten)]
    view: View,
    /// Show this part of a sparse, dequantised or specially laid out tensor
    #[arg(long, value_name = "ROLE")]
    part: Option<String>,
    /// The row-major position of the first value to print
    #[arg(long, value_name = "N", default_value_t = 0)]
    element_offset: u64,
    /// The most values to print; the statistics cover all of them regardless
    #[arg(short = 'n', long, value_name = "N", default_value_t = 64)]
    limit: u64,
    /// Draw a histogram of the values, which reads them once more; the default on a terminal
    #[arg(long, overrides_with = "no_histogram", conflicts_with = "json")]
    histogram: bool,
    /// Draw no histogram; the default in a pipe
    #[arg(long)]
    no_histogram: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments, out: &mut Output) -> Result<Verdict> {
    let tensor = find(arguments)?;
    if tensor.is_codes() {
        complain(
            "tensormap: these are quantised codes, as they are stored; --dequantize, or dequantized(), gives the weights",
        );
    }
    let tensor = tensor.unscaled();
    tensor.prepare_whole_read()?;
    let roles: Vec<String> = tensor.parts()?.iter().map(|part| part.name().into()).collect();
    let statistics = Statistics::of(&tensor).map_err(|error| match error.kind() {
        ErrorKind::Unsupported if !roles.is_empty() => {
            Error::new(error.kind(), format!("{error} (--part takes {})", roles.join(", ")))
        }
        _ => error,
    })?;
    let start = arguments.element_offset.min(tensor.element_count());
    let range = start..tensor.element_count().min(start.saturating_add(arguments.limit));
    if arguments.json {
        print_json(out, &tensor, &roles, &statistics, range)?;
    } else {
        print_summary(out, &tensor, &roles, &statistics);
        if arguments.histogram || (out.is_terminal() && !arguments.no_histogram) {
            histogram::print(out, &tensor, &statistics)?;
        }
        print_values(out, &tensor, range)?;
    }
    Ok(Verdict::Passed)
}

fn find(arguments: &Arguments) -> Result<Tensor> {
    let refuse = |kind, message| Error::new(kind, format!("{}: {message}", arguments.path.display()));
    let checkpoint = arguments.view.open(&arguments.path)?;
    let tensor = match &arguments.name {
        Some(name) => checkpoint.tensor(name)?,
        None => match &checkpoint.tensors()?[..] {
            [only] => checkpoint.tensor(only.name())?,
            all => {
                let message = format!("it has {} tensors; name one that `ls` lists", all.len());
                return Err(refuse(ErrorKind::InvalidArgument, message));
            }
        },
    };
    let Some(role) = &arguments.part else { return Ok(tensor) };
    let parts = tensor.parts()?;
    parts.iter().find(|part| part.name() == role).cloned().ok_or_else(|| {
        let roles: Vec<&str> = parts.iter().map(Tensor::name).collect();
        refuse(
            ErrorKind::UnknownTensor,
            format!("tensor '{}' has no part '{role}'; its parts are {roles:?}", tensor.name()),
        )
    })
}

fn print_json(
    out: &mut Output,
    tensor: &Tensor,
    roles: &[String],
    statistics: &Statistics,
    range: Range<u64>,
) -> Result<()> {
    let fields = [
        ("name", json!(tensor.name())),
        ("dtype", json!(tensor.dtype().name())),
        ("shape", json!(tensor.shape())),
        ("element_count", json!(tensor.element_count())),
        ("size_in_bytes", json!(tensor.size_in_bytes())),
        ("parts", json!(roles)),
        ("attributes", json::metadata(tensor.attributes())),
        ("min", statistics.min.map_or(Json::Null, Number::to_json)),
        ("max", statistics.max.map_or(Json::Null, Number::to_json)),
        ("mean", statistics.mean().map_or(Json::Null, json::float)),
        ("std", statistics.standard_deviation().map_or(Json::Null, json::float)),
        ("nan_count", json!(statistics.nan_count)),
        ("infinite_count", json!(statistics.infinite_count)),
        ("zero_count", json!(statistics.zero_count)),
        ("element_offset", json!(range.start)),
    ];
    let mut outcome = Ok(());
    let chunks = numbers::chunks(range)
        .map_while(|range| Numbers::read(tensor, range).map_err(|error| outcome = Err(error)).ok());
    let values = chunks.flat_map(|chunk| chunk.iter().map(Number::to_json).collect::<Vec<_>>());
    json::print(out, &fields, "values", values);
    outcome
}

fn print_summary(out: &mut Output, tensor: &Tensor, roles: &[String], statistics: &Statistics) {
    let spell = |number: Option<Number>| number.map_or("none".into(), |number| number.to_string());
    // Seven digits are plenty for a summary.
    let rounded = |value: Option<f64>| {
        spell(value.and_then(|value| format!("{value:.6e}").parse().ok()).map(Number::Double))
    };
    let mut rows = vec![
        ("name", tensor.name().to_owned()),
        ("dtype", tensor.dtype().to_string()),
        ("shape", format!("{:?}", tensor.shape())),
        ("elements", text::count(tensor.element_count())),
        ("size", text::size(tensor.size_in_bytes())),
    ];
    rows.extend((!roles.is_empty()).then(|| ("parts", roles.join(", "))));
    rows.extend(
        tensor
            .attributes()
            .iter()
            .map(|(key, value)| ("attribute", format!("{key} = {}", text::brief(value)))),
    );
    rows.extend([
        ("min", spell(statistics.min)),
        ("max", spell(statistics.max)),
        ("mean", rounded(statistics.mean())),
        ("std", rounded(statistics.standard_deviation())),
        ("NaN", text::count(statistics.nan_count)),
        ("infinite", text::count(statistics.infinite_count)),
        ("zero", text::count(statistics.zero_count)),
    ]);
    out.table([Left, Left], rows.into_iter().map(|(label, value)| [label.into(), value]));
}

/// Each line starts with the indices of its first value, and none runs past the end of a row.
fn print_values(out: &mut Output, tensor: &Tensor, range: Range<u64>) -> Result<()> {
    if range.is_empty() {
        return Ok(());
    }
    let shape = tensor.shape();
    let rest = tensor.element_count() - range.end;
    let row_length = shape.last().copied().unwrap_or(1);
    let last: Vec<u64> = shape.iter().map(|size| size - 1).collect();
    let label_width = format!("{last:?}").len();
    out.line("");
    for chunk in numbers::chunks(range) {
        let cells: Vec<String> =
            Numbers::read(tensor, chunk.clone())?.iter().map(|n| n.to_string()).collect();
        let width = cells.iter().map(String::len).max().unwrap_or(0);
        let mut position = chunk.start;
        while position < chunk.end {
            if out.is_closed() {
                return Ok(());
            }
            let count =
                (row_length - position % row_length).min(chunk.end - position).min(VALUES_IN_A_LINE as u64);
            let line = &cells[(position - chunk.start) as usize..][..count as usize];
            let line: String = line.iter().map(|cell| format!("  {cell:>width$}")).collect();
            out.line(&format!("{:label_width$}{line}", format!("{:?}", text::indices(shape, position))));
            position += count;
        }
    }
    if rest > 0 {
        out.line(&format!("... and {} more", text::count(rest)));
    }
    Ok(())
}
