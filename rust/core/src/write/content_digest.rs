//! The content digest of section 6.4 of the .zt specification, for a checkpoint of any format.

use super::sources::Sources;
use crate::catalog::Digest;
use crate::checkpoint::Checkpoint;
use crate::error::{Error, ErrorKind, Result};
use crate::formats::zt::FORMAT;
use crate::formats::zt::writer::manifest::{self, Object};
use crate::sink::description::Description;
use crate::support::digest::Hasher;
use crate::support::parallel;
use crate::support::scratch::with_scratch;
use crate::tensor::Tensor;

impl Checkpoint {
    /// The SHA-256 content digest that .zt defines, as `sha256:` and 64 hexadecimal digits.
    ///
    /// It covers each tensor's name, shape, dtype, attributes and bytes, and not the format, alignment,
    /// compression, shards or the checkpoint's metadata. The digests that a .zt file records are taken on trust,
    /// so no data is read; [`verify`](Self::verify) checks them. Any other tensor is read in full. A tensor that
    /// .zt cannot hold is [`Unsupported`](ErrorKind::Unsupported).
    pub fn content_digest(&self) -> Result<String> {
        if let Some(missing) = self.missing_shards().first() {
            let message = "this shard is missing, and a content digest covers every tensor";
            return Err(Error::new(ErrorKind::MissingFile, message)
                .in_file(missing)
                .with_paths(vec![missing.into()]));
        }
        let objects = parallel::map(self.thread_count(), self.tensors()?.into_iter(), |info| {
            let tensor = self.tensor(info.name())?;
            object_of(&tensor).map_err(|error| tensor.named(error))
        })?;
        let mut hasher = Hasher::sha256();
        hasher.update(&manifest::encode_content(&objects));
        Ok(hasher.finish().to_string())
    }
}

fn object_of(tensor: &Tensor) -> Result<Object> {
    let description = Description::of_tensor(tensor.name(), tensor, true, false)?;
    let arrays = if description.parts.is_empty() { vec![tensor.clone()] } else { tensor.parts()? };
    let mut object = Object::of(&description)?;
    for (part, array) in object.parts.iter_mut().zip(arrays) {
        part.digest = match recorded_digest(&array) {
            Some(digest) => digest,
            None => hash(&array)?,
        };
    }
    Ok(object)
}

/// The digest that a .zt file gives the array.
fn recorded_digest(array: &Tensor) -> Option<Digest> {
    let stored = array.stored().filter(|stored| stored.shard().format.name == FORMAT.name)?;
    let [recorded] = &stored.entry().extras().checks[..] else { return None };
    Some(recorded.digest.clone())
}

fn hash(array: &Tensor) -> Result<Digest> {
    array.prepare_copy()?;
    with_scratch(|buffer| {
        let mut hasher = Hasher::xxh3();
        let step = buffer.len();
        for offset in (0..array.size_in_bytes()).step_by(step) {
            let piece = &mut buffer[..(array.size_in_bytes() - offset).min(step as u64) as usize];
            array.read_bytes(offset, piece)?;
            hasher.update(piece);
        }
        Sources::default().add_and_check(array)?;
        Ok(hasher.finish())
    })
}
