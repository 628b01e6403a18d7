//! Finds the initializers that the graph treats as codes, and sums up how it decodes each.
//!
//! The result is the metadata `onnx.quantization`. Under `weights` it has an object for each logical name, with the `layout`,
//! the names of the parts and the operator's attributes. `unused` lists the initializers that no node reads.

use std::rc::Rc;

use hashbrown::{HashMap, HashSet};

use super::wire::{Field, Reader};
use crate::catalog::{Entry, Metadata, Value};
use crate::dtype::DType;
use crate::error::Result;

/// How onnxruntime's quantisers end the name of codes.
const ENDINGS: [&str; 5] = ["_quantized", "_DQ_Q4", "_Q2", "_Q4", "_Q8"];

/// Their output has the values of their first input.
const PASSING: [&str; 9] =
    ["Cast", "Gather", "Identity", "Reshape", "Slice", "Squeeze", "Sub", "Transpose", "Unsqueeze"];

/// The inputs of an operator that hold a weight's codes, scales and zero points, and the axis along which the scales lie.
struct Operands {
    codes: usize,
    scales: Option<usize>,
    zeros: Option<usize>,
    axis: Option<i128>,
    /// A bias has the scales of its weight times that of the operator's input.
    global_scale: Option<usize>,
}

#[derive(Default)]
struct Node {
    operator: String,
    /// Each under the name that the catalog has for it, if it is a tensor.
    inputs: Vec<String>,
    output: String,
    integers: HashMap<String, i128>,
    /// Whether a factor other than one is among its attributes.
    has_alpha: bool,
}

impl Node {
    fn read(reader: &mut Reader, message: &Field) -> Result<Self> {
        let mut node = Self::default();
        let mut rest = message.bytes()?;
        while let Some(field) = reader.next(&mut rest)? {
            match field.number {
                1 => node.inputs.push(reader.text(&field)?),
                2 if node.output.is_empty() => node.output = reader.text(&field)?,
                4 => node.operator = reader.text(&field)?,
                5 => node.read_attribute(reader, &field)?,
                _ => {}
            }
        }
        Ok(node)
    }

    fn read_attribute(&mut self, reader: &mut Reader, attribute: &Field) -> Result<()> {
        let mut name = None;
        let mut integer = None;
        let mut rest = attribute.bytes()?;
        while let Some(field) = reader.next(&mut rest)? {
            match field.number {
                1 => name = Some(field),
                2 if self.operator == "QGemm" || self.operator.is_empty() => {
                    self.has_alpha |=
                        reader.source().read_vec("a float", field.payload.start, 4)? != 1f32.to_le_bytes();
                }
                3 => integer = Some(field.integer()?.cast_signed().into()),
                _ => {}
            }
        }
        if let Some((name, integer)) = name.zip(integer) {
            self.integers.insert(reader.text(&name)?, integer);
        }
        Ok(())
    }

    fn integer(&self, name: &str) -> Option<i128> {
        self.integers.get(name).copied()
    }

    /// The layout of its weights, or its own name if we cannot decode them, and their operands.
    fn weights(&self) -> (&str, Vec<Operands>) {
        let at = |codes, scales, zeros, axis| Operands { codes, scales, zeros, axis, global_scale: None };
        let bias = |codes| Operands { global_scale: Some(1), ..at(codes, Some(4), None, Some(0)) };
        let in_turn = |codes, axis| at(codes, Some(codes + 1), Some(codes + 2), axis);
        let operands = match self.operator.as_str() {
            "DequantizeLinear" => vec![in_turn(0, self.integer("axis").or(Some(1)))],
            "GatherBlockQuantized" => {
                vec![at(0, Some(2), Some(3), self.integer("quantize_axis").or(Some(1)))]
            }
            "MatMulInteger" => vec![at(1, None, Some(3), Some(-1)), at(0, None, Some(2), None)],
            "ConvInteger" => vec![at(1, None, Some(3), Some(0))],
            "QLinearMatMul" => vec![in_turn(3, Some(-1)), in_turn(0, None)],
            "QLinearConv" => vec![in_turn(3, Some(0)), bias(8)],
            "QLinearAdd" | "QLinearMul" => vec![in_turn(3, None), in_turn(0, None)],
            "QGemm" => {
                let axis = if self.integer("transB").unwrap_or(0) == 0 { -1 } else { 0 };
                vec![
                    in_turn(3, Some(axis)),
                    if self.has_alpha { at(6, None, None, Some(0)) } else { bias(6) },
                ]
            }
            "DynamicQuantizeMatMul" => vec![in_turn(1, Some(-1))],
            "MatMulIntegerToFloat" => vec![at(1, Some(3), Some(5), Some(-1))],
            "QAttention" => vec![at(1, Some(4), Some(7), Some(-1))],
            "QEmbedLayerNormalization" => {
                (2..7).map(|codes| at(codes, Some(codes + 6), Some(codes + 11), None)).collect()
            }
            "MatMulNBits" => return ("nbits", vec![in_turn(1, None)]),
            "MatMulBnb4" | "MatMulFpQ4" | "DynamicQuantizeLSTM" | "QMoE" => {
                return (
                    &self.operator,
                    (1..self.inputs.len()).map(|codes| at(codes, None, None, None)).collect(),
                );
            }
            _ => Vec::new(),
        };
        ("linear", operands)
    }
}

fn is_narrow(dtype: DType) -> bool {
    dtype != DType::BOOL && dtype.block_bytes() == 1 || matches!(dtype, DType::I16 | DType::U16)
}

/// The weights of a model, by the names of their codes.
#[derive(Default)]
pub(super) struct Quantized {
    by_codes: Metadata,
    used: HashSet<String>,
}

impl Quantized {
    /// Each node comes with the prefix of its graph. A model with no narrow tensor costs nothing.
    pub(super) fn of(entries: &[&Entry], nodes: &[(Field, Rc<str>)], reader: &mut Reader) -> Result<Self> {
        let mut found = Self::default();
        if !entries.iter().any(|entry| is_narrow(entry.dtype)) {
            return Ok(found);
        }
        let tensors: Tensors = entries.iter().map(|entry| (entry.name.as_str(), *entry)).collect();
        // For each value that is only some codes rearranged, their name.
        let mut passed = HashMap::<String, String>::new();
        for (message, prefix) in nodes {
            let mut node = Node::read(reader, message)?;
            node.inputs.iter_mut().for_each(|input| resolve(input, prefix, &tensors));
            found.add(&node, &tensors, &passed);
            let first = node.inputs.first().map(|first| passed.get(first).unwrap_or(first).clone());
            let codes = first.filter(|name| tensors.get(&**name).is_some_and(|entry| is_narrow(entry.dtype)));
            if let Some(codes) = codes.filter(|_| PASSING.contains(&&*node.operator)) {
                passed.insert(node.output, codes);
            }
            found.used.extend(node.inputs.into_iter().filter(|input| tensors.contains_key(&**input)));
        }
        // A table that is only gathered from has no node that decodes it under its own name.
        for entry in entries.iter().filter(|entry| entry.name.ends_with(ENDINGS[0])) {
            let mut weight = described(&entry.name, "linear");
            add_by_name(&mut weight, &entry.name, &tensors);
            if weight.contains_key("scales") && entry.dtype != DType::F32 {
                found.by_codes.entry(entry.name.clone()).or_insert(Value::Map(weight));
            }
        }
        Ok(found)
    }

    fn add(&mut self, node: &Node, tensors: &Tensors, passed: &HashMap<String, String>) {
        let input = |position: Option<usize>| node.inputs.get(position?).filter(|name| !name.is_empty());
        let tensor = |position| input(position).filter(|name| tensors.contains_key(name.as_str()));
        // Codes that are cast and then multiplied by a stored float.
        if node.operator == "Mul"
            && let Some(codes) = node.inputs.iter().find_map(|name| passed.get(name))
            && tensors[codes.as_str()].shape.len() > 1
            && node.inputs.iter().any(|name| {
                tensors
                    .get(name.as_str())
                    .is_some_and(|entry| !entry.shape.is_empty() || name.contains("scale"))
            })
        {
            self.by_codes.entry(codes.clone()).or_insert(Value::Map(described(codes, "Cast and Mul")));
        }
        let (layout, weights) = node.weights();
        for operands in weights {
            let Some(given) = input(Some(operands.codes)) else { continue };
            let codes = passed.get(given).unwrap_or(given);
            let Some(entry) = tensors.get(codes.as_str()) else { continue };
            let is_refused = layout == node.operator;
            if is_refused && (!is_narrow(entry.dtype) || codes.contains("zero_point")) {
                continue;
            }
            let mut weight = described(codes, layout);
            let mut put =
                |key: &str, value: Option<Value>| weight.extend(value.map(|value| (key.to_owned(), value)));
            let text = |name: Option<&String>| name.cloned().map(Value::String);
            put("scales", text(tensor(operands.scales)));
            // One that is computed is then found to be missing.
            put("zero_points", text(input(operands.zeros)));
            put("global_scale", text(input(operands.global_scale)));
            put("group_indices", text(input(Some(4)).filter(|_| layout == "nbits")));
            put("axis", operands.axis.filter(|_| codes == given).map(Value::Integer));
            for key in ["K", "N", "bits", "block_size"] {
                put(key, node.integer(key).filter(|number| *number > 0).map(Value::Integer));
            }
            if operands.scales.is_none() {
                add_by_name(&mut weight, codes, tensors);
            }
            // In bytes this operator may have several codes, and its default zero point depends on the release.
            let is_plain = matches!(entry.dtype, DType::I4)
                || entry.dtype == DType::U4 && weight.contains_key("zero_points");
            if node.operator == "GatherBlockQuantized" {
                weight.entry("block_size".to_owned()).or_insert(Value::Integer(128));
                if !is_plain {
                    weight = described(codes, &format!("GatherBlockQuantized in {}", entry.dtype));
                }
            }
            self.by_codes.entry(codes.clone()).or_insert(Value::Map(weight));
        }
    }

    /// The names of the tensors that decoding needs.
    pub(super) fn parts(&self) -> HashSet<String> {
        let weights = self
            .by_codes
            .values()
            .filter_map(|weight| if let Value::Map(pairs) = weight { Some(pairs) } else { None });
        let values = weights.flat_map(|pairs| pairs.iter().filter(|(key, _)| *key != "layout"));
        values
            .filter_map(|(_, value)| if let Value::String(name) = value { Some(name.clone()) } else { None })
            .collect()
    }

    /// `None` if nothing is quantised.
    pub(super) fn into_metadata(self, entries: &[Entry]) -> Option<Value> {
        if self.by_codes.is_empty() {
            return None;
        }
        let names: HashSet<_> = entries.iter().map(|entry| entry.name.as_str()).collect();
        let parts = self.parts();
        let is_unused = |entry: &&Entry| !self.used.contains(&entry.name) && !parts.contains(&entry.name);
        let unused: Vec<_> =
            entries.iter().filter(is_unused).map(|entry| Value::String(entry.name.clone())).collect();
        let mut weights = Metadata::new();
        for (codes, weight) in self.by_codes {
            let stem = ENDINGS.iter().find_map(|ending| codes.strip_suffix(ending));
            let free = stem.filter(|stem| !names.contains(stem) && !weights.contains_key(*stem));
            weights.insert(free.unwrap_or(&codes).to_owned(), weight);
        }
        Some(Value::Map(
            [("weights".to_owned(), Value::Map(weights)), ("unused".to_owned(), Value::Array(unused.into()))]
                .into(),
        ))
    }
}

type Tensors<'a> = HashMap<&'a str, &'a Entry>;

fn described(codes: &str, layout: &str) -> Metadata {
    [("codes", codes), ("layout", layout)]
        .map(|(key, text)| (key.to_owned(), Value::String(text.to_owned())))
        .into()
}

/// onnxruntime calls the parts of `X` `X_quantized`, `X_scale` and `X_zero_point`, and those of a bias after its codes.
fn add_by_name(weight: &mut Metadata, codes: &str, tensors: &Tensors) {
    let stems = [codes.strip_suffix(ENDINGS[0]).unwrap_or(codes), codes];
    for (role, ending) in [("scales", "_scale"), ("zero_points", "_zero_point")] {
        let name =
            stems.iter().map(|stem| [stem, ending].concat()).find(|name| tensors.contains_key(&**name));
        if let Some(name) = name {
            weight.entry(role.to_owned()).or_insert(Value::String(name));
        }
    }
}

/// A name that several graphs use is listed with the prefix of its graph, which is that of the node or one around it.
fn resolve(input: &mut String, prefix: &str, tensors: &Tensors) {
    let mut scoped = prefix.rmatch_indices('/').map(|(slash, _)| [&prefix[..=slash], input].concat());
    if let Some(name) = scoped.find(|name| tensors.contains_key(&**name)) {
        *input = name;
    }
}
