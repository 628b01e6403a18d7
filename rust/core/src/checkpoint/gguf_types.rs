//! What a copy of a GGUF file needs, besides the metadata's values, to store them as they were.

use std::collections::BTreeMap;

use super::Checkpoint;
use crate::dtype::DType;
use crate::error::Result;

impl Checkpoint {
    /// The stored type of each number in its metadata, if it is a GGUF checkpoint.
    pub(crate) fn gguf_types(&self) -> Result<Option<BTreeMap<String, DType>>> {
        if self.format()? != "gguf" {
            return Ok(None);
        }
        let shards = self.files.shards.open_all()?;
        Ok(Some(shards.iter().rev().flat_map(|(_, shard)| shard.catalog.number_types.clone()).collect()))
    }
}
