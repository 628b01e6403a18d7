//! Finds every tensor in graphs, subgraphs and functions.

use std::rc::Rc;

use super::Walk;
use super::listing::Role;
use super::wire::Field;
use crate::catalog::Entry;
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::limits;

/// The way from the main graph to a subgraph or function.
#[derive(Clone, Default)]
pub(super) struct Scope {
    /// Empty for the main graph; otherwise it ends in a slash.
    pub prefix: Rc<str>,
    depth: usize,
}

/// What names the tensors of a node. Text is read only if the node turns out to hold any.
#[derive(Default)]
struct Node {
    output: Option<Field>,
    name: Option<Field>,
    is_constant: bool,
}

impl Walk {
    pub(super) fn graph(&mut self, graph: &Field, scope: &Scope) -> Result<()> {
        let mut rest = graph.bytes()?;
        while let Some(field) = self.reader.next(&mut rest)? {
            let entry = match field.number {
                1 => {
                    self.node(&field, scope)?;
                    continue;
                }
                5 => self.tensor(&field, None)?,
                15 => self.sparse_tensor(&field, None)?,
                _ => continue,
            };
            self.listing.add(entry, scope, Role::Initializer)?;
        }
        Ok(())
    }

    pub(super) fn training(&mut self, training: &Field, index: usize) -> Result<()> {
        let mut rest = training.bytes()?;
        while let Some(field) = self.reader.next(&mut rest)? {
            let part = match field.number {
                1 => "initialization",
                2 => "algorithm",
                _ => continue,
            };
            let scope = self.enter(&Scope::default(), &format!("training_info.{index}.{part}"))?;
            self.graph(&field, &scope)?;
        }
        Ok(())
    }

    pub(super) fn function(&mut self, function: &Field) -> Result<()> {
        let mut label = [String::new(), String::new(), String::new()];
        let mut rest = function.bytes()?;
        while let Some(field) = self.reader.next(&mut rest)? {
            // The domain, the name and the overload.
            if let Some(place) = [10, 1, 13].iter().position(|&number| number == field.number) {
                label[place] = self.reader.text(&field)?;
            }
        }
        let label: Vec<_> = label.into_iter().filter(|part| !part.is_empty()).collect();
        let scope = self.enter(&Scope::default(), &label.join("."))?;
        let mut rest = function.bytes()?;
        while let Some(field) = self.reader.next(&mut rest)? {
            match field.number {
                7 => self.node(&field, &scope)?,
                11 => self.attribute(&field, &Node::default(), &scope)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn enter(&mut self, scope: &Scope, label: &str) -> Result<Scope> {
        let depth = scope.depth + 1;
        if depth > limits::NESTING {
            return Err(Error::limit("the nesting of subgraphs", depth, limits::NESTING));
        }
        self.reader.charge((scope.prefix.len() + label.len()) as u64)?;
        Ok(Scope { prefix: format!("{}{label}/", scope.prefix).into(), depth })
    }

    fn node(&mut self, message: &Field, scope: &Scope) -> Result<()> {
        self.listing.add_node(message, scope);
        let mut node = Node::default();
        let mut attributes = None;
        let mut rest = message.bytes()?;
        while let Some(field) = self.reader.next(&mut rest)? {
            match field.number {
                2 if node.output.is_none() && field.length() > 0 => node.output = Some(field),
                3 => node.name = Some(field),
                4 => node.is_constant = self.reader.equals(&field, "Constant")?,
                5 => attributes.get_or_insert(field.start..field.start).end = field.payload.end,
                _ => {}
            }
        }
        // Fields may come in any order, so attributes wait until the node's names are known.
        let mut rest = attributes.unwrap_or_default();
        while let Some(field) = self.reader.next(&mut rest)? {
            if field.number == 5 {
                self.attribute(&field, &node, scope)?;
            }
        }
        Ok(())
    }

    fn attribute(&mut self, attribute: &Field, node: &Node, scope: &Scope) -> Result<()> {
        let mut name = None;
        let mut numbers = None;
        let mut holds_tensors = false;
        let mut rest = attribute.bytes()?;
        while let Some(field) = self.reader.next(&mut rest)? {
            match field.number {
                1 => name = Some(field),
                2 | 3 | 7 | 8 if node.is_constant => numbers = Some(field.number),
                5 | 6 | 10 | 11 | 22 | 23 => holds_tensors = true,
                _ => {}
            }
        }
        if numbers.is_none() && !holds_tensors {
            return Ok(());
        }
        let label = self.label(node, name.as_ref())?;
        if !holds_tensors && let Some(number) = numbers {
            let dtype = if matches!(number, 2 | 7) { DType::F32 } else { DType::I64 };
            let entry = self.numbers(attribute, number, dtype, label)?;
            return self.listing.add(entry, scope, Role::Attribute);
        }
        let mut index = 0;
        let mut rest = attribute.bytes()?;
        while let Some(field) = self.reader.next(&mut rest)? {
            let name = match field.number {
                5 | 6 | 22 => label.clone(),
                10 | 11 | 23 => format!("{label}.{index}"),
                _ => continue,
            };
            index += 1;
            self.reader.charge(name.len() as u64)?;
            let entry: Entry = match field.number {
                5 | 10 => self.tensor(&field, Some(name))?,
                22 | 23 => self.sparse_tensor(&field, Some(name))?,
                _ => {
                    let scope = self.enter(scope, &name)?;
                    self.graph(&field, &scope)?;
                    continue;
                }
            };
            self.listing.add(entry, scope, Role::Attribute)?;
        }
        Ok(())
    }

    /// A `Constant` is called by its output, and any other attribute `<output>.<attribute>`.
    fn label(&mut self, node: &Node, attribute: Option<&Field>) -> Result<String> {
        let parts = [node.output.as_ref().or(node.name.as_ref()), attribute.filter(|_| !node.is_constant)];
        let parts = parts.into_iter().flatten().map(|field| self.reader.text(field));
        Ok(parts.collect::<Result<Vec<_>>>()?.join("."))
    }
}
