//! Lists the NumPy arrays among the values that hold no PyTorch tensor.
//!
//! The rest of such a value is metadata, and no metadata may stop a file from opening. So a value whose arrays lie past a
//! limit is listed as opaque, and an array whose name is taken gets a number after it.

use hashbrown::{HashMap, HashSet};

use super::children::{Children, is_container, unwrapped};
use super::ndarray::Ndarray;
use super::pickle::{Budget, Item, Marks, Pickle};
use super::walk::ENTRY_BYTES;
use crate::catalog::{Catalog, Entry, LONE_TENSOR, Layout, Shape};
use crate::dtype::DType;
use crate::error::{Error, ErrorKind, Result};
use crate::limits;

pub(super) struct Arrays<'a> {
    pickle: &'a Pickle,
    holders: &'a Marks,
    ancestors: Vec<u32>,
    /// Objects refer to each other freely, so each is looked into only once.
    seen_objects: HashSet<u32>,
    budget: Budget,
    entries: Vec<Entry>,
}

impl<'a> Arrays<'a> {
    /// `holders` marks the nodes from which an array can be reached.
    pub(super) fn new(pickle: &'a Pickle, holders: &'a Marks) -> Self {
        Self {
            pickle,
            holders,
            ancestors: Vec::new(),
            seen_objects: HashSet::new(),
            budget: Budget::default(),
            entries: Vec::new(),
        }
    }

    /// Lists the arrays in `item`, which lies at `path`.
    pub(super) fn collect(&mut self, path: Option<&str>, item: Item) -> Result<()> {
        self.ancestors.clear();
        match self.visit(path, item) {
            Err(error) if error.kind() == ErrorKind::LimitExceeded => {
                self.entries.push(unlisted(path.unwrap_or(LONE_TENSOR).to_owned(), &error));
                Ok(())
            }
            outcome => outcome,
        }
    }

    fn visit(&mut self, path: Option<&str>, item: Item) -> Result<()> {
        let pickle = self.pickle;
        let item = unwrapped(pickle, item);
        let Some(id) = item.id().filter(|id| self.holders.has(item) && !self.ancestors.contains(id)) else {
            return Ok(());
        };
        if let Some(array) = Ndarray::tensor(pickle, item) {
            let name = path.filter(|path| !path.is_empty()).unwrap_or(LONE_TENSOR);
            self.budget.charge(name.len() + ENTRY_BYTES * (1 + array.shape.len() / 8))?;
            let mut entry = array.entry(&mut self.budget).map_err(|error| error.in_tensor(name))?;
            entry.name = name.to_owned();
            self.entries.push(entry);
            return Ok(());
        }
        let is_object = pickle.object(item).is_some_and(|object| !is_container(pickle, object));
        if is_object && !self.seen_objects.insert(id) {
            return Ok(());
        }
        if self.ancestors.len() == limits::NESTING {
            return Err(Error::limit("the nesting of containers", limits::NESTING + 1, limits::NESTING));
        }
        self.ancestors.push(id);
        for (key, child) in Children::of(pickle, item, &mut self.budget)? {
            self.budget.charge(path.map_or(0, str::len))?;
            let path = path.map_or_else(|| key.to_string(), |path| format!("{path}.{key}"));
            self.visit(Some(&path), child)?;
        }
        self.ancestors.pop();
        Ok(())
    }

    /// Adds the arrays to a catalog that has all the other tensors.
    pub(super) fn add_to(self, catalog: &mut Catalog) {
        if self.entries.is_empty() {
            return;
        }
        // For each name, how many tensors have asked for it.
        let mut claims: HashMap<_, _> = catalog.entries.iter().map(|entry| (entry.name.clone(), 1)).collect();
        for mut entry in self.entries {
            while let Some(count) = claims.get_mut(&entry.name) {
                *count += 1;
                entry.name += &format!("#{count}");
            }
            claims.insert(entry.name.clone(), 1);
            catalog.entries.push(entry);
        }
    }
}

/// Stands for the tensors under `name`, which `error` kept from being listed.
pub(super) fn unlisted(name: String, error: &Error) -> Entry {
    let reason = format!("it holds tensors that cannot be listed: {error}");
    Entry::new(name, DType::UNKNOWN, Shape::new(), Layout::Opaque(reason))
}
