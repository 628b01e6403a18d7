//! The natives of Kotlin's `NativeVerify`.

use jni::objects::JByteArray;
use tensormap::bridge::watching;
use tensormap::{Checkpoint, Tensor, Verification};

use crate::handle::Handle;
use crate::wire::Writer;

natives! {
    object NativeVerify;

    fn checkpoint(env, checkpoint: Handle<Checkpoint>) -> JByteArray<'local> {
        outcome(&watching(|| checkpoint.verify())?).finish(env)
    }

    fn tensor(env, tensor: Handle<Tensor>) -> JByteArray<'local> {
        outcome(&tensor.verify()?).finish(env)
    }

    fn contentDigest(env, checkpoint: Handle<Checkpoint>) -> JByteArray<'local> {
        Writer::default().text(&watching(|| checkpoint.content_digest())?).finish(env)
    }
}

fn outcome(found: &Verification) -> Writer {
    let mut writer = Writer::default();
    writer.count(found.verified_count()).count(found.unverified_count()).text(&found.to_string());
    writer
}
