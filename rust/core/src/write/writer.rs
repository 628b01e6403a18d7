//! The writer: the checks, the casts and the order of calls that every format shares.

use std::collections::VecDeque;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hashbrown::HashSet;

use super::cast::{self, Cast, FloatEncoder};
use super::quantizer::BATCH_BYTES;
use super::recipe::Recipe;
use super::sources::Sources;
use super::target::create_target;
use crate::architectures::RowOrder;
use crate::dtype::DType;
use crate::error::{Error, ErrorKind, Result};
use crate::kernels::Kernels;
use crate::limits;
use crate::sink::description::Description;
use crate::sink::options::WriteOptions;
use crate::sink::target::Target;
use crate::store::DiskFile;
use crate::support::text::excerpt;
use crate::tensor::Tensor;

/// Bytes read from a tensor at a time, and floats encoded at a time.
const PIECE_BYTES: usize = 256 << 10;
const PIECE_FLOATS: usize = 32 << 10;

/// Writes a checkpoint a tensor at a time, in the format that the path's ending names.
///
/// Each call has copied its data when it returns, and memory use does not grow with a tensor's size, except that a
/// compressed member of a Tenso bundle is held until it is whole. Nothing shows under the target's name until
/// [`commit`](Self::commit); dropping the writer removes what it wrote.
///
/// A tensor that is refused before its first byte changes nothing. After any other failure, every call fails.
///
/// ```
/// use tensormap::{Checkpoint, DType, WriteOptions, CheckpointWriter};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("model.safetensors");
/// let mut writer = CheckpointWriter::create(&path, &WriteOptions::new())?;
/// writer.write_bytes("mask", DType::U8, &[4], &[1, 0, 0, 1])?;
/// writer.begin("weight", DType::BF16, &[2, 2])?;
/// writer.append_floats(&[1.0, 2.0])?;
/// writer.append_floats(&[3.0, 4.0])?;
/// let checkpoint = Checkpoint::open(writer.commit()?)?;
/// # assert_eq!(checkpoint.info("weight")?.size_in_bytes(), 8);
/// # Ok::<(), tensormap::Error>(())
/// ```
pub struct CheckpointWriter {
    /// `None` after a failure.
    target: Option<Box<dyn Target>>,
    path: PathBuf,
    keeps_parts: bool,
    options: WriteOptions,
    recipe: Option<&'static Recipe>,
    names: HashSet<String>,
    open: Option<OpenTensor>,
    sources: Sources,
    has_overridden_dtype: bool,
    encoder: FloatEncoder,
    /// Room for one piece of a copied tensor.
    piece: Vec<u8>,
}

/// A tensor whose bytes have not all come.
struct OpenTensor {
    name: String,
    /// As the bytes arrive.
    dtype: DType,
    stored_dtype: DType,
    /// The bytes still to come, for each of its arrays.
    missing: VecDeque<u64>,
    cast: Option<Cast>,
    element_count: u64,
    /// Whether it was begun in a block type, and its values come as floats.
    takes_only_floats: bool,
}

impl OpenTensor {
    /// Has a tensor of a block type, of which nothing has come, arrive as F32.
    fn switch_to_floats(&mut self) -> Result<()> {
        if self.missing.front().copied() != self.dtype.size_in_bytes(self.element_count) {
            return Err(Error::invalid_argument("floats cannot follow the bytes of its blocks"));
        }
        self.cast = Cast::new(DType::F32, self.stored_dtype, self.element_count)?;
        self.dtype = DType::F32;
        self.missing = [self.element_count.saturating_mul(4)].into();
        self.takes_only_floats = true;
        Ok(())
    }
}

/// A tensor that has passed every check.
pub(super) struct Accepted {
    pub stored: Description,
    open: OpenTensor,
}

impl Accepted {
    /// The bytes that will be asked for.
    pub(super) fn source_bytes(&self) -> u64 {
        self.open.missing.iter().fold(0, |sum, bytes| sum.saturating_add(*bytes))
    }
}

impl CheckpointWriter {
    /// Starts a checkpoint at `path`, which ends in `.safetensors`, `.gguf`, `.zt` or another format's ending.
    ///
    /// It fails with [`ErrorKind::AlreadyExists`] if the checkpoint exists and may not be replaced, and with
    /// [`ErrorKind::Io`] while another writer has the same path.
    pub fn create(path: impl AsRef<Path>, options: &WriteOptions) -> Result<Self> {
        let path = path.as_ref();
        let recipe = Recipe::of(options).map_err(|error| error.in_file(path))?;
        let (format, target) = create_target(path, options).map_err(|error| error.in_file(path))?;
        Ok(Self {
            target: Some(target),
            path: path.to_owned(),
            keeps_parts: format.keeps_parts,
            options: options.clone(),
            recipe,
            names: HashSet::new(),
            open: None,
            sources: Sources::default(),
            has_overridden_dtype: false,
            encoder: FloatEncoder::default(),
            piece: Vec::new(),
        })
    }

    /// Writes a tensor from all of its row-major, little-endian bytes.
    pub fn write_bytes(&mut self, name: &str, dtype: DType, shape: &[u64], bytes: &[u8]) -> Result<()> {
        let accepted = self.accept_plain(name, dtype, shape)?;
        let needed = accepted.source_bytes();
        if needed != bytes.len() as u64 {
            let message = format!("{dtype} {shape:?} takes {needed} bytes, but {} were given", bytes.len());
            return Err(self.named(Error::invalid_argument(message), name));
        }
        self.start_plain(accepted)?;
        self.append(bytes)
    }

    /// Writes a tensor from all of its row-major values, in a dtype that [`append_floats`](Self::append_floats) can encode.
    pub fn write_floats(&mut self, name: &str, dtype: DType, shape: &[u64], values: &[f32]) -> Result<()> {
        self.begin_floats(name, dtype, shape, values.len() as u64)?;
        self.append_floats(values)
    }

    /// Starts a tensor for which the caller has `value_count` floats. It checks both that number and the dtype first.
    #[doc(hidden)]
    pub fn begin_floats(&mut self, name: &str, dtype: DType, shape: &[u64], value_count: u64) -> Result<()> {
        check_takes_floats(dtype).map_err(|error| self.named(error, name))?;
        let accepted = self.accept_plain(name, dtype, shape)?;
        let needed = accepted.open.element_count;
        if needed != value_count {
            let message = format!("{dtype} {shape:?} takes {needed} values, but {value_count} were given");
            return Err(self.named(Error::invalid_argument(message), name));
        }
        self.start_plain(accepted)
    }

    /// Copies a tensor, or a view of one, from any checkpoint, with its attributes. Any digest of it is checked first.
    ///
    /// A sparse tensor is made dense, unless it goes whole and uncast from one .zt file to another.
    ///
    /// With a cast, the codes of a quantised weight are refused, since they would pass for weights.
    ///
    /// If the tensor's file has been written over since it was opened, the writer fails, here or at the commit.
    pub fn write_tensor(&mut self, name: &str, tensor: &Tensor) -> Result<()> {
        let accepted =
            self.accept_tensor(name, tensor, self.cast_of(name, tensor.dtype(), tensor.shape())?)?;
        self.copy(accepted, tensor, RowOrder::Same, &mut |_| Ok(()))
    }

    /// Starts a tensor whose bytes come through [`append`](Self::append). It ends with its last byte.
    pub fn begin(&mut self, name: &str, dtype: DType, shape: &[u64]) -> Result<()> {
        let accepted = self.accept_plain(name, dtype, shape)?;
        self.start_plain(accepted)
    }

    /// Adds row-major, little-endian bytes to the tensor that was begun. They may end anywhere.
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        match &self.open {
            Some(open) if open.takes_only_floats && !bytes.is_empty() => {
                Err(self
                    .named(Error::invalid_argument("the bytes of blocks cannot follow floats"), &open.name))
            }
            _ => self.append_bytes(bytes),
        }
    }

    fn append_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        self.check_room(bytes.len() as u64)?;
        self.advance(|target, open| {
            if let Some(missing) = open.missing.front_mut() {
                *missing -= bytes.len() as u64;
            }
            match &mut open.cast {
                Some(cast) => cast.write(bytes, &mut |cast| target.write(cast)),
                None => target.write(bytes),
            }
        })
    }

    /// Adds values to the tensor that was begun. F32, F16 and BF16 are rounded to nearest even. Q8_0, Q4_0, Q5_0, Q5_1, Q4_K,
    /// Q5_K and Q6_K get the bytes that ggml would give them.
    ///
    /// A value that is too large for the dtype fails the writer. For a block type, so do NaN and infinity.
    pub fn append_floats(&mut self, values: &[f32]) -> Result<()> {
        let remaining = self.remaining_floats();
        let Some(open) = &mut self.open else { return self.check_room(size_of_val(values) as u64) };
        let name = open.name.clone();
        let mut prepare = || {
            check_takes_floats(open.dtype)?;
            if values.len() as u64 > remaining {
                let message =
                    format!("{} more values were given, but it lacks only {remaining}", values.len());
                return Err(Error::invalid_argument(message));
            }
            if open.dtype.is_quantized() && !values.is_empty() {
                open.switch_to_floats()?;
            }
            Ok(open.dtype)
        };
        let dtype = prepare().map_err(|error| self.named(error, &name))?;
        let mut encoder = std::mem::take(&mut self.encoder);
        for piece in values.chunks(PIECE_FLOATS) {
            let bytes = encoder.encode(piece, dtype).inspect_err(|_| self.discard());
            self.append_bytes(bytes.map_err(|error| self.named(error, &name))?)?;
        }
        self.encoder = encoder;
        Ok(())
    }

    /// The bytes that the tensor that was begun still lacks. Zero between tensors.
    pub fn remaining_bytes(&self) -> u64 {
        self.open.as_ref().and_then(|open| open.missing.front().copied()).unwrap_or(0)
    }

    /// The values that the tensor that was begun still lacks. Zero between tensors.
    pub fn remaining_floats(&self) -> u64 {
        let in_values = |dtype: DType| {
            (self.remaining_bytes() / dtype.block_bytes()).saturating_mul(dtype.block_elements())
        };
        self.open.as_ref().map_or(0, |open| in_values(open.dtype))
    }

    /// Syncs the files and gives them their names. Returns the path that opens the checkpoint: that of the index,
    /// if there is one.
    ///
    /// Whenever this fails or the process dies, the name holds either the old checkpoint or the new one.
    pub fn commit(mut self) -> Result<PathBuf> {
        self.check_between_tensors()?;
        let target = self.target.take().ok_or_else(|| self.failed())?;
        self.sources.check()?;
        target.commit().map_err(|error| error.in_file(&self.path))
    }

    /// The dtype that the cast or the recipe asks for, if either applies to this tensor.
    fn cast_of(&self, name: &str, dtype: DType, shape: &[u64]) -> Result<Option<DType>> {
        let cast = self.options.cast.or_else(|| self.recipe?.base_type_for(dtype, shape));
        match (cast, &self.options.keep_dtype) {
            (Some(_), Some(is_kept)) if is_kept(name)? => Ok(None),
            _ => Ok(cast),
        }
    }

    fn accept_plain(&self, name: &str, dtype: DType, shape: &[u64]) -> Result<Accepted> {
        self.check_between_tensors()?;
        let cast = self.cast_of(name, dtype, shape)?;
        let given = Description::new(name, dtype, shape);
        given.and_then(|given| self.accept(given, cast)).map_err(|error| self.named(error, name))
    }

    pub(super) fn accept_tensor(&self, name: &str, tensor: &Tensor, cast: Option<DType>) -> Result<Accepted> {
        self.check_between_tensors()?;
        tensor.check_open()?;
        if cast.is_some() {
            tensor.check_not_codes()?;
        }
        let as_stored = self.keeps_parts && cast::stored_dtype(tensor.dtype(), cast) == tensor.dtype();
        let given = Description::of_tensor(name, tensor, as_stored, self.options.drop_metadata);
        given.and_then(|given| self.accept(given, cast)).map_err(|error| self.named(error, name))
    }

    /// Makes every check that can be made before the first byte, and changes nothing.
    fn accept(&self, given: Description, cast: Option<DType>) -> Result<Accepted> {
        if self.names.contains(&given.name) {
            return Err(Error::invalid_argument("a tensor of this name has been written already"));
        }
        if self.names.len() == limits::TENSORS {
            return Err(Error::limit("the number of tensors", limits::TENSORS + 1, limits::TENSORS));
        }
        let arrays = if given.parts.is_empty() { std::slice::from_ref(&given) } else { &given.parts };
        let missing = arrays.iter().map(|array| array.size_in_bytes).collect();
        let dtype = given.dtype;
        let stored_dtype = cast::stored_dtype(given.dtype, cast);
        let element_count = given.element_count();
        let cast = Cast::new(dtype, stored_dtype, element_count)?;
        let name = given.name.clone();
        let open =
            OpenTensor { name, dtype, stored_dtype, missing, cast, element_count, takes_only_floats: false };
        let stored = if stored_dtype == dtype { given } else { given.cast_to(stored_dtype)? };
        self.target.as_ref().ok_or_else(|| self.failed())?.check(&stored)?;
        Ok(Accepted { stored, open })
    }

    /// Tells the target of every tensor to come.
    pub(super) fn expect(&mut self, tensors: &[Description]) {
        if let Some(target) = &mut self.target {
            target.expect(tensors);
        }
    }

    /// Has the commit fail if one of `files` changes.
    pub(super) fn watch(&mut self, files: &[Arc<DiskFile>]) {
        for file in files {
            self.sources.add(file);
        }
    }

    /// Starts a tensor whose dtype the caller has stated.
    fn start_plain(&mut self, accepted: Accepted) -> Result<()> {
        let OpenTensor { name, dtype, stored_dtype, .. } = &accepted.open;
        // Any other dtype only describes the caller's bytes, whereas these may be a wish for how to store them.
        let is_overridden = self.options.cast.is_some() && dtype != stored_dtype;
        if is_overridden && FloatEncoder::can_encode(*dtype) && !self.has_overridden_dtype {
            self.has_overridden_dtype = true;
            log::warn!(
                "{}: tensor '{}' was given as {dtype}, but the cast option stores it, and any like it, as {stored_dtype}",
                self.path.display(),
                excerpt(name)
            );
        }
        self.start(accepted)
    }

    fn start(&mut self, Accepted { stored, open }: Accepted) -> Result<()> {
        self.names.insert(open.name.clone());
        self.open = Some(open);
        self.advance(|target, _| target.begin(stored))
    }

    /// Calls `copied` with the size of each piece.
    pub(super) fn copy(
        &mut self,
        accepted: Accepted,
        tensor: &Tensor,
        rows: RowOrder,
        copied: &mut dyn FnMut(u64) -> Result<()>,
    ) -> Result<()> {
        // Damage must not pass into a file with fresh digests.
        tensor.prepare_copy()?;
        let arrays = if accepted.stored.parts.is_empty() { vec![tensor.clone()] } else { tensor.parts()? };
        self.start(accepted)?;
        arrays
            .iter()
            .try_for_each(|array| self.append_array(array, rows, copied))
            .and_then(|()| self.sources.add_and_check(tensor))
            .inspect_err(|_| self.discard())
    }

    /// Removes what was written, and has every later call fail.
    fn discard(&mut self) {
        self.target = None;
        self.open = None;
    }

    fn append_array(
        &mut self,
        array: &Tensor,
        rows: RowOrder,
        copied: &mut dyn FnMut(u64) -> Result<()>,
    ) -> Result<()> {
        let size = array.size_in_bytes();
        // A large piece is read by several threads.
        let is_quantizing = matches!(self.open, Some(OpenTensor { cast: Some(Cast::ToBlocks(_)), .. }));
        let usual_bytes = if is_quantizing { BATCH_BYTES } else { PIECE_BYTES };
        let row_bytes = (size / array.shape().first().map_or(1, |rows| *rows.max(&1))) as usize;
        let piece_bytes = usual_bytes.next_multiple_of(rows.run_bytes(row_bytes));
        let mut buffer = std::mem::take(&mut self.piece);
        buffer.resize(buffer.len().max(piece_bytes), 0);
        for offset in (0..size).step_by(piece_bytes) {
            let length = (size - offset).min(piece_bytes as u64);
            let piece = &mut buffer[..length as usize];
            array.read_bytes(offset, piece)?;
            rows.apply(piece, row_bytes);
            self.append(piece)?;
            copied(length)?;
        }
        self.piece = buffer;
        Ok(())
    }

    /// Runs `step` for the open tensor, if there is one, then ends the arrays that are whole.
    fn advance(&mut self, step: impl FnOnce(&mut dyn Target, &mut OpenTensor) -> Result<()>) -> Result<()> {
        let Some(mut open) = self.open.take() else { return Ok(()) };
        // The target comes back only on success. Dropping it frees a full disk at once.
        let mut target = self.target.take().ok_or_else(|| self.failed())?;
        let run = || {
            step(&mut *target, &mut open)?;
            while open.missing.front() == Some(&0) {
                open.missing.pop_front();
                target.end()?;
            }
            Ok(())
        };
        run().map_err(|error| self.named(error, &open.name))?;
        self.target = Some(target);
        if !open.missing.is_empty() {
            self.open = Some(open);
        }
        Ok(())
    }

    fn check_room(&self, bytes: u64) -> Result<()> {
        let remaining = self.remaining_bytes();
        match &self.open {
            _ if self.target.is_none() => Err(self.failed()),
            _ if bytes <= remaining => Ok(()),
            Some(open) => {
                let message = format!("{bytes} more bytes were given, but it lacks only {remaining}");
                Err(self.named(Error::invalid_argument(message), &open.name))
            }
            None => {
                let message = format!("{bytes} bytes were given, but no tensor lacks any");
                Err(Error::invalid_argument(message).in_file(&self.path))
            }
        }
    }

    fn check_between_tensors(&self) -> Result<()> {
        match &self.open {
            _ if self.target.is_none() => Err(self.failed()),
            Some(open) => {
                let message = format!("it still lacks {} bytes", self.remaining_bytes());
                Err(self.named(Error::invalid_argument(message), &open.name))
            }
            None => Ok(()),
        }
    }

    fn failed(&self) -> Error {
        Error::new(ErrorKind::Closed, "the writer has failed, and what it wrote is discarded")
            .in_file(&self.path)
    }

    fn named(&self, error: Error, tensor: &str) -> Error {
        error.in_file(&self.path).in_tensor(excerpt(tensor))
    }
}

fn check_takes_floats(dtype: DType) -> Result<()> {
    let takes_floats =
        |dtype: &DType| FloatEncoder::can_encode(*dtype) || Kernels::get()[*dtype].encode.is_some();
    if takes_floats(&dtype) {
        return Ok(());
    }
    let names: Vec<_> = DType::all().filter(takes_floats).map(DType::name).collect();
    Err(Error::invalid_argument(format!("floats can be written as {}, not as {dtype}", names.join(", "))))
}

impl fmt::Debug for CheckpointWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CheckpointWriter").field(&self.path).finish()
    }
}
