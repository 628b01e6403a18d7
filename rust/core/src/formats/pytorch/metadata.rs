//! Turns the values beside a checkpoint's tensors into metadata.
//!
//! No value here may stop a file from opening, so one that is too deep or too large becomes [`OMITTED`].

use hashbrown::HashSet;

use super::children::{Children, is_container, unwrapped};
use super::ndarray::{Ndarray, Order};
use super::pickle::{Budget, Item, Marks, Node, Object, Pickle, signed};
use crate::catalog::{Array, Metadata, Value};
use crate::dtype::DType;
use crate::limits;

/// Stands for a value that contains itself, is nested too deeply, or would pass a limit.
const OMITTED: &str = "<omitted>";

pub(super) struct Converter<'a> {
    pickle: &'a Pickle,
    /// The nodes from which a NumPy array can be reached.
    array_holders: &'a Marks,
    /// Whether the arrays of the current value are listed as tensors, and so are left out.
    leaves_out_arrays: bool,
    ancestors: Vec<u32>,
    /// Objects refer to each other freely, so each is spelled out only once.
    seen_objects: HashSet<u32>,
    values: usize,
    budget: Budget,
}

impl<'a> Converter<'a> {
    pub(super) fn new(pickle: &'a Pickle, array_holders: &'a Marks) -> Self {
        Self {
            pickle,
            array_holders,
            leaves_out_arrays: false,
            ancestors: Vec::new(),
            seen_objects: HashSet::new(),
            values: 0,
            budget: Budget::default(),
        }
    }

    /// Whether `value` is what `item` became because it held nothing but arrays that are left out.
    fn is_emptied(&self, item: Item, value: &Value) -> bool {
        self.leaves_out_arrays
            && self.array_holders.has(item)
            && match value {
                Value::Null => true,
                Value::Map(pairs) => pairs.is_empty(),
                _ => false,
            }
    }

    /// The value of one metadata entry, or none once the keys alone have passed the limit.
    ///
    /// With `leaves_out_arrays`, a null keeps the place of each array in a list, and what held nothing else has no value.
    pub(super) fn convert(&mut self, item: Item, leaves_out_arrays: bool) -> Option<Value> {
        if self.values >= limits::METADATA_VALUES {
            return None;
        }
        self.seen_objects = HashSet::new();
        self.leaves_out_arrays = leaves_out_arrays;
        Some(self.value(item)).filter(|value| !self.is_emptied(item, value))
    }

    fn value(&mut self, item: Item) -> Value {
        self.values += 1;
        let item = unwrapped(self.pickle, item);
        let converted = match item {
            Item::None => Some(Value::Null),
            Item::Bool(value) => Some(Value::Bool(value)),
            Item::Int(value) => Some(Value::Integer(value.into())),
            Item::Float(value) => Some(Value::Float(value)),
            // Two levels are left for the map that holds the metadata and for an array's rows.
            Item::Node(id) if self.ancestors.len() + 2 >= limits::NESTING || self.ancestors.contains(&id) => {
                None
            }
            Item::Node(id) => {
                self.ancestors.push(id);
                let converted = self.node(item);
                self.ancestors.pop();
                converted
            }
        };
        converted.unwrap_or_else(|| Value::String(OMITTED.into()))
    }

    fn node(&mut self, item: Item) -> Option<Value> {
        Some(match self.pickle.node(item)? {
            Node::Text(text) | Node::Global(text) => self.text(text)?,
            Node::Long(bytes) if bytes.len() <= 16 => Value::Integer(signed(bytes)?),
            Node::Long(bytes) => Value::Bytes(self.copy(bytes)?),
            Node::Bytes(bytes) => Value::Bytes(self.copy(bytes)?),
            Node::Tuple(items) | Node::List(items) => self.list(items)?,
            Node::Dict(_) => Value::Map(self.map(item, usize::MAX)?),
            Node::Object(object) => self.object(item, object)?,
            Node::Persistent(_) => return None,
        })
    }

    fn object(&mut self, item: Item, object: &Object) -> Option<Value> {
        if self.leaves_out_arrays && Ndarray::tensor(self.pickle, item).is_some() {
            return Some(Value::Null);
        }
        if let Some(value) = self.numpy(item) {
            return Some(value);
        }
        if is_container(self.pickle, object) {
            if !object.items.is_empty() {
                return self.list(&object.items);
            }
            if !object.pairs.is_empty() || self.pickle.global(object.callable)?.ends_with("ict") {
                return self.map(item, object.pairs.len()).map(Value::Map);
            }
        }
        let mut map = Metadata::new();
        if self.seen_objects.insert(item.id()?) {
            map = self.map(item, usize::MAX)?;
        }
        if let Some(class) = self.pickle.global(object.callable) {
            map.insert("__class__".into(), self.text(class)?);
        }
        Some(Value::Map(map))
    }

    fn list(&mut self, items: &[Item]) -> Option<Value> {
        self.reserve(items.len())?;
        let values: Vec<_> = items.iter().map(|&item| self.reserved(item)).collect();
        if !items.is_empty() && items.iter().zip(&values).all(|(&item, value)| self.is_emptied(item, value)) {
            return Some(Value::Null);
        }
        Some(Value::Array(values.into()))
    }

    /// The first `count` children.
    fn map(&mut self, item: Item, count: usize) -> Option<Metadata> {
        let mut children = Children::of(self.pickle, item, &mut self.budget).ok()?;
        children.truncate(count);
        self.reserve(children.len())?;
        let mut map = Metadata::new();
        for (key, item) in children {
            let value = self.reserved(item);
            if !self.is_emptied(item, &value) {
                map.insert(key.into_owned(), value);
            }
        }
        Some(map)
    }

    /// Counts the values of a container before any is made.
    fn reserve(&mut self, count: usize) -> Option<()> {
        self.values = self.values.checked_add(count).filter(|&values| values <= limits::METADATA_VALUES)?;
        Some(())
    }

    fn reserved(&mut self, item: Item) -> Value {
        self.values -= 1;
        self.value(item)
    }

    fn text(&mut self, text: &str) -> Option<Value> {
        self.budget.charge(text.len()).ok()?;
        Some(Value::String(text.to_owned()))
    }

    fn copy(&mut self, bytes: &[u8]) -> Option<Vec<u8>> {
        self.budget.charge(bytes.len()).ok()?;
        Some(bytes.to_vec())
    }

    /// A NumPy scalar or array of real numbers.
    fn numpy(&mut self, item: Item) -> Option<Value> {
        let array = Ndarray::of(self.pickle, item)?;
        let shape = array.shape;
        let is_fortran = match array.order {
            Order::RowMajor => false,
            Order::ColumnMajor => true,
            Order::Transposed(_) => return None,
        };
        let numbers = self.numbers(&array)?;
        match shape {
            [] => numbers.get(0),
            [_] => Some(Value::Array(numbers)),
            _ => Some(Value::Map(Metadata::from([
                ("__class__".into(), Value::String("numpy.ndarray".into())),
                ("shape".into(), self.list(shape)?),
                ("fortran_order".into(), Value::Bool(is_fortran)),
                ("values".into(), Value::Array(numbers)),
            ]))),
        }
    }

    fn numbers(&mut self, array: &Ndarray) -> Option<Array> {
        let dtype = array.dtype;
        if !matches!(dtype, DType::BOOL | DType::F16 | DType::F32 | DType::F64)
            && dtype.integer_decoder().is_none()
        {
            return None;
        }
        let mut bytes = self.copy(array.bytes)?;
        if array.is_big_endian {
            dtype.byte_swapper()?(&mut bytes);
        }
        if dtype != DType::F16 {
            return Some(Array::of_numbers(dtype, bytes));
        }
        self.budget.charge(bytes.len()).ok()?;
        let widen = |&bits| half::f16::from_le_bytes(bits).to_f32().to_le_bytes();
        Some(Array::of_numbers(DType::F32, bytes.as_chunks().0.iter().flat_map(widen).collect()))
    }
}
