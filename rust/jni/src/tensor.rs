//! The natives of Kotlin's `NativeTensor`.

use jni::objects::{JByteArray, JByteBuffer};
use jni::sys::{jboolean, jint, jlong};
use tensormap::{MappedBytes, Tensor};

use crate::entry::unsigned;
use crate::handle::Handle;
use crate::jvm_buffer::JvmBuffer;
use crate::memory::Address;
use crate::metadata;
use crate::wire::{self, Reader, Writer};

natives! {
    object NativeTensor;

    fn overBuffer(env, request: JByteArray<'local>, bytes: JByteBuffer<'local>) -> Handle<Tensor> {
        let mut request = Reader::of(env, &request)?;
        let (name, (dtype, shape)) = (request.text(), request.dtype_and_shape());
        Ok(Handle::new(Tensor::from_source(&name, dtype, &shape, JvmBuffer::source(env, &bytes)?)?))
    }

    fn describe(env, tensor: Handle<Tensor>) -> JByteArray<'local> {
        let mut writer = Writer::default();
        writer.description(tensor.name(), tensor.dtype(), tensor.shape(), tensor.size_in_bytes());
        writer.count(tensor.read_threads().min(jint::MAX as usize));
        match (tensor.file_range(), tensor.source_range()) {
            (Ok(range), _) => writer.byte(1).path(range.path()).long(range.file_offset()),
            (_, Some(range)) => writer.byte(2).long(range.start),
            _ => writer.byte(0),
        };
        writer.finish(env)
    }

    fn attributes(env, tensor: Handle<Tensor>) -> JByteArray<'local> {
        metadata::outline(tensor.attributes()).finish(env)
    }

    fn attributeValue(env, tensor: Handle<Tensor>, key: JByteArray<'local>) -> JByteArray<'local> {
        metadata::value_of(tensor.attributes(), &wire::text(env, &key)?).finish(env)
    }

    fn parts(_, tensor: Handle<Tensor>) -> Handle<Vec<Tensor>> {
        Ok(Handle::new(tensor.parts()?))
    }

    fn count(_, tensors: Handle<Vec<Tensor>>) -> jint {
        Ok(tensors.len() as jint)
    }

    fn item(_, tensors: Handle<Vec<Tensor>>, position: jint) -> Handle<Tensor> {
        Ok(Handle::new(tensors[position as usize].clone()))
    }

    fn narrow(_, tensor: Handle<Tensor>, axis: jint, start: jlong, length: jlong) -> Handle<Tensor> {
        Ok(Handle::new(tensor.narrow(unsigned(axis)?, unsigned(start)?, unsigned(length)?)?))
    }

    fn select(_, tensor: Handle<Tensor>, axis: jint, index: jlong) -> Handle<Tensor> {
        Ok(Handle::new(tensor.select(unsigned(axis)?, unsigned(index)?)?))
    }

    fn split(env, tensor: Handle<Tensor>, axis: jint, sizes: JByteArray<'local>) -> Handle<Vec<Tensor>> {
        let sizes = Reader::of(env, &sizes)?.list(|sizes| sizes.long() as u64);
        Ok(Handle::new(tensor.split(unsigned(axis)?, &sizes)?))
    }

    fn partition(_, tensor: Handle<Tensor>, axis: jint, rank: jint, world_size: jint) -> Handle<Tensor> {
        Ok(Handle::new(tensor.partition(unsigned(axis)?, unsigned(rank)?, unsigned(world_size)?)?))
    }

    fn map(_, tensor: Handle<Tensor>) -> Handle<MappedBytes> {
        Ok(Handle::new(tensor.map()?))
    }

    fn mapCopyOnWrite(_, tensor: Handle<Tensor>, byte_offset: jlong, length: jint) -> Handle<MappedBytes> {
        Ok(Handle::new(tensor.map_copy_on_write(unsigned(byte_offset)?, unsigned(length)?)?))
    }

    fn readBytes(_, tensor: Handle<Tensor>, byte_offset: jlong, dst: Address<u8>, length: jint) -> () {
        Ok(tensor.read_bytes(unsigned(byte_offset)?, dst.slice(length))?)
    }

    fn readFloats(_, tensor: Handle<Tensor>, element_offset: jlong, dst: Address<f32>, count: jint) -> () {
        Ok(tensor.read_floats(unsigned(element_offset)?, dst.slice(count))?)
    }

    fn decodeFloats(_, tensor: Handle<Tensor>, blocks: Address<u8>, length: jint, dst: Address<f32>, count: jint) -> () {
        Ok(tensor.decode_floats(blocks.slice(length), dst.slice(count))?)
    }

    fn readLongs(_, tensor: Handle<Tensor>, element_offset: jlong, dst: Address<i64>, count: jint) -> () {
        Ok(tensor.read_integers(unsigned(element_offset)?, dst.slice(count))?)
    }

    fn gatherRows(_, tensor: Handle<Tensor>, rows: Address<u64>, count: jint, dst: Address<f32>, floats: jint) -> () {
        Ok(tensor.gather_rows(rows.slice(count), dst.slice(floats))?)
    }

    fn gatherCachedRows(_, tensor: Handle<Tensor>, rows: Address<u64>, count: jint, dst: Address<f32>, floats: jint) -> jboolean {
        Ok(tensor.gather_cached_rows(rows.slice(count), dst.slice(floats))?)
    }

    fn prefetchRows(_, tensor: Handle<Tensor>, rows: Address<u64>, count: jint) -> () {
        Ok(tensor.prefetch_rows(rows.slice(count))?)
    }
}
