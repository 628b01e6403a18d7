//! ONNX models, as `onnx/onnx.proto` and `docs/ExternalData.md` of onnx/onnx define them.
//!
//! A model is one protobuf message, with no magic number:
//!
//! ```text
//! Model      7 graph, 14 metadata, 20 training graphs, 25 functions
//! Graph      1 nodes, 5 initializers, 15 sparse initializers
//! Node       2 outputs, 4 operator, 5 attributes: tensors (5, 10, 22, 23) and subgraphs (6, 11)
//! Tensor     1 dims, 2 type, 8 name, and data: raw (9), typed (4, 5, 7, 10, 11) or external (13, 14)
//! ```
//!
//! The walk is written by hand because protobuf libraries copy every tensor, give no file offsets and stop
//! at 2 GiB. It skips over tensor data, and accepts repeated numbers whether packed or not.
//!
//! Every initializer of every graph is listed, and so are tensors held by nodes, such as `Constant`. The
//! scalars and short index lists among the latter are operands rather than weights, and exporters write
//! hundreds; they go into the metadata. Strings, unknown types and segments are listed and refused.

mod graph;
mod listing;
mod quantization;
mod sparse;
mod tensor;
#[cfg(test)]
mod tests;
mod wire;

use std::sync::Arc;

use self::graph::Scope;
use self::listing::Listing;
use self::wire::{Field, Reader};
use super::Format;
use crate::catalog::{Catalog, Metadata, Value};
use crate::error::{Error, Result};
use crate::limits;
use crate::store::ReadAt;

pub(super) const FORMAT: Format =
    Format { name: "onnx", extensions: &["onnx"], recognises, describe, writer: None };

/// With no magic number, a model is whatever has only a model's fields, rightly typed, up to a graph.
fn recognises(_head: &[u8], source: &Arc<dyn ReadAt>) -> bool {
    const FIELDS_BEFORE_THE_GRAPH: usize = 256;

    let mut reader = Reader::new(source);
    let mut rest = 0..u64::MAX;
    for _ in 0..FIELDS_BEFORE_THE_GRAPH {
        let Ok(Some(field)) = reader.next(&mut rest) else { return false };
        match (field.number, field.bytes()) {
            (1 | 5, _) if field.integer().is_ok() => {}
            (2..=4 | 6 | 8 | 14 | 20 | 25 | 26, Ok(_)) => {}
            (7, Ok(mut graph)) => {
                return reader.next(&mut graph).is_ok_and(|first| {
                    first.is_none_or(|first| {
                        matches!(first.number, 1 | 2 | 5 | 10..=16) && first.bytes().is_ok()
                    })
                });
            }
            _ => return false,
        }
    }
    false
}

fn describe(source: &Arc<dyn ReadAt>) -> Result<Catalog> {
    let mut walk = Walk { reader: Reader::new(source), listing: Listing::default() };
    let mut own = Metadata::new();
    let mut properties = Metadata::new();
    let mut opsets = Metadata::new();
    let mut has_graph = false;
    let mut trainings = 0;
    let mut rest = 0..source.size();
    while let Some(field) = walk.reader.next(&mut rest)? {
        let mut keep = |key: &str, value| _ = own.insert(format!("onnx.{key}"), value);
        match field.number {
            1 => keep("ir_version", integer(&field)?),
            2 => keep("producer_name", walk.reader.value(&field)?),
            3 => keep("producer_version", walk.reader.value(&field)?),
            4 => keep("domain", walk.reader.value(&field)?),
            5 => keep("model_version", integer(&field)?),
            6 => keep("doc_string", walk.reader.value(&field)?),
            7 => {
                has_graph = true;
                walk.graph(&field, &Scope::default())?;
            }
            8 => walk.opset(&field, &mut opsets)?,
            14 => walk.reader.property(&field, &mut properties)?,
            20 => {
                walk.training(&field, trainings)?;
                trainings += 1;
            }
            25 => walk.function(&field)?,
            _ => {}
        }
    }
    if !has_graph {
        return Err(Error::malformed("the ONNX model has no graph"));
    }
    let mut catalog = walk.listing.into_catalog(&mut walk.reader)?;
    own.insert("onnx.opset_import".to_owned(), Value::Map(opsets));
    // A model's own properties win over the keys made here.
    catalog.metadata.extend(own.into_iter().chain(properties));
    Ok(catalog)
}

fn integer(field: &Field) -> Result<Value> {
    Ok(Value::Integer(field.integer()?.cast_signed().into()))
}

/// One pass over a model.
struct Walk {
    reader: Reader,
    listing: Listing,
}

impl Walk {
    fn opset(&mut self, opset: &Field, opsets: &mut Metadata) -> Result<()> {
        let mut domain = String::new();
        let mut version = Value::Null;
        let mut rest = opset.bytes()?;
        while let Some(field) = self.reader.next(&mut rest)? {
            match field.number {
                1 => domain = self.reader.text(&field)?,
                2 => version = integer(&field)?,
                _ => {}
            }
        }
        opsets.insert(if domain.is_empty() { "ai.onnx".to_owned() } else { domain }, version);
        Ok(())
    }
}

fn check_rank(rank: usize) -> Result<()> {
    if rank > limits::RANK {
        return Err(Error::limit("the rank", format_args!("at least {rank}"), limits::RANK));
    }
    Ok(())
}
