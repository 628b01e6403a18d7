//! What a target is told about a tensor before its bytes.

use super::options::USE_FILTER;
use crate::catalog::{Entry, Layout, Metadata, Shape, Verbatim, element_count};
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::limits;
use crate::tensor::Tensor;

/// A tensor as it will be stored.
#[derive(Clone)]
#[cfg_attr(not(feature = "zt"), allow(dead_code))]
pub(super) struct Description {
    pub name: String,
    pub dtype: DType,
    pub shape: Shape,
    /// Of the dense tensor.
    pub size_in_bytes: u64,
    pub attributes: Metadata,
    /// If there are any, they are stored instead of the dense tensor. Sorted by name.
    pub parts: Vec<Description>,
    pub verbatim: Option<Box<Verbatim>>,
}

impl Description {
    pub(super) fn new(name: &str, dtype: DType, shape: &[u64]) -> Result<Self> {
        if shape.len() > limits::RANK {
            return Err(Error::invalid_argument(format!(
                "its rank is {}, over the limit of {}",
                shape.len(),
                limits::RANK
            )));
        }
        let size = element_count(shape).and_then(|count| dtype.size_in_bytes(count));
        let Some(size_in_bytes) = size.filter(|size| i64::try_from(*size).is_ok()) else {
            return Err(Error::invalid_argument(format!(
                "the shape {shape:?} overflows 64 bits or is not whole {dtype} blocks of {} elements",
                dtype.block_elements()
            )));
        };
        let (name, shape, attributes) = (name.to_owned(), Shape::from_slice(shape), Metadata::new());
        Ok(Self { name, dtype, shape, size_in_bytes, attributes, parts: Vec::new(), verbatim: None })
    }

    /// `as_stored` keeps the layout, the parts and the encoded attributes that a .zt file gave the tensor.
    pub(super) fn of_tensor(
        name: &str,
        tensor: &Tensor,
        as_stored: bool,
        drop_attributes: bool,
    ) -> Result<Self> {
        let entry = tensor.entry();
        let mut given = Self::new(name, tensor.dtype(), tensor.shape())?;
        if !drop_attributes {
            given.attributes = tensor.attributes().clone();
        }
        given.verbatim = entry.extras().verbatim.clone().filter(|_| as_stored);
        let mut arrays = std::slice::from_ref(entry);
        match &mut given.verbatim {
            // Such a layout may need its attributes, so they stay.
            Some(verbatim) if verbatim.layout.is_some() && tensor.shape() == &entry.shape[..] => {
                arrays = &entry.extras().parts;
                given.parts = arrays.iter().map(Self::of_part).collect::<Result<_>>()?;
            }
            Some(verbatim) => {
                verbatim.layout = None;
                verbatim.attributes.take_if(|_| drop_attributes);
            }
            None => {}
        }
        for array in arrays {
            if let Layout::Opaque(reason) = &array.layout {
                return Err(
                    tensor.named(Error::unsupported(format!("{reason}; leave it out with {USE_FILTER}")))
                );
            }
        }
        Ok(given)
    }

    fn of_part(part: &Entry) -> Result<Self> {
        Ok(Self {
            verbatim: part.extras().verbatim.clone(),
            ..Self::new(&part.name, part.dtype, &part.shape)?
        })
    }

    pub(super) fn cast_to(mut self, dtype: DType) -> Result<Self> {
        #[cfg(feature = "zt")]
        if self.dtype.is_quantized() {
            use crate::formats::zt::vocabulary::{BLOCK_BYTES, BLOCK_ELEMENTS};
            self.attributes.retain(|key, _| key != BLOCK_BYTES && key != BLOCK_ELEMENTS);
        }
        let attributes = std::mem::take(&mut self.attributes);
        Ok(Self { attributes, ..Self::new(&self.name, dtype, &self.shape)? })
    }

    pub(super) fn element_count(&self) -> u64 {
        self.shape.iter().product()
    }
}
