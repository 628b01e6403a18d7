//! The natives of Kotlin's `NativeCheckpoint`.

use std::collections::HashMap;
use std::path::Path;

use jni::objects::{JByteArray, JObject};
use tensormap::bridge::watching;
use tensormap::{Checkpoint, DType, OpenOptions, Precision, Tensor, TensorInfo, bridge};

use crate::handle::Handle;
use crate::jvm_buffer::JvmBuffer;
use crate::jvm_store::JvmStore;
use crate::metadata;
use crate::warm::TensorList;
use crate::wire::{self, Reader, Writer};

/// In the order of Kotlin's `Precision`.
const PRECISIONS: [Precision; 3] = [Precision::F32, Precision::Int16, Precision::Int8];

natives! {
    object NativeCheckpoint;

    fn dtypes(env) -> JByteArray<'local> {
        let mut writer = Writer::default();
        writer.count(DType::all().len());
        for dtype in DType::all() {
            writer.text(dtype.name()).long(dtype.block_elements()).long(dtype.block_bytes());
        }
        writer.finish(env)
    }

    fn findCached(env, request: JByteArray<'local>) -> JByteArray<'local> {
        let mut request = Reader::of(env, request)?;
        let model = request.text();
        let revision = request.list(Reader::text).pop();
        Writer::default().path(&tensormap::find_cached(&model, revision.as_deref())?).finish(env)
    }

    fn open(env, request: JByteArray<'local>) -> Handle<Checkpoint> {
        let mut request = Reader::of(env, request)?;
        let path = request.path();
        Ok(Handle::new(watching(|| Checkpoint::open_with(path, &options(&mut request)))?))
    }

    fn openInStore(env, calls: JObject<'local>, is_remote: bool, request: JByteArray<'local>) -> Handle<Checkpoint> {
        let mut request = Reader::of(env, request)?;
        let path = request.text();
        let store = JvmStore::new(env, calls, is_remote)?;
        Ok(Handle::new(bridge::open_provided(store, &path, &options(&mut request))?))
    }

    fn openBytes(env, bytes: JObject<'local>) -> Handle<Checkpoint> {
        let source = JvmBuffer::source(env, bytes)?;
        Ok(Handle::new(source.with_head_copied(|| bridge::checkpoint_in_memory("bytes", source.clone()))?))
    }

    fn ofTensors(env, names: JByteArray<'local>, tensors: Handle<TensorList>) -> Handle<Checkpoint> {
        let names = Reader::of(env, names)?.list(Reader::text);
        Ok(Handle::new(Checkpoint::of(names.into_iter().zip(tensors.take()))?))
    }

    fn with(env, checkpoint: Handle<Checkpoint>, names: JByteArray<'local>, tensors: Handle<TensorList>) -> Handle<Checkpoint> {
        let names = Reader::of(env, names)?.list(Reader::text);
        Ok(Handle::new(checkpoint.with(names.into_iter().zip(tensors.take()))?))
    }

    fn scope(env, checkpoint: Handle<Checkpoint>, prefix: JByteArray<'local>) -> Handle<Checkpoint> {
        Ok(Handle::new(checkpoint.scope(&wire::text(env, prefix)?)))
    }

    fn config(env, checkpoint: Handle<Checkpoint>) -> JByteArray<'local> {
        checkpoint.config()?.map_or(Ok(JByteArray::default()), |config| metadata::whole(config.clone()).finish(env))
    }

    fn dequantized(_, checkpoint: Handle<Checkpoint>) -> Handle<Checkpoint> {
        Ok(Handle::new(checkpoint.dequantized()?))
    }

    fn path(env, checkpoint: Handle<Checkpoint>) -> JByteArray<'local> {
        Writer::default().path(checkpoint.path()).finish(env)
    }

    fn format(env, checkpoint: Handle<Checkpoint>) -> JByteArray<'local> {
        Writer::default().text(checkpoint.format()?).finish(env)
    }

    fn shards(env, checkpoint: Handle<Checkpoint>, missing: bool) -> JByteArray<'local> {
        let shards = if missing { checkpoint.missing_shards() } else { checkpoint.shards() };
        Writer::default().paths(shards.into_iter()).finish(env)
    }

    fn metadata(env, checkpoint: Handle<Checkpoint>) -> JByteArray<'local> {
        metadata::outline(watching(|| checkpoint.metadata())?).finish(env)
    }

    fn longMetadataLists(_, checkpoint: Handle<Checkpoint>) -> Handle<tensormap::Metadata> {
        Ok(Handle::new(metadata::long_lists(checkpoint.metadata()?)))
    }

    fn tensors(env, checkpoint: Handle<Checkpoint>) -> JByteArray<'local> {
        let mut infos = watching(|| checkpoint.tensors())?;
        let mut is_ascii = true;
        let mut written = listing(infos.iter().inspect(|info| is_ascii &= info.name().is_ascii()));
        // The JVM compares UTF-16, in which characters beyond the BMP sort earlier than in UTF-8.
        if !is_ascii {
            infos.sort_by(|a, b| a.name().encode_utf16().cmp(b.name().encode_utf16()));
            written = listing(infos.iter());
        }
        written.finish(env)
    }

    fn tensorsInFileOrder(env, checkpoint: Handle<Checkpoint>, names: JByteArray<'local>) -> JByteArray<'local> {
        let infos = match names.is_null() {
            true => watching(|| checkpoint.tensors_in_file_order())?,
            false => checkpoint.named_in_file_order(Reader::of(env, names)?.list(Reader::text))?,
        };
        listing(infos.iter()).finish(env)
    }

    fn contains(env, checkpoint: Handle<Checkpoint>, name: JByteArray<'local>) -> bool {
        Ok(checkpoint.contains(&wire::text(env, name)?)?)
    }

    fn info(env, checkpoint: Handle<Checkpoint>, name: JByteArray<'local>) -> JByteArray<'local> {
        listing([checkpoint.info(&wire::text(env, name)?)?].iter()).finish(env)
    }

    fn tensor(env, checkpoint: Handle<Checkpoint>, name: JByteArray<'local>) -> Handle<Tensor> {
        Ok(Handle::new(checkpoint.tensor(&wire::text(env, name)?)?))
    }
}

natives! {
    object NativeCheckpoint to clean up;

    fn close(_, checkpoint: Handle<Checkpoint>) -> () {
        checkpoint.close();
        Ok(())
    }
}

/// The settings of Kotlin's `OpenOptions`, each a name and a word. Those that a system property can set go by its name.
pub(crate) fn options(request: &mut Reader) -> OpenOptions {
    let settings = request.list(|request| (request.text(), request.text()));
    settings.into_iter().fold(bridge::options_with_mapped_reads(), |options, (name, word)| {
        let number = || word.parse::<usize>().expect("Kotlin sends a number");
        match name.as_str() {
            "allowMissingShards" => options.allow_missing_shards(word == "true"),
            "verifyOnLoad" => options.verify_on_load(word == "true"),
            "threads" => options.threads(number()),
            "precision" => options.precision(PRECISIONS[number()]),
            _ => options.property(name, word),
        }
    })
}

/// No bytes if there is none.
fn quantization(info: &TensorInfo<'_>) -> Writer {
    let mut writer = Writer::default();
    if let Some(quantization) = info.quantization() {
        writer
            .text(quantization.scheme())
            .count(quantization.bits() as usize)
            .shape(quantization.block_shape());
        writer.count(quantization.parts().len());
        for (role, name) in quantization.parts() {
            writer.text(role).text(name);
        }
    }
    writer
}

/// Each tensor with the number of its shard and its quantisation, and then those shards.
fn listing<'a>(infos: impl ExactSizeIterator<Item = &'a TensorInfo<'a>>) -> Writer {
    const USUAL_TENSOR_BYTES: usize = 128;
    let mut writer = Writer::with_capacity(infos.len() * USUAL_TENSOR_BYTES);
    let mut shards = Vec::<&Path>::new();
    let mut numbers = HashMap::new();
    let mut latest = 0;
    writer.count(infos.len());
    for info in infos {
        // Each shard lends the same path every time, so its address identifies it.
        let shard = info.shard();
        if !shards.get(latest).is_some_and(|known| std::ptr::eq(*known, shard)) {
            latest = *numbers.entry(std::ptr::from_ref(shard)).or_insert_with(|| {
                shards.push(shard);
                shards.len() - 1
            });
        }
        writer.description(info.name(), info.dtype(), info.shape(), info.size_in_bytes()).count(latest);
        writer.nested(&quantization(info));
    }
    writer.paths(shards.into_iter());
    writer
}
