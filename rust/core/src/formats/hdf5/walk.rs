//! Follows links from the root group, and lists each dataset under every path to it.

use std::rc::Rc;

use hashbrown::HashMap;

use super::file::File;
use super::header::Kind;
use super::links::{Link, Target};
use crate::catalog::{Catalog, Entry, Layout, Metadata, Shape, Value};
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::limits;

/// Soft links in a row that the HDF5 library follows. A longer chain, or a loop, leads nowhere.
const SOFT_LINKS: usize = 16;

#[derive(Clone)]
enum Object {
    /// Or a named datatype, which is like an empty group.
    Group(Rc<[Link]>),
    /// Its place in the entries, and what a copy of it is charged.
    Dataset { entry: usize, bytes: usize },
}

enum Destination {
    Object(u64),
    Elsewhere(String),
    Nowhere,
}

struct Walk<'a> {
    file: File<'a>,
    root: u64,
    objects: HashMap<u64, Object>,
    /// A dataset has no name until the first path reaches it.
    entries: Vec<Entry>,
    /// The attributes of groups that no path has reached yet.
    unplaced_attributes: HashMap<u64, Metadata>,
    group_attributes: Metadata,
    /// The groups that the current path passes through.
    above: Vec<u64>,
}

pub(super) fn catalog(file: File, root: u64) -> Result<Catalog> {
    let mut walk = Walk {
        file,
        root,
        objects: HashMap::new(),
        entries: Vec::new(),
        unplaced_attributes: HashMap::new(),
        group_attributes: Metadata::new(),
        above: Vec::new(),
    };
    let Object::Group(links) = walk.object(root)? else {
        return Err(Error::malformed("the root of the HDF5 file is not a group"));
    };
    let mut metadata = walk.unplaced_attributes.remove(&root).unwrap_or_default();
    walk.group(root, &links, "")?;
    if !walk.group_attributes.is_empty() {
        metadata.entry("hdf5.groups".to_owned()).or_insert(Value::Map(walk.group_attributes));
    }
    Ok(Catalog { entries: walk.entries, metadata, files: walk.file.external_files, ..Catalog::default() })
}

impl Walk<'_> {
    /// `prefix` is empty or ends in a slash.
    fn group(&mut self, address: u64, links: &[Link], prefix: &str) -> Result<()> {
        if self.above.len() > limits::NESTING {
            return Err(Error::limit("the nesting of groups", self.above.len(), limits::NESTING));
        }
        self.above.push(address);
        for link in links {
            self.file.charge(prefix.len() + link.name.len())?;
            let path = [prefix, &link.name].concat();
            self.member(address, link, &path).map_err(|error| error.in_tensor(&path))?;
        }
        self.above.pop();
        Ok(())
    }

    fn member(&mut self, group: u64, link: &Link, path: &str) -> Result<()> {
        let address = match self.follow(group, &link.target, &mut 0)? {
            Destination::Object(address) if !self.above.contains(&address) => address,
            Destination::Elsewhere(reason) => {
                return self.add(Entry::new(
                    path.to_owned(),
                    DType::UNKNOWN,
                    Shape::new(),
                    Layout::Opaque(reason),
                ));
            }
            _ => return Ok(()),
        };
        match self.object(address)? {
            Object::Group(links) => {
                if let Some(attributes) = self.unplaced_attributes.remove(&address) {
                    self.group_attributes.insert(path.to_owned(), Value::Map(attributes));
                }
                self.group(address, &links, &format!("{path}/"))
            }
            Object::Dataset { entry, .. } if self.entries[entry].name.is_empty() => {
                path.clone_into(&mut self.entries[entry].name);
                Ok(())
            }
            Object::Dataset { entry, bytes } => {
                self.file.charge(bytes)?;
                let mut copy = self.entries[entry].clone();
                path.clone_into(&mut copy.name);
                self.add(copy)
            }
        }
    }

    fn add(&mut self, entry: Entry) -> Result<()> {
        if self.entries.len() == limits::TENSORS {
            return Err(Error::limit("the number of tensors", self.entries.len() + 1, limits::TENSORS));
        }
        self.file.charge(size_of::<Entry>() + size_of_val(&entry.shape[..]))?;
        self.entries.push(entry);
        Ok(())
    }

    /// Where a link in `group` leads. `hops` counts the soft links so far.
    fn follow(&mut self, group: u64, target: &Target, hops: &mut usize) -> Result<Destination> {
        let path = match target {
            Target::Hard(address) => return Ok(Destination::Object(*address)),
            Target::Elsewhere(reason) => {
                self.file.charge(reason.len())?;
                return Ok(Destination::Elsewhere(reason.clone()));
            }
            Target::Soft(_) if *hops == SOFT_LINKS => return Ok(Destination::Nowhere),
            Target::Soft(path) => path,
        };
        *hops += 1;
        self.file.charge(path.len())?;
        let mut address = if path.starts_with('/') { self.root } else { group };
        for name in path.split('/').filter(|name| !matches!(*name, "" | ".")) {
            let Object::Group(links) = self.object(address)? else { return Ok(Destination::Nowhere) };
            let Ok(position) = links.binary_search_by(|link| link.name.as_str().cmp(name)) else {
                return Ok(Destination::Nowhere);
            };
            match self.follow(address, &links[position].target, hops)? {
                Destination::Object(next) => address = next,
                other => return Ok(other),
            }
        }
        Ok(Destination::Object(address))
    }

    /// Reads each object once.
    fn object(&mut self, address: u64) -> Result<Object> {
        if let Some(object) = self.objects.get(&address) {
            return Ok(object.clone());
        }
        let header = self.file.header(address)?;
        let has = |kind| header.first(kind).is_some();
        let object = if has(Kind::Layout) || has(Kind::Dataspace) {
            let before = self.file.kept_bytes();
            let entry = self.file.dataset(&header)?;
            let bytes = (self.file.kept_bytes() - before) as usize;
            self.add(entry)?;
            Object::Dataset { entry: self.entries.len() - 1, bytes }
        } else if has(Kind::SymbolTable) || has(Kind::LinkInfo) || has(Kind::Datatype) {
            let attributes = self.file.attributes(&header)?;
            if !attributes.is_empty() {
                self.unplaced_attributes.insert(address, attributes);
            }
            Object::Group(self.file.links(&header)?.into())
        } else {
            return Err(header.origin.damaged("it is neither a group, a dataset nor a datatype"));
        };
        self.objects.insert(address, object.clone());
        Ok(object)
    }
}
