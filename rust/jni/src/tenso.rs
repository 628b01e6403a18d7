//! The natives of Kotlin's `NativeTenso`.

use std::collections::VecDeque;
use std::io::{Read, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

use jni::objects::{JByteArray, JObject};
use jni::sys::{jint, jlong};
use tensormap::tenso::{self, Encoder, Framer, Member, Options, PacketInfo};
use tensormap::{DType, Error, Tensor};

use crate::entry::Result;
use crate::handle::Handle;
use crate::jvm_buffer::JvmBuffer;
use crate::memory::Address;
use crate::wire::{self, Reader, Writer};

/// Holds what it has encoded until Kotlin drains it.
type Encoding = Encoder<VecDeque<u8>>;

// What `locate` returns in place of a rank, as in `NativeTenso`.
const NOT_PLAIN: jint = -1;
const NEEDS_ALL: jint = -2;

natives! {
    object NativeTenso;

    fn info(env, head: Address<u8>, length: jint) -> JByteArray<'local> {
        // SAFETY: Kotlin has checked `length` against the buffer, and lends it to this call alone.
        let head = unsafe { head.slice(length) };
        let info = PacketInfo::parse(head)?;
        let dtype = info.dtype().unwrap_or(DType::UNKNOWN);
        let size = info.dtype().and_then(|dtype| dtype.size_in_bytes(info.element_count()));
        let mut writer = Writer::default();
        writer.description("", dtype, info.shape(), size.unwrap_or(0)).long(info.element_count());
        writer.byte(info.protocol()).text(info.layout()).byte(info.has_checksum().into()).byte(info.is_compressed().into());
        writer.finish(env)
    }

    fn decode(env, packet: JObject<'local>) -> Handle<Vec<Tensor>> {
        let source = JvmBuffer::source(env, packet)?;
        let checkpoint = source.with_head_copied(|| tenso::decode(source.clone()))?;
        let infos = checkpoint.tensors_in_file_order()?;
        Ok(Handle::new(infos.iter().map(|info| checkpoint.tensor(info.name())).collect::<tensormap::Result<_>>()?))
    }

    fn framer(_) -> Handle<Mutex<Framer>> {
        Ok(Handle::new(Mutex::default()))
    }

    fn preambles(env, request: JByteArray<'local>) -> JByteArray<'local> {
        let (mut encoder, has_body) = start(Reader::of(env, request)?)?;
        let mut writer = Writer::default();
        for has_body in has_body.into_iter().chain([false]) {
            writer.bytes(encoder.get_mut().make_contiguous());
            encoder.get_mut().clear();
            if has_body {
                encoder.skip_body()?;
            }
        }
        writer.finish(env)
    }

    fn encoder(env, request: JByteArray<'local>) -> Handle<Mutex<Encoding>> {
        Ok(Handle::new(Mutex::new(start(Reader::of(env, request)?)?.0)))
    }

    fn locate(_, head: Address<u8>, length: jint, packet_bytes: jint, answer: Address<u64>) -> jint {
        // SAFETY: Kotlin has checked `length` against the buffer, and lends it to this call alone.
        let head = unsafe { head.slice(length) };
        let info = PacketInfo::parse(head)?;
        let rank = info.shape().len();
        // SAFETY: Kotlin has room for the longest answer, apart from the head.
        let (fields, shape) = unsafe { answer.slice(4 + rank as jint) }.split_at_mut(4);
        fields[0] = info.protocol().into();
        let Some((body, dtype)) = info.plain_body().zip(info.dtype()) else { return Ok(NOT_PLAIN) };
        let is_usable = match info.has_checksum() {
            true if length < packet_bytes => return Ok(NEEDS_ALL),
            true => info.has_sound_checksum(head),
            false => body.end == packet_bytes as u64,
        };
        if !is_usable {
            return Ok(NOT_PLAIN);
        }
        fields[1..].copy_from_slice(&[wire::dtype_position(dtype).into(), body.start, body.end]);
        shape.copy_from_slice(info.shape());
        Ok(rank as jint)
    }

    fn needed(_, framer: Handle<Mutex<Framer>>, received: Address<u8>, length: jint) -> jlong {
        // SAFETY: Kotlin has checked `length` against the buffer, and lends it to this call alone.
        let received = unsafe { received.slice(length) };
        Ok(lock(&framer).needed(received)?.try_into().unwrap_or(jlong::MAX))
    }

    fn push(_, encoder: Handle<Mutex<Encoding>>, bytes: Address<u8>, length: jint) -> () {
        // SAFETY: Kotlin has checked `length` against the buffer, and lends it to this call alone.
        let bytes = unsafe { bytes.slice(length) };
        Ok(lock(&encoder).write_all(bytes).map_err(Error::from)?)
    }

    fn drain(_, encoder: Handle<Mutex<Encoding>>, dst: Address<u8>, room: jint) -> jint {
        // SAFETY: Kotlin has checked `room` against the buffer, and lends it to this call alone.
        let dst = unsafe { dst.slice(room) };
        Ok(lock(&encoder).get_mut().read(dst).map_err(Error::from)? as jint)
    }
}

/// An encoder for the options and tensors that Kotlin describes, and for each tensor whether it has any bytes.
fn start(mut request: Reader) -> Result<(Encoding, Vec<bool>)> {
    let options = Options::new().protocol(request.count() as u8);
    let options = options.checksum(request.count() != 0).compress(request.count() != 0);
    let names = (request.count() != 0).then(|| request.list(Reader::text));
    let tensors = request.list(Reader::dtype_and_shape);
    let encoder = match names {
        None => options.dense(tensors[0].0, &tensors[0].1, VecDeque::new())?,
        Some(names) => {
            let members =
                names.iter().zip(&tensors).map(|(name, (dtype, shape))| (&name[..], *dtype, &shape[..]));
            options.bundle(&members.collect::<Vec<Member>>(), VecDeque::new())?
        }
    };
    Ok((encoder, tensors.iter().map(|(_, shape)| !shape.contains(&0)).collect()))
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
