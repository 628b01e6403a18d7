//! A Kotlin `Store` as a [`Provider`]. `StoreCalls.kt` is the other end.

use std::ops::Range;
use std::sync::Arc;

use jni::Env;
use jni::objects::{JByteArray, JObject};
use jni::refs::Global;
use jni::sys::jlong;
use jni::{jni_sig, jni_str};
use tensormap::ErrorKind;
use tensormap::bridge::{Kind, Place, Provider, ZipMember};

use crate::entry::Result;
use crate::jvm::{self, upcall};
use crate::wire::{Reader, Writer};

const FAILED: &str = "its store failed";

// The questions that `StoreCalls.ask` takes.
const KIND: u8 = 0;
const LIST: u8 = 1;
const LOCATE: u8 = 2;
const EXPECT: u8 = 3;

pub(crate) struct JvmStore {
    /// A `StoreCalls`.
    calls: Global<JObject<'static>>,
    is_remote: bool,
}

impl JvmStore {
    pub(crate) fn new(env: &mut Env<'_>, calls: JObject<'_>, is_remote: bool) -> Result<Arc<Self>> {
        Ok(Arc::new(Self { calls: env.new_global_ref(calls)?, is_remote }))
    }

    fn ask(&self, question: u8, path: &str, ranges: &[Range<u64>]) -> tensormap::Result<Reader> {
        let mut request = Writer::default();
        request.byte(question).text(path).count(ranges.len());
        for range in ranges {
            request.long(range.start).long(range.end);
        }
        upcall(ErrorKind::Io, FAILED, |env| {
            let request = request.finish(env)?;
            let answer = env
                .call_method(&self.calls, jni_str!("ask"), jni_sig!("([B)[B"), &[(&request).into()])?
                .l()?;
            // SAFETY: the signature says that it is an array of bytes.
            let answer = unsafe { JByteArray::from_raw(env, answer.into_raw()) };
            Reader::of(env, answer)
        })
    }
}

fn kind(answer: &mut Reader) -> Kind {
    if answer.count() == 0 { Kind::File } else { Kind::Folder }
}

fn place(answer: &mut Reader) -> Place {
    if let Some(file) = answer.list(Reader::path).pop() {
        return Place::Local(file);
    }
    let member = |answer: &mut Reader| ZipMember {
        archive: answer.path(),
        name: answer.text(),
        crc32: answer.long() as u32,
    };
    Place::Provided {
        size: answer.long() as u64,
        is_sequential: answer.count() != 0,
        copy: answer.list(member).pop(),
    }
}

impl Provider for JvmStore {
    fn is_remote(&self) -> bool {
        self.is_remote
    }

    fn kind(&self, path: &str) -> tensormap::Result<Option<Kind>> {
        Ok(self.ask(KIND, path, &[])?.list(kind).pop())
    }

    fn list(&self, folder: &str) -> tensormap::Result<Vec<(String, Kind)>> {
        Ok(self.ask(LIST, folder, &[])?.list(|answer| (answer.text(), kind(answer))))
    }

    fn locate(&self, path: &str) -> tensormap::Result<Option<Place>> {
        Ok(self.ask(LOCATE, path, &[])?.list(place).pop())
    }

    fn read(&self, path: &str, offset: u64, dst: &mut [u8]) -> tensormap::Result<()> {
        upcall(ErrorKind::Io, FAILED, |env| {
            let path = jvm::new_byte_array(env, path.as_bytes())?;
            // SAFETY: the library's own stores fill this buffer before they return, and show it to no other code.
            let buffer = unsafe { jvm::new_direct_buffer(env, dst.as_mut_ptr(), dst.len()) }?;
            let arguments = [(&path).into(), (offset as jlong).into(), (&buffer).into()];
            env.call_method(
                &self.calls,
                jni_str!("read"),
                jni_sig!("([BJLjava/nio/ByteBuffer;)I"),
                &arguments,
            )?;
            Ok(())
        })
    }

    fn expect(&self, path: &str, ranges: &[Range<u64>]) -> tensormap::Result<()> {
        self.ask(EXPECT, path, ranges).map(drop)
    }
}
