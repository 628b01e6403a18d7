//! `tensormap diff`

mod compare;

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{panic, thread};

use clap::Args;
use serde_json::{Value as Json, json};
use tensormap::{Checkpoint, Result, TensorInfo, bridge};

use self::compare::{Difference, Tolerance, compare};
use super::{Verdict, View};
use crate::filter::Filter;
use crate::output::Align::Left;
use crate::output::{Output, complain};
use crate::{json, progress, text};

#[derive(Args)]
#[command(after_help = "Example:\n  tensormap diff original.safetensors converted.gguf --tolerance 0.01")]
pub struct Arguments {
    /// The first checkpoint
    a: PathBuf,
    /// The second checkpoint
    b: PathBuf,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    view: View,
    /// Compare values instead of dtypes and bits, and let them differ by this much
    #[arg(short, long, value_name = "X", value_parser = tolerance)]
    tolerance: Option<f64>,
    /// Compare values, and let them differ by this share of B's value as well
    #[arg(long, value_name = "X", value_parser = tolerance)]
    relative_tolerance: Option<f64>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn tolerance(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|value| (0.0..f64::INFINITY).contains(value))
        .ok_or("it must be a number from 0 up")
}

pub fn run(arguments: &Arguments, out: &mut Output) -> Result<Verdict> {
    let a = arguments.view.open(&arguments.a)?;
    let b = arguments.view.open(&arguments.b)?;
    let mut shared = Vec::new();
    let mut differences = Vec::new();
    for tensor in
        a.tensors_in_file_order()?.into_iter().filter(|tensor| arguments.filter.keeps(tensor.name()))
    {
        match b.contains(tensor.name())? {
            true => shared.push(tensor),
            false => differences.push((tensor.name(), Difference::OnlyInA)),
        }
    }
    for tensor in arguments.filter.tensors(&b)? {
        if !a.contains(tensor.name())? {
            differences.push((tensor.name(), Difference::OnlyInB));
        }
    }
    let total = (shared.len() + differences.len()) as u64;
    if total == 0 {
        arguments.filter.refuse_if_set()?;
    }
    let tolerance = arguments.tolerance.or(arguments.relative_tolerance).map(|_| Tolerance {
        absolute: arguments.tolerance.unwrap_or(0.0),
        relative: arguments.relative_tolerance.unwrap_or(0.0),
    });
    for checkpoint in [&a, &b] {
        if let Some(scheme) = bridge::stored_scheme(checkpoint)? {
            let path = checkpoint.path().display();
            complain(&format!(
                "tensormap: {path} is compared as its stored {scheme} codes; --dequantize compares the weights"
            ));
        }
    }
    differences.extend(compare_all(&a, &b, &shared, tolerance)?);
    differences.sort_unstable_by_key(|(name, _)| *name);

    let count = differences.len() as u64;
    let tensors = text::counted(total, "tensor");
    if arguments.json {
        let fields = [("equal", json!(count == 0)), ("tensor_count", json!(total))];
        json::print(out, &fields, "differences", differences.iter().map(|(name, how)| to_json(name, how)));
    } else if count == 0 {
        out.line(&format!(
            "{tensors} compared, all {}",
            if tolerance.is_some() { "within tolerance" } else { "equal" }
        ));
    } else {
        out.table(
            [Left, Left],
            differences.iter().map(|(name, how)| [(*name).into(), describe(how, arguments)]),
        );
        out.line(&format!("{tensors} compared, {} different", text::count(count)));
    }
    Ok(if count == 0 { Verdict::Passed } else { Verdict::Failed })
}

/// Each core takes the next tensor in turn.
fn compare_all<'a>(
    a: &Checkpoint,
    b: &Checkpoint,
    tensors: &[TensorInfo<'a>],
    tolerance: Option<Tolerance>,
) -> Result<Vec<(&'a str, Difference)>> {
    let bar = progress::bytes(
        "comparing",
        tensors.iter().map(TensorInfo::size_in_bytes).fold(0, u64::saturating_add),
    );
    let next = AtomicUsize::new(0);
    let work = || -> Result<Vec<_>> {
        let mut found = Vec::new();
        while let Some(name) = tensors.get(next.fetch_add(1, Ordering::Relaxed)).map(TensorInfo::name) {
            let outcome = a
                .tensor(name)
                .and_then(|a| compare(&a.unscaled(), &b.tensor(name)?.unscaled(), tolerance, &bar));
            let difference = outcome.inspect_err(|_| next.store(tensors.len(), Ordering::Relaxed))?;
            found.extend(difference.map(|difference| (name, difference)));
        }
        Ok(found)
    };
    thread::scope(|scope| {
        let cores = thread::available_parallelism().map_or(1, usize::from).min(tensors.len());
        let others: Vec<_> =
            (1..cores).filter_map(|_| thread::Builder::new().spawn_scoped(scope, work).ok()).collect();
        let mut found = work()?;
        for other in others {
            found.extend(other.join().unwrap_or_else(|cause| panic::resume_unwind(cause))?);
        }
        Ok(found)
    })
}

fn describe(difference: &Difference, arguments: &Arguments) -> String {
    match difference {
        Difference::OnlyInA => format!("only in {}", arguments.a.display()),
        Difference::OnlyInB => format!("only in {}", arguments.b.display()),
        Difference::Shape(a, b) => format!("shape {a:?} against {b:?}"),
        Difference::Dtype(a, b) => format!("dtype {a} against {b}; --tolerance compares the values"),
        Difference::Values(found) => format!(
            "{} of {} values differ, by up to {:.3e}; the first, at {:?}, is {} against {}",
            text::count(found.count),
            text::count(found.out_of),
            found.largest,
            found.first_indices,
            found.first_values.0,
            found.first_values.1,
        ),
        Difference::Bytes => "the bytes differ".into(),
        Difference::Unreadable(reason) => format!("not compared: {reason}"),
    }
}

fn to_json(name: &str, difference: &Difference) -> Json {
    let (kind, mut fields) = match difference {
        Difference::OnlyInA => ("only_in_a", json!({})),
        Difference::OnlyInB => ("only_in_b", json!({})),
        Difference::Shape(a, b) => ("shape", json!({ "a": a, "b": b })),
        Difference::Dtype(a, b) => ("dtype", json!({ "a": a.name(), "b": b.name() })),
        Difference::Values(found) => (
            "values",
            json!({
                "count": found.count,
                "max_difference": json::float(found.largest),
                "first": found.first_indices,
                "a": found.first_values.0.to_json(),
                "b": found.first_values.1.to_json(),
            }),
        ),
        Difference::Bytes => ("bytes", json!({})),
        Difference::Unreadable(reason) => ("unreadable", json!({ "reason": reason })),
    };
    (fields["name"], fields["kind"]) = (json!(name), json!(kind));
    fields
}
