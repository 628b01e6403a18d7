//! Walks a pickle from its root, naming each tensor by the keys, indices and attributes that lead to it.

use hashbrown::HashMap;

use super::arrays::{Arrays, unlisted};
use super::children::{Child, Children, is_container, unwrapped};
use super::metadata::Converter;
use super::module::Module;
use super::ndarray::Ndarray;
use super::pickle::{Budget, Item, Marks, Node, Pickle};
use super::storage::Storages;
use super::tensor::{self, Rebuilder};
use crate::catalog::{Blob, Catalog, Dense, Encoding, Entry, LONE_TENSOR, Layout, Metadata};
use crate::error::{Error, Result};
use crate::limits;

/// What one entry may take besides its name: its extras, and a shape and strides of the highest rank.
pub(super) const ENTRY_BYTES: usize = 512;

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
    let array_holders = Marks::leading_to(pickle, |item| Ndarray::tensor(pickle, item).is_some());
    let is_module = matches!(root, Root::Saved) && Module::of(pickle, pickle.root).is_some();
    let mut walk = Walk {
        pickle,
        rebuilder: Rebuilder { pickle, storages },
        converter: Converter::new(pickle, &array_holders),
        tensor_holders: Marks::leading_to(pickle, |item| tensor::is_source(pickle, item)),
        array_holders: &array_holders,
        arrays: Arrays::new(pickle, &array_holders),
        outside_state_dict: is_module.then(Vec::new),
        visited: Marks::none(pickle),
        ancestors: Vec::new(),
        budget: Budget::default(),
    };
    let mut found =
        Found { entries: &mut catalog.entries, values: &mut catalog.metadata, is_in_tensor: false };
    match root {
        Root::Saved if !is_module => {
            walk.refuse_object(pickle.root)?;
            walk.visit(None, pickle.root, true, &mut found)?;
        }
        Root::Saved | Root::ScriptModule => walk.visit(None, pickle.root, false, &mut found)?,
        Root::ScriptConstants => {
            for (index, item) in Children::of(pickle, pickle.root, &mut walk.budget)? {
                walk.visit(Some(&format!("CONSTANTS.c{index}")), item, false, &mut found)?;
            }
        }
    }
    walk.visit_outside_state_dict(&mut found);
    walk.arrays.add_to(catalog);
    Ok(())
}

/// Where a walk puts things: a catalog's entries and metadata, or one tensor's parts and attributes.
struct Found<'a> {
    entries: &'a mut Vec<Entry>,
    values: &'a mut Metadata,
    /// A NumPy array is then only an attribute.
    is_in_tensor: bool,
}

struct Walk<'a> {
    pickle: &'a Pickle,
    rebuilder: Rebuilder<'a>,
    converter: Converter<'a>,
    tensor_holders: Marks,
    array_holders: &'a Marks,
    arrays: Arrays<'a>,
    /// Set if the root is a module: the attributes that hold a tensor or an array and are not part of its state.
    outside_state_dict: Option<Vec<(String, Item)>>,
    visited: Marks,
    ancestors: Vec<u32>,
    budget: Budget,
}

impl Walk<'_> {
    fn holds_tensor(&self, item: Item) -> bool {
        self.tensor_holders.has(item)
    }

    fn holds_tensor_or_array(&self, item: Item) -> bool {
        self.holds_tensor(item) || self.array_holders.has(item)
    }

    /// An object means what its class's code makes of it, so a file that is nothing else is no checkpoint.
    fn refuse_object(&self, root: Item) -> Result<()> {
        let Some(object) = self.pickle.object(root) else { return Ok(()) };
        let is_named_tuple = matches!(object.state, Item::None) && self.holds_tensor_or_array(root);
        if is_named_tuple
            || is_container(self.pickle, object)
            || Ndarray::tensor(self.pickle, root).is_some()
            || !matches!(self.rebuilder.tensor(root), Ok(None))
        {
            return Ok(());
        }
        let class = self.pickle.global(object.callable).unwrap_or("Python");
        let advice = if self.holds_tensor_or_array(root) {
            "save its state_dict() instead"
        } else {
            "it has no tensors"
        };
        Err(Error::unsupported(format!(
            "the file is a pickled {class} object, which only running its code could rebuild; {advice}"
        )))
    }

    /// `path` is `None` at the root. With `keep_values`, what holds no tensor becomes metadata.
    fn visit(&mut self, path: Option<&str>, item: Item, keep_values: bool, found: &mut Found) -> Result<()> {
        let item = unwrapped(self.pickle, item);
        let is_root_mapping = path.is_none()
            && self.pickle.pairs(item).is_some()
            && Ndarray::tensor(self.pickle, item).is_none();
        let module = self.outside_state_dict.as_ref().and_then(|_| Module::of(self.pickle, item));
        if !self.holds_tensor(item) && !is_root_mapping && module.is_none() {
            return self.add_value(path, item, keep_values, found);
        }
        // What a cycle leads back to is being listed already.
        let Some(id) = item.id().filter(|id| !self.ancestors.contains(id)) else { return Ok(()) };
        if self.ancestors.len() == limits::NESTING {
            let what = "the nesting of containers in the pickle";
            return Err(Error::limit(what, limits::NESTING + 1, limits::NESTING));
        }
        self.ancestors.push(id);
        self.visited.add(id);
        let name = path.filter(|path| !path.is_empty()).unwrap_or(LONE_TENSOR);
        match self.rebuilder.tensor(item).map_err(|error| error.in_tensor(name))? {
            Some(tensor) => self.add_tensor(name, tensor, found)?,
            None => match module {
                Some(module) => self.visit_state_dict(path, &module, found)?,
                None => self.visit_container(path, item, keep_values, found)?,
            },
        }
        self.ancestors.pop();
        Ok(())
    }

    /// A value that holds no tensor of PyTorch's.
    fn add_value(&mut self, path: Option<&str>, item: Item, keep: bool, found: &mut Found) -> Result<()> {
        let lists_arrays = !found.is_in_tensor;
        if keep && let Some(value) = self.converter.convert(item, lists_arrays) {
            found.values.insert(path.unwrap_or("value").to_owned(), value);
        }
        if lists_arrays { self.arrays.collect(path, item) } else { Ok(()) }
    }

    fn visit_state_dict(&mut self, path: Option<&str>, module: &Module, found: &mut Found) -> Result<()> {
        let members = module.members(&mut self.budget)?;
        for (name, item) in members.others {
            if self.holds_tensor_or_array(item) {
                let name = path.map_or_else(|| name.to_string(), |path| format!("{path}.{name}"));
                self.budget.charge(name.len())?;
                self.outside_state_dict.get_or_insert_default().push((name, item));
            }
        }
        self.visit_children(path, members.state, false, found)
    }

    /// Lists the tensors in the other attributes of a module, such as a mask, unless those only repeat its state.
    fn visit_outside_state_dict(&mut self, found: &mut Found) {
        let Some(mut attributes) = self.outside_state_dict.take() else { return };
        // A module that has two names has its attributes under both.
        let mut verdicts = HashMap::new();
        attributes.retain(|(_, item)| {
            *verdicts.entry(item.id()).or_insert_with(|| self.reaches_unlisted_tensor(*item))
        });
        for (name, item) in attributes {
            // An attribute may refer back to the whole model.
            self.ancestors = Vec::from_iter(self.pickle.root.id());
            let count = found.entries.len();
            // What is not state must not stop the state from opening.
            if let Err(error) = self.visit(Some(&name), item, false, found) {
                found.entries.truncate(count);
                found.entries.push(unlisted(name, &error));
            }
        }
    }

    /// Some attributes only repeat what is listed, as the `_flat_weights` of an LSTM do.
    fn reaches_unlisted_tensor(&mut self, item: Item) -> bool {
        let pickle = self.pickle;
        let mut pending = vec![item];
        while let Some(item) = pending.pop() {
            if tensor::is_source(pickle, item) || Ndarray::tensor(pickle, item).is_some() {
                return true;
            }
            if let (Some(id), Some(node)) = (item.id(), pickle.node(item))
                && self.visited.add(id)
            {
                node.for_each_item(|child| pending.push(child));
            }
        }
        false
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
            let mut inside =
                Found { entries: &mut extras.parts, values: &mut extras.attributes, is_in_tensor: true };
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
            children.extend(attributes.into_iter().filter(|&(_, item)| self.holds_tensor_or_array(item)));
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
