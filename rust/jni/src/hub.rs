//! The natives of Kotlin's `NativeHub`, which serve tensormap-hub.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use std::sync::Arc;

use jni::objects::{JByteArray, JObject};
use tensormap::bridge::Provider;
use tensormap::{Checkpoint, Error, ErrorKind, Metadata, bridge};

use crate::handle::Handle;
use crate::jvm_store::JvmStore;
use crate::wire::{self, Reader, Writer};
use crate::{checkpoint, metadata};

natives! {
    object NativeHub;

    fn settingPath(env, environment: JByteArray<'local>, is_token: bool) -> JByteArray<'local> {
        let variables = Reader::of(env, environment)?.list(|pair| (pair.text(), OsString::from(pair.text())));
        let variables = HashMap::<_, _>::from_iter(variables);
        let value_of = |name: &str| variables.get(name).cloned();
        let path = if is_token { bridge::token_file(&value_of) } else { bridge::cache_folder(&value_of) }?;
        Writer::default().path(&path).finish(env)
    }

    fn parseJson(env, json: JByteArray<'local>) -> JByteArray<'local> {
        let pairs: Metadata = bridge::parse_json("the answer", &env.convert_byte_array(json)?)?;
        metadata::whole(pairs).finish(env)
    }

    fn filesOf(env, calls: JObject<'local>, path: JByteArray<'local>) -> JByteArray<'local> {
        let store = JvmStore::new(env, calls, true)?;
        let files = bridge::provided_files(store, &wire::text(env, path)?)?;
        Writer::default().paths(files.iter().map(AsRef::as_ref)).finish(env)
    }

    // This is `flock`, or `LockFileEx`, as Python takes it. On Linux the JDK's own lock is another, which Python ignores.
    fn tryLock(env, path: JByteArray<'local>) -> Handle<File> {
        let path = Reader::of(env, path)?.path();
        let file = open_lock_file(&path);
        let file = file.map_err(|error| Error::new(ErrorKind::Io, format!("{}: {error}", path.display())))?;
        Ok(match file.try_lock() {
            Err(TryLockError::WouldBlock) => Handle::default(),
            // On a file system without locks, a download's digest still catches any harm.
            Ok(()) | Err(TryLockError::Error(_)) => Handle::new(file),
        })
    }

    fn companionFiles(env, request: JByteArray<'local>) -> JByteArray<'local> {
        let mut request = Reader::of(env, request)?;
        let listing = request.list(Reader::text);
        let weights = request.list(Reader::text);
        let is_whole_folder = request.count() != 0;
        let [listing, weights] = [&listing, &weights].map(|paths| Vec::from_iter(paths.iter().map(String::as_str)));
        texts(&bridge::companion_files(&listing, &weights, is_whole_folder)).finish(env)
    }

    fn settingsFiles(env) -> JByteArray<'local> {
        texts(Checkpoint::SETTINGS_FILES).finish(env)
    }

    fn openChosen(env, calls: JObject<'local>, request: JByteArray<'local>) -> Handle<Checkpoint> {
        let mut request = Reader::of(env, request)?;
        let origin = request.path();
        let files = request.list(Reader::path);
        let store: Option<Arc<dyn Provider>> = match calls.is_null() {
            true => None,
            false => Some(JvmStore::new(env, calls, true)?),
        };
        Ok(Handle::new(Checkpoint::open_chosen(store, origin, &files, &checkpoint::options(&mut request))?))
    }
}

fn texts(texts: &[&str]) -> Writer {
    let mut writer = Writer::default();
    writer.count(texts.len());
    for text in texts {
        writer.text(text);
    }
    writer
}

/// Other users of a shared cache must be able to lock it too, so it gets Python's mode whatever the umask is.
fn open_lock_file(path: &Path) -> io::Result<File> {
    let file = match File::options().write(true).create(true).truncate(false).open(path) {
        // It is another user's, and a lock needs no right to write.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied && path.exists() => {
            return File::open(path);
        }
        opened => opened?,
    };
    // Only its owner may change the mode.
    #[cfg(unix)]
    let _ = file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o664));
    Ok(file)
}
