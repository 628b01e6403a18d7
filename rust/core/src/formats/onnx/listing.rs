//! Gives the tensors of a model unique names, and sets the operands of its nodes apart from its weights.

use std::rc::Rc;
use std::sync::Arc;

use hashbrown::HashMap;

use super::graph::Scope;
use super::quantization::Quantized;
use super::wire::{Field, Reader};
use crate::catalog::{Catalog, Entry, FileName, FileReference, Layout, Metadata, Value};
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::layout::{self, Context};
use crate::limits;

/// The longest list of integers that may be a shape, or a list of axes or paddings.
const OPERAND_ITEMS: u64 = 16;

/// No node with an operator, an input and an output is as small.
const SMALLEST_NODE_BYTES: u64 = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Initializer,
    Attribute,
}

#[derive(Default)]
pub(super) struct Listing {
    found: Vec<(Entry, Rc<str>, Role)>,
    /// Each with the prefix of its graph.
    nodes: Vec<(Field, Rc<str>)>,
    files: Vec<FileReference>,
    file_numbers: HashMap<String, u32>,
}

impl Listing {
    pub(super) fn add(&mut self, entry: Entry, scope: &Scope, role: Role) -> Result<()> {
        if self.found.len() == limits::TENSORS {
            return Err(Error::limit("the number of tensors", self.found.len() + 1, limits::TENSORS));
        }
        self.found.push((entry, Rc::clone(&scope.prefix), role));
        Ok(())
    }

    pub(super) fn add_node(&mut self, message: &Field, scope: &Scope) {
        // An empty node takes two bytes of the file, and would take many more here.
        if message.length() > SMALLEST_NODE_BYTES {
            self.nodes.push((message.clone(), Rc::clone(&scope.prefix)));
        }
    }

    /// The number by which a blob refers to an external file.
    pub(super) fn file(&mut self, location: &str) -> u32 {
        *self.file_numbers.entry_ref(location).or_insert_with(|| {
            let name = FileName::Relative(location.to_owned());
            self.files.push(FileReference { name, size: None, digest: None });
            self.files.len() as u32
        })
    }

    pub(super) fn into_catalog(mut self, reader: &mut Reader) -> Result<Catalog> {
        let mut uses = HashMap::<&str, usize>::new();
        self.found.iter().for_each(|(entry, ..)| *uses.entry(&entry.name).or_default() += 1);
        let shared: Vec<bool> = self.found.iter().map(|(entry, ..)| uses[entry.name.as_str()] > 1).collect();
        drop(uses);
        for ((entry, prefix, _), _) in self.found.iter_mut().zip(shared).filter(|(_, shared)| *shared) {
            reader.charge(prefix.len() as u64)?;
            entry.name.insert_str(0, prefix);
        }
        let entries: Vec<_> = self.found.iter().map(|(entry, ..)| entry).collect();
        let quantized = Quantized::of(&entries, &self.nodes, reader)?;
        let parts = quantized.parts();

        // Some exporters write no initializers and put every weight, however small, in a `Constant`.
        let has_initializers = self.found.iter().any(|(.., role)| *role == Role::Initializer);
        let context = Context::new(vec![Arc::clone(reader.source())]);
        let mut catalog = Catalog { files: self.files, ..Catalog::default() };
        let mut operands = Metadata::new();
        for (entry, _, role) in self.found {
            let may_be_operand = has_initializers && role == Role::Attribute && !parts.contains(&entry.name);
            if may_be_operand && !operands.contains_key(&entry.name) {
                let value = operand(&entry, &context).map_err(|error| error.in_tensor(&entry.name))?;
                if let Some(value) = value {
                    operands.insert(entry.name, value);
                    continue;
                }
            }
            catalog.entries.push(entry);
        }
        if !operands.is_empty() {
            catalog.metadata.insert("onnx.constants".to_owned(), Value::Map(operands));
        }
        if let Some(summary) = quantized.into_metadata(&catalog.entries) {
            catalog.metadata.insert("onnx.quantization".to_owned(), summary);
        }
        Ok(catalog)
    }
}

/// The value of a tensor that is one number, or a short list of indices.
fn operand(entry: &Entry, context: &Context) -> Result<Option<Value>> {
    let Entry { dtype, shape, layout: Layout::Dense(dense), .. } = entry else { return Ok(None) };
    let count = match shape[..] {
        [] | [0 | 1] => shape.iter().product(),
        [count] if count <= OPERAND_ITEMS && matches!(*dtype, DType::I32 | DType::I64) => count,
        _ => return Ok(None),
    };
    let Some(decode) = dtype.float_decoder().filter(|_| dtype.block_elements() == 1 && dense.blob.file == 0)
    else {
        return Ok(None);
    };
    let width = dtype.block_bytes();
    let bytes = layout::open_blob(&dense.blob, context)?.read_vec("a constant", 0, count * width)?;
    let number = |bytes: &[u8]| {
        if dtype.integer_decoder().is_some() || *dtype == DType::F64 {
            return Value::from_number(*dtype, bytes);
        }
        let mut float = [0.0];
        decode(bytes, &mut float);
        Value::Float(float[0].into())
    };
    if shape.is_empty() {
        return Ok(Some(number(&bytes)));
    }
    Ok(Some(Value::Array(bytes.chunks(width as usize).map(number).collect::<Vec<_>>().into())))
}
