//! Checks files of the Hugging Face cache against the hashes that name them.
//!
//! A snapshot's file is a link to `<repository>/blobs/<hash>`. The hash of a large file is the SHA-256 of its bytes. That of
//! another is Git's: of `blob <size>`, a zero byte and the bytes, by SHA-1, or by SHA-256 in a repository that uses it.

use std::path::{Path, PathBuf};
use std::{fs, iter};

use hashbrown::HashSet;
use sha1::Sha1;
use sha2::{Digest, Sha256};

use super::{Checkpoint, SETTINGS_FILES};
use crate::catalog::Entry;
use crate::error::{Error, ErrorKind, Result};
use crate::shard::{Origin, Shard};
use crate::store::ReadAt;
use crate::support::parallel;
use crate::support::scratch::with_scratch;

const SHA_1_DIGITS: usize = 40;
const SHA_256_DIGITS: usize = 64;

/// More links than this in a row are a loop.
const MOST_LINKS: usize = 40;

/// The files that were found to match their names.
pub(super) struct SoundBlobs(HashSet<PathBuf>);

impl SoundBlobs {
    /// Whether all of the entry's bytes lie in them.
    pub(super) fn hold(&self, shard: &Shard, entry: &Entry) -> bool {
        let is_sound = |file: u32| self.0.contains(&shard.origins[file as usize].path);
        let mut holds_all = is_sound(0);
        entry.for_each_blob(&mut |blob| holds_all &= is_sound(blob.file));
        holds_all
    }
}

impl Checkpoint {
    /// Checks those of its files that are blobs: the shards of `entries`, the index, and the settings that decode them.
    pub(super) fn verify_hub_blobs(&self, entries: &[(&Shard, &Entry)]) -> Result<SoundBlobs> {
        let mut shards: Vec<_> = entries.iter().map(|(shard, _)| *shard).collect();
        shards.dedup_by(|a, b| std::ptr::eq(*a, *b));
        let origins = shards.iter().flat_map(|shard| &shard.origins).cloned();
        let mut blobs: Vec<_> = origins.filter_map(with_hash).collect();
        if !blobs.is_empty() {
            let settings = SETTINGS_FILES.iter().map(|name| self.path().with_file_name(name));
            for path in settings.chain([self.path().to_owned()]) {
                blobs.extend(with_hash(Origin::open(path, &*self.files.shards.shared.store)?));
            }
        }
        let mut paths = HashSet::new();
        blobs.retain(|(origin, _)| paths.insert(origin.path.clone()));
        parallel::for_each(self.thread_count(), blobs.iter(), |(origin, hash)| {
            check(&**origin.source()?, hash).map_err(|error| error.in_file(&origin.path))
        })?;
        Ok(SoundBlobs(paths))
    }
}

/// `None` unless the file is a blob, or a link that leads through one.
fn with_hash(origin: Origin) -> Option<(Origin, String)> {
    let on_disk = origin.on_disk().filter(|bytes| bytes.range == (0..bytes.file.size()))?;
    let follow = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    let chain = iter::successors(Some(on_disk.file.path().to_owned()), follow);
    let hash = chain.take(MOST_LINKS).find_map(|path| hash_of_blob(&path))?;
    Some((origin, hash))
}

fn hash_of_blob(path: &Path) -> Option<String> {
    let name = path.file_name()?.to_str()?;
    let is_hash = [SHA_1_DIGITS, SHA_256_DIGITS].contains(&name.len())
        && name.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'));
    let blobs = path.parent()?;
    // The `blobs` at the top of the cache, which repositories share, are named by another hash.
    (is_hash && blobs.ends_with("blobs") && blobs.with_file_name("snapshots").is_dir())
        .then(|| name.to_owned())
}

fn check(source: &dyn ReadAt, hash: &str) -> Result<()> {
    let git_header = format!("blob {}\0", source.size());
    let found = match hash.len() {
        SHA_1_DIGITS => digest::<Sha1>(&git_header, source)?,
        _ => digest::<Sha256>("", source)?,
    };
    if found == hash || hash.len() == SHA_256_DIGITS && digest::<Sha256>(&git_header, source)? == hash {
        return Ok(());
    }
    let message = format!(
        "digest mismatch: the bytes give {found}, but the Hub's cache has them as the blob {hash}; delete that blob, \
         and download the file again"
    );
    Err(Error::new(ErrorKind::DigestMismatch, message))
}

/// In hexadecimal.
fn digest<H: Digest>(prefix: &str, source: &dyn ReadAt) -> Result<String> {
    let mut hasher = H::new_with_prefix(prefix);
    with_scratch(|buffer: &mut [u8]| {
        let step = buffer.len();
        (0..source.size()).step_by(step).try_for_each(|offset| {
            let piece = &mut buffer[..(source.size() - offset).min(step as u64) as usize];
            source.read_at(offset, piece).map(|()| hasher.update(piece))
        })
    })?;
    Ok(hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect())
}
