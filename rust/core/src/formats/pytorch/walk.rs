//! Walks a pickle from its root, naming each tensor by the keys, indices and attributes that lead to it.

use super::children::{Child, Children, is_container, unwrapped};
use super::metadata::Converter;
use super::pickle::{Budget, Item, Node, Pickle};
use super::storage::Storages;
use super::tensor::{self, Rebuilder};
use crate::catalog::{Blob, Catalog, Dense, Encoding, Entry, LONE_TENSOR, Layout, Metadata};
use crate::error::{Error, Result};
use crate::limits;

/// What one entry may take besides its name: its extras, and a shape and strides of the highest rank.
const ENTRY_BYTES: usize = 512;

/// What the root of a pickle is.
#[derive(Clone, Copy)]
pub(super) enum Root {
    /// Whatever was given to `torch.save`.
    Saved,
    /// A TorchScript module, whose attributes are plain data.
    ScriptModule,
    /// The tuple that TorchScript code calls `CONSTANTS.c0`, `CONSTANTS.c1` and so on.
    ScriptConstants,
}

/// Adds the pickle's tensors to `catalog`, and the values beside them as metadata.
pub(super) fn collect(pickle: &Pickle, storages: &Storages, root: Root, catalog: &mut Catalog) -> Result<()> {
    let mut walk = Walk {
        pickle,
        rebuilder: Rebuilder { pickle, storages },
        converter: Converter::new(pickle),
        holds_tensor: holders(pickle),
        ancestors: Vec::new(),
        budget: Budget::default(),
    };
    let mut found = Found { entries: &mut catalog.entries, values: &mut catalog.metadata };
    match root {
        Root::Saved => {
            walk.refuse_object(pickle.root)?;
            walk.visit(None, pickle.root, true, &mut found)
        }
        Root::ScriptModule => walk.visit(None, pickle.root, false, &mut found),
        Root::ScriptConstants => (Children::of(pickle, pickle.root, &mut walk.budget)?.into_iter())
            .try_for_each(|(index, item)| {
                walk.visit(Some(&format!("CONSTANTS.c{index}")), item, false, &mut found)
            }),
    }
}

/// For each node, whether a tensor can be reached from it.
fn holders(pickle: &Pickle) -> Vec<bool> {
    let mut edges = Vec::new();
    for (parent, node) in pickle.nodes() {
        node.for_each_item(|item| edges.extend(item.id().map(|child| (child, parent))));
    }
    edges.sort_unstable();
    let mut holds: Vec<bool> =
        pickle.nodes().map(|(id, _)| tensor::is_source(pickle, Item::Node(id))).collect();
    let mut pending: Vec<u32> = (0..holds.len() as u32).filter(|&id| holds[id as usize]).collect();
    while let Some(id) = pending.pop() {
        let first = edges.partition_point(|&(child, _)| child < id);
        for &(_, parent) in edges[first..].iter().take_while(|&&(child, _)| child == id) {
            if !std::mem::replace(&mut holds[parent as usize], true) {
                pending.push(parent);
            }
        }
    }
    holds
}

/// Where a walk puts things: a catalog's entries and metadata, or one tensor's parts and attributes.
struct Found<'a> {
    entries: &'a mut Vec<Entry>,
    values: &'a mut Metadata,
}

struct Walk<'a> {
    pickle: &'a Pickle,
    rebuilder: Rebuilder<'a>,
    converter: Converter<'a>,
    holds_tensor: Vec<bool>,
    ancestors: Vec<u32>,
    budget: Budget,
}

impl Walk<'_> {
    fn holds_tensor(&self, item: Item) -> bool {
        item.id().is_some_and(|id| self.holds_tensor[id as usize])
    }

    /// An object means what its class's code makes of it, so a file that is nothing else is no checkpoint.
    fn refuse_object(&self, root: Item) -> Result<()> {
        let Some(object) = self.pickle.object(root) else { return Ok(()) };
        let is_named_tuple = matches!(object.state, Item::None) && self.holds_tensor(root);
        if is_named_tuple
            || is_container(self.pickle, object)
            || !matches!(self.rebuilder.tensor(root), Ok(None))
        {
            return Ok(());
        }
        let class = self.pickle.global(object.callable).unwrap_or("Python");
        let advice =
            if self.holds_tensor(root) { "save its state_dict() instead" } else { "it has no tensors" };
        Err(Error::unsupported(format!(
            "the file is a pickled {class} object, which only running its code could rebuild; {advice}"
        )))
    }

    /// `path` is `None` at the root. With `keep_values`, what holds no tensor becomes metadata.
    fn visit(&mut self, path: Option<&str>, item: Item, keep_values: bool, found: &mut Found) -> Result<()> {
        let item = unwrapped(self.pickle, item);
        let is_root_mapping = path.is_none() && self.pickle.pairs(item).is_some();
        if !self.holds_tensor(item) && !is_root_mapping {
            if keep_values {
                found.values.extend(self.converter.pair(path.unwrap_or("value"), item));
            }
            return Ok(());
        }
        // What a cycle leads back to is being listed already.
        let Some(id) = item.id().filter(|id| !self.ancestors.contains(id)) else { return Ok(()) };
        if self.ancestors.len() == limits::NESTING {
            let what = "the nesting of containers in the pickle";
            return Err(Error::limit(what, limits::NESTING + 1, limits::NESTING));
        }
        self.ancestors.push(id);
        let name = path.filter(|path| !path.is_empty()).unwrap_or(LONE_TENSOR);
        match self.rebuilder.tensor(item).map_err(|error| error.in_tensor(name))? {
            Some(tensor) => self.add_tensor(name, tensor, found)?,
            None => self.visit_container(path, item, keep_values, found)?,
        }
        self.ancestors.pop();
        Ok(())
    }

    fn add_tensor(&mut self, name: &str, tensor: tensor::Rebuilt, found: &mut Found) -> Result<()> {
        let tensor::Rebuilt { mut entry, states } = tensor;
        self.budget
            .charge(name.len() + ENTRY_BYTES * (1 + entry.extras().parts.len() + entry.shape.len() / 8))?;
        if let Layout::Dense(Dense { blob: Blob { encoding: Encoding::Inline(bytes), .. }, .. }) =
            &entry.layout
        {
            self.budget.charge(bytes.len())?;
        }
        entry.name = name.to_owned();
        for state in states {
            let children = Children::of_state(self.pickle, state, &mut self.budget)?;
            let extras = entry.extras_mut();
            let mut inside = Found { entries: &mut extras.parts, values: &mut extras.attributes };
            self.visit_children(None, children, true, &mut inside)?;
        }
        found.entries.push(entry);
        Ok(())
    }

    fn visit_container(
        &mut self,
        path: Option<&str>,
        item: Item,
        keep: bool,
        found: &mut Found,
    ) -> Result<()> {
        let mut children = Children::of(self.pickle, item, &mut self.budget)?;
        let mut keep_values = keep;
        if let Some(Node::Object(object)) = self.pickle.node(item) {
            // Neither a state dict's module versions nor an object's inner workings describe the checkpoint.
            keep_values &= is_container(self.pickle, object);
            let attributes =
                children.split_off((object.pairs.len() + object.items.len()).min(children.len()));
            children.extend(attributes.into_iter().filter(|&(_, item)| self.holds_tensor(item)));
        }
        self.visit_children(path, children, keep_values, found)
    }

    fn visit_children(
        &mut self,
        path: Option<&str>,
        children: Vec<Child>,
        keep_values: bool,
        found: &mut Found,
    ) -> Result<()> {
        for (key, child) in children {
            match path {
                None => self.visit(Some(&key), child, keep_values, found)?,
                Some(path) => {
                    self.budget.charge(path.len())?;
                    self.visit(Some(&format!("{path}.{key}")), child, keep_values, found)?;
                }
            }
        }
        Ok(())
    }
}
