//! The header of each file. The first has the model's metadata, and every one says which part it is.

use std::collections::BTreeMap;

use super::pairs::{Pairs, push_string};
use crate::catalog::Shape;
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::formats::gguf::placement::DEFAULT_ALIGNMENT;
use crate::formats::gguf::{MAGIC, SHAPE_PREFIX, recorded_alignment, split, types};
use crate::limits;
use crate::sink::description::Description;
use crate::sink::options::WriteOptions;

const VERSION: u32 = 3;
const ALIGNMENT_KEY: &str = "general.alignment";
const SPLIT_KEYS: [&str; 3] = ["split.no", "split.count", "split.tensors.count"];
const MAX_ALIGNMENT: u64 = 2 << 20;

pub(super) struct Headers {
    pub alignment: u64,
    /// The pairs of the first file, apart from those that follow.
    model: Pairs,
    /// The pairs of every file.
    common: Pairs,
    /// The keys of a split that merging left behind. A copy in one file keeps them.
    remains_of_split: Pairs,
    /// The pair that records a tensor's true shape, by the tensor's name. Readers look for it in the tensor's own file.
    true_shapes: BTreeMap<String, Pairs>,
}

impl Headers {
    pub(super) fn new(options: &WriteOptions) -> Result<Self> {
        let metadata = &options.metadata;
        let recorded =
            recorded_alignment(metadata).map_err(|error| Error::invalid_argument(error.to_string()))?;
        if options
            .alignment
            .is_some_and(|bytes| !bytes.is_power_of_two() || !(8..=MAX_ALIGNMENT).contains(&bytes))
        {
            let message = format!("the alignment must be a power of two from 8 to {MAX_ALIGNMENT}");
            return Err(Error::invalid_argument(message));
        }
        let chosen = options.alignment.or(recorded);
        let mut headers = Self {
            alignment: chosen.unwrap_or(DEFAULT_ALIGNMENT),
            model: Pairs::default(),
            common: Pairs::default(),
            remains_of_split: Pairs::default(),
            true_shapes: BTreeMap::new(),
        };
        if let Some(bytes) = chosen {
            headers.common.add_number(ALIGNMENT_KEY, DType::U32, bytes);
        }
        let was_split = !matches!(split(metadata), Ok(None));
        // Readers that scan a header look for the architecture first.
        let first = metadata.get_key_value("general.architecture");
        let others = metadata.iter().filter(|pair| Some(pair.0) != first.map(|first| first.0));
        for (key, value) in first.into_iter().chain(others) {
            if let Some(tensor) = key.strip_prefix(SHAPE_PREFIX) {
                headers.true_shapes.entry(tensor.to_owned()).or_default().add(key, value, options)?;
            }
            match key.as_str() {
                ALIGNMENT_KEY => {}
                key if !SPLIT_KEYS.contains(&key) => headers.model.add(key, value, options)?,
                _ if was_split => {}
                key => headers.remains_of_split.add(key, value, options)?,
            }
        }
        check_size(&headers.model.bytes)?;
        Ok(headers)
    }

    /// A shape whose rows are whole blocks, if the tensor can have one.
    pub(super) fn stored_shape(&self, tensor: &Description) -> Option<Shape> {
        let block = tensor.dtype.block_elements();
        if tensor.shape.last().unwrap_or(&1).is_multiple_of(block) {
            return Some(tensor.shape.clone());
        }
        let count = tensor.element_count();
        let row = if count.is_multiple_of(256) { 256 } else { block };
        self.true_shapes.contains_key(&tensor.name).then(|| Shape::from_slice(&[count / row, row]))
    }

    /// The header of file `number`, without the padding after it.
    pub(super) fn encode(&self, parts: &[Vec<Description>], number: usize) -> Result<Vec<u8>> {
        if parts.len() > u16::MAX.into() {
            return Err(Error::limit("the number of a GGUF's parts", parts.len(), u16::MAX));
        }
        let mut split = Pairs::default();
        split.add_number(SPLIT_KEYS[0], DType::U16, number as u64);
        split.add_number(SPLIT_KEYS[1], DType::U16, parts.len() as u64);
        split.add_number(SPLIT_KEYS[2], DType::I32, parts.iter().map(|part| part.len() as u64).sum());
        let sections = match (number, parts.len()) {
            (0, 1) => vec![&self.model, &self.common, &self.remains_of_split],
            (0, _) => vec![&self.model, &self.common, &split],
            _ => {
                let shapes = parts[number].iter().filter_map(|tensor| self.true_shapes.get(&tensor.name));
                shapes.chain([&self.common, &split]).collect()
            }
        };

        let mut out = MAGIC.to_vec();
        out.extend(VERSION.to_le_bytes());
        out.extend((parts[number].len() as u64).to_le_bytes());
        out.extend(sections.iter().map(|pairs| pairs.count).sum::<u64>().to_le_bytes());
        sections.iter().for_each(|pairs| out.extend(&pairs.bytes));
        let mut offset = 0u64;
        for tensor in &parts[number] {
            let checked = self.stored_shape(tensor).zip(types::id_of(tensor.dtype));
            let (shape, id) = checked.expect("the writer checks each tensor");
            push_string(&mut out, tensor.name.as_bytes());
            out.extend((shape.len() as u32).to_le_bytes());
            shape.iter().rev().for_each(|size| out.extend(size.to_le_bytes()));
            out.extend(id.to_le_bytes());
            out.extend(offset.to_le_bytes());
            offset = offset.saturating_add(tensor.size_in_bytes.next_multiple_of(self.alignment));
        }
        check_size(&out)?;
        Ok(out)
    }
}

fn check_size(header: &[u8]) -> Result<()> {
    if header.len() as u64 > limits::GGUF_HEADER_BYTES {
        return Err(Error::limit("the size of the header", header.len(), limits::GGUF_HEADER_BYTES));
    }
    Ok(())
}
