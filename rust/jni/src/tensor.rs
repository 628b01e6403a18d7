//! The natives of Kotlin's `NativeTensor`.

use std::ops::Range;

use jni::objects::{JByteArray, JObject};
use jni::sys::{jint, jlong};
use tensormap::{MappedBytes, Tensor};

use crate::entry::{Result, unsigned};
use crate::handle::Handle;
use crate::jvm_buffer::JvmBuffer;
use crate::metadata;
use crate::warm::TensorList;
use crate::wire::{Reader, Writer};

natives! {
    object NativeTensor;

    fn overBuffer(env, request: JByteArray<'local>, bytes: JObject<'local>) -> Handle<Tensor> {
        let mut request = Reader::of(env, request)?;
        let name = request.text();
        let (dtype, shape) = request.dtype_and_shape();
        let source = JvmBuffer::source(env, bytes)?;
        Ok(Handle::new(Tensor::from_source(&name, dtype, &shape, source)?))
    }

    fn describe(env, tensor: Handle<Tensor>) -> JByteArray<'local> {
        let mut writer = Writer::default();
        writer.description(tensor.name(), tensor.dtype(), tensor.shape(), tensor.size_in_bytes());
        writer.byte(tensor.is_codes().into());
        match (tensor.file_range(), tensor.place_in_memory()) {
            (Ok(range), _) => writer.byte(1).path(range.path()).long(range.file_offset()),
            (_, Some((source, start))) => writer.byte(2).count(source).long(start).byte(tensor.is_checked().into()),
            _ => writer.byte(0),
        };
        writer.finish(env)
    }

    fn attributes(env, tensor: Handle<Tensor>) -> JByteArray<'local> {
        metadata::outline(tensor.attributes()).finish(env)
    }

    fn longAttributeLists(_, tensor: Handle<Tensor>) -> Handle<tensormap::Metadata> {
        Ok(Handle::new(metadata::long_lists(tensor.attributes())))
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
        let sizes = Reader::of(env, sizes)?.list(|sizes| sizes.long() as u64);
        Ok(Handle::new(tensor.split(unsigned(axis)?, &sizes)?))
    }

    fn partition(_, tensor: Handle<Tensor>, axis: jint, rank: jint, world_size: jint) -> Handle<Tensor> {
        Ok(Handle::new(tensor.partition(unsigned(axis)?, unsigned(rank)?, unsigned(world_size)?)?))
    }

    fn transpose(_, tensor: Handle<Tensor>, axis_a: jint, axis_b: jint) -> Handle<Tensor> {
        Ok(Handle::new(tensor.transpose(unsigned(axis_a)?, unsigned(axis_b)?)?))
    }

    fn reshape(env, tensor: Handle<Tensor>, shape: JByteArray<'local>) -> Handle<Tensor> {
        let shape = Reader::of(env, shape)?.list(|shape| shape.long() as u64);
        Ok(Handle::new(tensor.reshape(&shape)?))
    }

    fn concat(_, parts: Handle<TensorList>, axis: jint) -> Handle<Tensor> {
        Ok(Handle::new(Tensor::concat(&parts.take(), unsigned(axis)?)?))
    }

    fn prepareWholeRead(_, tensor: Handle<Tensor>) -> () {
        Ok(tensor.prepare_whole_read()?)
    }

    fn prepareCopy(_, tensor: Handle<Tensor>) -> () {
        Ok(tensor.prepare_copy()?)
    }

    fn prepareDirectUse(_, tensor: Handle<Tensor>, byte_offset: jlong, length: jint, is_mapping: bool) -> bool {
        tensor.prepare_direct_use(byte_range(byte_offset, length)?, is_mapping)?;
        Ok(tensor.is_checked())
    }

    fn unscaled(_, tensor: Handle<Tensor>) -> Handle<Tensor> {
        Ok(Handle::new(tensor.unscaled()))
    }

    fn map(_, tensor: Handle<Tensor>) -> Handle<MappedBytes> {
        Ok(Handle::new(tensor.map()?))
    }

    fn mapToUse(_, tensor: Handle<Tensor>, byte_offset: jlong, length: jint) -> Handle<MappedBytes> {
        Ok(Handle::new(tensor.map_to_use(byte_range(byte_offset, length)?)?))
    }

    fn mapCopyOnWrite(_, tensor: Handle<Tensor>, byte_offset: jlong, length: jint) -> Handle<MappedBytes> {
        Ok(Handle::new(tensor.map_copy_on_write(unsigned(byte_offset)?, unsigned(length)?)?))
    }
}

fn byte_range(byte_offset: jlong, length: jint) -> Result<Range<u64>> {
    let start: u64 = unsigned(byte_offset)?;
    Ok(start..start + unsigned::<u64>(length)?)
}
