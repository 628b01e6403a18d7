//! The natives of Kotlin's `NativeWarm`.

use std::sync::Mutex;
use std::time::Duration;

use jni::objects::JByteArray;
use jni::sys::{jint, jlong};
use tensormap::{Access, Checkpoint, Selection, Tensor, Warming};

use crate::entry::unsigned;
use crate::handle::Handle;
use crate::wire::{Reader, Writer};

/// In the order of Kotlin's `Access`.
const ACCESSES: [Access; 3] = [Access::Normal, Access::Random, Access::Sequential];

/// Tensors that Kotlin hands over one at a time, since each is lent only for a call.
#[derive(Default)]
pub(crate) struct TensorList(Mutex<Vec<Tensor>>);

impl TensorList {
    pub(crate) fn take(&self) -> Vec<Tensor> {
        std::mem::take(&mut self.0.lock().expect("one thread has the list"))
    }
}

natives! {
    object NativeWarm;

    fn selectAll(_, checkpoint: Handle<Checkpoint>) -> Handle<Selection> {
        Ok(Handle::new(Selection::whole(&checkpoint)?))
    }

    fn selectNamed(env, checkpoint: Handle<Checkpoint>, names: JByteArray<'local>) -> Handle<Selection> {
        Ok(Handle::new(Selection::named(&checkpoint, Reader::of(env, names)?.list(Reader::text))?))
    }

    fn newList(_) -> Handle<TensorList> {
        Ok(Handle::new(TensorList::default()))
    }

    fn addTo(_, list: Handle<TensorList>, tensor: Handle<Tensor>) -> () {
        list.0.lock().expect("one thread has the list").push(tensor.clone());
        Ok(())
    }

    fn selectList(_, list: Handle<TensorList>) -> Handle<Selection> {
        Ok(Handle::new(Selection::of(list.take())))
    }

    fn warm(_, selection: Handle<Selection>) -> Handle<Warming> {
        Ok(Handle::new(selection.warm()?))
    }

    fn evict(_, selection: Handle<Selection>) -> () {
        Ok(selection.evict()?)
    }

    fn residentBytes(_, selection: Handle<Selection>) -> jlong {
        Ok(selection.resident_bytes()? as jlong)
    }

    fn advise(_, selection: Handle<Selection>, access: jint) -> () {
        Ok(selection.advise(ACCESSES[access as usize])?)
    }

    fn waitFor(_, warming: Handle<Warming>, nanoseconds: jlong) -> bool {
        Ok(warming.wait_timeout(Duration::from_nanos(unsigned(nanoseconds)?))?.is_done())
    }

    fn cancel(_, warming: Handle<Warming>) -> () {
        warming.cancel();
        Ok(())
    }

    fn progress(env, warming: Handle<Warming>) -> JByteArray<'local> {
        let progress = warming.progress();
        let mut writer = Writer::default();
        writer.long(progress.total_bytes()).long(progress.bytes_read()).long(progress.bytes_already_resident());
        writer.byte(progress.is_done().into()).byte(progress.is_cancelled().into());
        writer.byte(progress.is_limited_by_memory().into()).finish(env)
    }
}
