//! The natives of Kotlin's `NativeWriter`.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use jni::Env;
use jni::objects::{JByteArray, JObject};
use jni::refs::Global;
use jni::strings::JNIStr;
use jni::sys::{jint, jlong};
use jni::{jni_sig, jni_str};
use tensormap::{Checkpoint, CheckpointWriter, DType, Error, ErrorKind, Tensor, Value, WriteOptions, bridge};

use crate::entry::Result;
use crate::handle::Handle;
use crate::jvm::{self, upcall};
use crate::memory::Address;
use crate::wire::{self, Reader};

/// Empty once committed.
struct Slot(Mutex<Option<CheckpointWriter>>);

impl Slot {
    fn with<T>(&self, call: impl FnOnce(&mut CheckpointWriter) -> tensormap::Result<T>) -> Result<T> {
        Ok(call(self.0.lock().map_err(|_| ended())?.as_mut().ok_or_else(ended)?)?)
    }
}

fn ended() -> Error {
    Error::new(ErrorKind::Closed, "the writer is closed")
}

natives! {
    object NativeWriter;

    fn create(env, request: JByteArray<'local>, callbacks: JObject<'local>) -> Handle<Slot> {
        let (path, options) = target_and_options(env, request, &callbacks)?;
        let writer = CheckpointWriter::create(path, &options)?;
        Ok(Handle::new(Slot(Mutex::new(Some(writer)))))
    }

    fn begin(env, writer: Handle<Slot>, request: JByteArray<'local>, given_bytes: jlong) -> () {
        let (name, dtype, shape) = described_tensor(Reader::of(env, request)?);
        let count = shape.iter().try_fold(1u64, |count, size| count.checked_mul(*size));
        if let (Some(needed), Ok(given)) = (count.and_then(|count| dtype.size_in_bytes(count)), u64::try_from(given_bytes))
            && needed != given
        {
            let message = format!("tensor '{name:.300}': {dtype} {shape:?} takes {needed} bytes, but the values given take {given}");
            return Err(Error::new(ErrorKind::InvalidArgument, message).into());
        }
        writer.with(|writer| writer.begin(&name, dtype, &shape))
    }

    fn beginFloats(env, writer: Handle<Slot>, request: JByteArray<'local>, value_count: jlong) -> () {
        let (name, dtype, shape) = described_tensor(Reader::of(env, request)?);
        writer.with(|writer| writer.begin_floats(&name, dtype, &shape, value_count as u64))
    }

    fn remainingFloats(_, writer: Handle<Slot>) -> jlong {
        writer.with(|writer| Ok(writer.remaining_floats() as jlong))
    }

    fn remainingBytes(_, writer: Handle<Slot>) -> jlong {
        writer.with(|writer| Ok(writer.remaining_bytes() as jlong))
    }

    fn appendBytes(_, writer: Handle<Slot>, bytes: Address<u8>, length: jint) -> () {
        // SAFETY: Kotlin has checked `length` against the buffer, and lends it to this call alone.
        let bytes = unsafe { bytes.slice(length) };
        writer.with(|writer| writer.append(bytes))
    }

    fn appendFloats(_, writer: Handle<Slot>, values: Address<f32>, count: jint) -> () {
        // SAFETY: Kotlin has checked `count` against the buffer, and lends it to this call alone.
        let values = unsafe { values.slice(count) };
        writer.with(|writer| writer.append_floats(values))
    }

    fn writeTensor(env, writer: Handle<Slot>, name: JByteArray<'local>, tensor: Handle<Tensor>) -> () {
        let name = wire::text(env, name)?;
        writer.with(|writer| bridge::watching(|| writer.write_tensor(&name, &tensor)))
    }

    fn commit(env, writer: Handle<Slot>) -> JByteArray<'local> {
        let writer = writer.0.lock().map_err(|_| ended())?.take().ok_or_else(ended)?;
        wire::Writer::default().path(&writer.commit()?).finish(env)
    }

    fn convert(
        env,
        source: Handle<Checkpoint>,
        request: JByteArray<'local>,
        callbacks: JObject<'local>,
    ) -> JByteArray<'local> {
        let (target, options) = target_and_options(env, request, &callbacks)?;
        // Without a listener, the reports still notice an interrupt.
        let callbacks = Callbacks::of(env, &callbacks)?;
        let options = options.progress(move |copied, total| callbacks.report(copied, total));
        wire::Writer::default().path(&tensormap::convert(&source, target, &options)?).finish(env)
    }

    fn resume(
        env,
        source: JByteArray<'local>,
        request: JByteArray<'local>,
        callbacks: JObject<'local>,
    ) -> JByteArray<'local> {
        let source = Reader::of(env, source)?.path();
        let (target, options) = target_and_options(env, request, &callbacks)?;
        let finished = bridge::resume_conversion(&source, false, &target, &options)?;
        wire::Writer::default().paths(finished.iter().map(|finished| &*finished.path)).finish(env)
    }
}

/// A `WriteCallbacks`, which holds the options that are functions.
struct Callbacks(Global<JObject<'static>>);

impl Callbacks {
    fn of(env: &mut Env<'_>, object: &JObject<'_>) -> Result<Arc<Self>> {
        Ok(Arc::new(Self(env.new_global_ref(object)?)))
    }

    /// `method` is one of the two that take a name.
    fn test(&self, method: &JNIStr, name: &str) -> tensormap::Result<bool> {
        meaning(upcall(ErrorKind::Io, "a tensor's name cannot be tested", |env| {
            let name = jvm::new_byte_array(env, name.as_bytes())?;
            Ok(env.call_method(&self.0, method, jni_sig!("([B)I"), &[(&name).into()])?.i()?)
        })?)
    }

    fn report(&self, copied_bytes: u64, total_bytes: u64) -> tensormap::Result<()> {
        let arguments = [copied_bytes, total_bytes].map(|bytes| (bytes as jlong).into());
        let answer = upcall(ErrorKind::Io, "the conversion's progress cannot be reported", |env| {
            Ok(env.call_method(&self.0, jni_str!("onProgress"), jni_sig!("(JJ)I"), &arguments)?.i()?)
        })?;
        meaning(answer).map(drop)
    }
}

/// Of what a method of `WriteCallbacks` returned.
fn meaning(answer: jint) -> tensormap::Result<bool> {
    match answer {
        0 => Ok(false),
        1 => Ok(true),
        _ => Err(Error::new(ErrorKind::Io, "the conversion was stopped")),
    }
}

fn described_tensor(mut request: Reader) -> (String, DType, Vec<u64>) {
    (request.text(), dtype_at(request.count()), request.list(|shape| shape.long() as u64))
}

fn dtype_at(position: usize) -> DType {
    DType::all().nth(position).expect("Kotlin has its positions from this table")
}

/// A path, the settings of Kotlin's `WriteOptions`, each a name and a number, then any prefix to drop, any recipe, and
/// its metadata. The settings that are functions lie in `callbacks`, a `WriteCallbacks`.
fn target_and_options(
    env: &mut Env<'_>,
    request: JByteArray<'_>,
    callbacks: &JObject<'_>,
) -> Result<(PathBuf, WriteOptions)> {
    let mut request = Reader::of(env, request)?;
    let target = request.path();
    let callbacks = Callbacks::of(env, callbacks)?;
    let mut options = WriteOptions::new();
    for (name, value) in request.list(|request| (request.text(), request.long() as u64)) {
        let callbacks = Arc::clone(&callbacks);
        options = match name.as_str() {
            "overwrite" => options.overwrite(value != 0),
            "shardSizeInBytes" => options.shard_size_in_bytes(value),
            "cast" => options.cast(dtype_at(value as usize)),
            "alignmentInBytes" => options.alignment_in_bytes(value),
            "compress" => options.compress(value != 0),
            "tensoProtocol" => options.tenso_protocol(value as u8),
            "dropMetadata" => options.drop_metadata(value != 0),
            "filter" => options.try_filter(move |name| callbacks.test(jni_str!("keeps"), name)),
            "keepDtype" => options.try_keep_dtype(move |name| callbacks.test(jni_str!("keepsDtype"), name)),
            "progress" => options.progress(move |copied, total| callbacks.report(copied, total)),
            _ => unreachable!("Kotlin sent the unknown option {name}"),
        };
    }
    let options = request.list(Reader::text).into_iter().fold(options, WriteOptions::drop_prefix);
    let options = request.list(Reader::text).into_iter().fold(options, WriteOptions::quantize);
    let pairs = request.list(pair).into_iter();
    Ok((target, pairs.fold(options, |options, (key, value)| options.metadata(key, value))))
}

fn pair(request: &mut Reader) -> (String, Value) {
    (request.text(), value(request))
}

/// What Kotlin's `MetadataEncoder` wrote, which bounds the nesting.
fn value(request: &mut Reader) -> Value {
    match request.count() as u8 {
        b'Z' => Value::Bool(request.long() != 0),
        b'J' => Value::Integer(i128::from(request.long()) << 64 | i128::from(request.long() as u64)),
        b'D' => Value::Float(f64::from_bits(request.long() as u64)),
        b'S' => Value::String(request.text()),
        b'B' => Value::Bytes(request.bytes().into()),
        b'[' => Value::Array(request.list(value).into()),
        b'{' => Value::Map(request.list(pair).into_iter().collect()),
        _ => Value::Null,
    }
}
