//! Writes GGUF version 3, little-endian: one file, or the parts that `llama-gguf-split` would make.
//!
//! The header comes first and cannot be padded. A conversion announces its tensors, so their data is written in place. Otherwise
//! the data waits in scratch files until the commit, which copies it behind the headers.
//!
//! Refused: what ggml cannot read, unless it comes from a GGUF file. That is a name of 64 bytes or more, and a fifth dimension.

mod header;
mod pairs;
mod publish;

use std::fs::File;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use self::header::Headers;
use self::publish::Names;
pub(crate) use self::publish::interim_index;
use super::types;
use crate::error::{Error, Result};
use crate::sink::description::Description;
use crate::sink::options::{USE_CAST, USE_DROP_METADATA, USE_FILTER, WriteOptions};
use crate::sink::output::Output;
use crate::sink::staging::{self, Staging};
use crate::sink::target::{ReadIndex, Target, TargetFormat};

pub(crate) static TARGET: TargetFormat = TargetFormat { endings: &[".gguf"], keeps_parts: false, create };

/// ggml keeps a name in 64 bytes, with a NUL at its end.
const MAX_NAME_BYTES: usize = 63;
const MAX_RANK: usize = 4;

struct Gguf {
    headers: Headers,
    /// The tensors that have begun.
    written: Parts,
    /// All of them, if they were announced.
    expected: Option<Parts>,
    current: Option<Output>,
    finished: Vec<TempPath>,
    names: Names,
    read_index: ReadIndex,
    options: WriteOptions,
    staging: Staging,
}

/// The tensors of each file. There is at least one file.
struct Parts {
    tensors: Vec<Vec<Description>>,
    bytes_in_last: u64,
}

impl Parts {
    fn new() -> Self {
        Self { tensors: vec![Vec::new()], bytes_in_last: 0 }
    }

    fn add(&mut self, tensor: Description, options: &WriteOptions) {
        if options.overflows_shard(self.bytes_in_last, tensor.size_in_bytes) {
            self.tensors.push(Vec::new());
            self.bytes_in_last = 0;
        }
        self.bytes_in_last = self.bytes_in_last.saturating_add(tensor.size_in_bytes);
        self.tensors.last_mut().expect("there is at least one file").push(tensor);
    }
}

fn create(path: &Path, options: &WriteOptions, read_index: ReadIndex) -> Result<Box<dyn Target>> {
    if options.compress {
        return Err(Error::invalid_argument("GGUF has no compression; write a .zt file for that"));
    }
    let headers = Headers::new(options)?;
    let names = Names::new(staging::file_name(path)?);
    let mut staging = Staging::lock(&path.with_file_name(&names.single), options.overwrite)?;
    publish::recover(&staging, &names, read_index)?;
    publish::old_files(&mut staging, &names)?;
    Ok(Box::new(Gguf {
        headers,
        written: Parts::new(),
        expected: None,
        current: None,
        finished: Vec::new(),
        names,
        read_index,
        options: options.clone(),
        staging,
    }))
}

impl Gguf {
    /// The file being filled, or the next one.
    fn take_output(&mut self) -> Result<Output> {
        if let Some(output) = self.current.take() {
            return Ok(output);
        }
        let mut output = self.staging.create()?;
        match &self.expected {
            Some(parts) => self.start_file(&mut output, parts, self.finished.len())?,
            None => output.mark_as_scratch(),
        }
        Ok(output)
    }

    fn finish_file(&mut self) -> Result<()> {
        let file = self.take_output()?.finish()?;
        self.finished.push(file);
        Ok(())
    }

    fn start_file(&self, output: &mut Output, parts: &Parts, number: usize) -> Result<()> {
        output.write(&self.headers.encode(&parts.tensors, number)?)?;
        self.align(output)
    }

    fn align(&self, output: &mut Output) -> Result<()> {
        let end = output.size().next_multiple_of(self.headers.alignment);
        if end == output.size() {
            return Ok(());
        }
        output.pad_to(end - 1)?;
        output.write(&[0])
    }

    fn with_header(&self, number: usize, data: TempPath) -> Result<TempPath> {
        let mut output = self.staging.create()?;
        self.start_file(&mut output, &self.written, number)?;
        let data = File::open(&data)?;
        output.copy_from(&data, 0..data.metadata()?.len())?;
        output.finish()
    }

    fn output(&mut self) -> &mut Output {
        self.current.as_mut().expect("the writer begins each tensor")
    }
}

impl Target for Gguf {
    fn check(&self, tensor: &Description) -> Result<()> {
        let Description { name, dtype, shape, .. } = tensor;
        let is_for_ggml = self.options.gguf_types.is_none();
        let otherwise = format!("leave it out with {USE_FILTER}, or write a .zt file");
        let refusal = if types::id_of(*dtype).is_none() {
            let is_float = dtype.integer_decoder().is_none() && dtype.float_decoder().is_some();
            let cast = if is_float { format!("use {USE_CAST}, ") } else { String::new() };
            format!("GGUF cannot hold {dtype}; {cast}{otherwise}")
        } else if is_for_ggml && (name.len() > MAX_NAME_BYTES || name.contains('\0')) {
            format!(
                "a name in GGUF has at most {MAX_NAME_BYTES} bytes and no NUL; drop a prefix, {otherwise}"
            )
        } else if is_for_ggml && shape.len() > MAX_RANK {
            format!("a tensor in GGUF has at most {MAX_RANK} dimensions; {otherwise}")
        } else if self.headers.stored_shape(tensor).is_none() {
            format!("GGUF needs rows of whole {dtype} blocks, which the shape {shape:?} lacks; {otherwise}")
        } else if tensor.attributes.keys().any(|key| !["block_bytes", "elems_per_block"].contains(&&**key)) {
            format!("GGUF cannot hold the attributes of a tensor; use {USE_DROP_METADATA}")
        } else {
            return Ok(());
        };
        Err(Error::unsupported(refusal))
    }

    fn expect(&mut self, tensors: &[Description]) {
        let parts = self.expected.insert(Parts::new());
        tensors.iter().for_each(|tensor| parts.add(tensor.clone(), &self.options));
    }

    fn begin(&mut self, tensor: Description) -> Result<()> {
        self.written.add(tensor, &self.options);
        if self.written.tensors.len() > self.finished.len() + 1 {
            self.finish_file()?;
        }
        self.current = Some(self.take_output()?);
        Ok(())
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.output().write(bytes)
    }

    fn end(&mut self) -> Result<()> {
        let mut output = self.take_output()?;
        self.align(&mut output)?;
        self.current = Some(output);
        Ok(())
    }

    fn commit(mut self: Box<Self>) -> Result<PathBuf> {
        self.finish_file()?;
        let mut files = std::mem::take(&mut self.finished);
        if self.expected.is_none() {
            let numbered = files.into_iter().enumerate();
            files = numbered.map(|(number, data)| self.with_header(number, data)).collect::<Result<_>>()?;
        }
        // The folder may have changed while the tensors were written.
        publish::recover(&self.staging, &self.names, self.read_index)?;
        let old = publish::old_files(&mut self.staging, &self.names)?;
        publish::publish(&self.staging, &self.names, &old, files, &self.written.tensors)
    }
}
