//! Stops a write at each of its steps. What the folder holds before a step is what a kill there would leave.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::{fs, io};

use crate::sink::step_hook::HOOK;
use crate::{Checkpoint, CheckpointWriter, DType, ErrorKind, Result, WriteOptions};

const OLD: u8 = 10;
const NEW: u8 = 20;
const NEWER: u8 = 30;
const TENSOR_BYTES: usize = 36;

/// Six tensors, out of order, whose bytes tell their generation.
fn write(path: &Path, generation: u8, shards: u64) -> Result<PathBuf> {
    write_with(WriteOptions::new().overwrite(true), path, generation, shards)
}

fn write_with(options: WriteOptions, path: &Path, generation: u8, shards: u64) -> Result<PathBuf> {
    let options = options.shard_size_in_bytes(6 * TENSOR_BYTES as u64 / shards);
    let mut writer = CheckpointWriter::create(path, &options)?;
    for number in [1, 0, 2, 3, 4, 5] {
        writer.write_bytes(&format!("t{number}"), DType::I32, &[9], &[generation + number; TENSOR_BYTES])?;
    }
    writer.commit()
}

/// The one generation that `path` opens as.
fn generation(path: &Path) -> Result<u8> {
    let checkpoint = Checkpoint::open(path)?;
    let of = |number| {
        let mut bytes = [0; TENSOR_BYTES];
        checkpoint.tensor(&format!("t{number}")).unwrap().read_bytes(0, &mut bytes).unwrap();
        bytes.map(|byte| byte - number)
    };
    assert_eq!(checkpoint.tensors()?.len(), 6);
    let found: BTreeSet<_> = (0..6).flat_map(of).collect();
    assert_eq!(found.len(), 1, "{path:?} is a mixture");
    Ok(*found.first().unwrap())
}

fn names(folder: &Path) -> BTreeSet<String> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

/// The file's name, the old number of shards (0 for no checkpoint) and the new one.
fn replacements() -> impl Iterator<Item = (&'static str, u64, u64)> {
    let names = ["model.safetensors", "adapter_model.fp16.safetensors", "model.zt", "model.gguf"];
    let names = names.into_iter().filter(|name| cfg!(feature = "zt") || !name.ends_with(".zt"));
    names.flat_map(|name| {
        [(0, 1), (0, 3), (1, 1), (1, 3), (3, 3), (3, 2), (3, 1)].map(|(old, new)| (name, old, new))
    })
}

fn folder_with(name: &str, shards: u64) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    if shards > 0 {
        write(&folder.path().join(name), OLD, shards).unwrap();
    }
    folder
}

fn clean_names(name: &str, generation: u8, shards: u64) -> BTreeSet<String> {
    let folder = tempfile::tempdir().unwrap();
    write(&folder.path().join(name), generation, shards).unwrap();
    names(folder.path())
}

/// What a kill would leave of `folder` now. Hard links keep each file's time, and the lock is free as after a kill.
fn after_kill(folder: &Path) -> tempfile::TempDir {
    let copy = tempfile::tempdir().unwrap();
    for name in names(folder).iter().filter(|name| !name.ends_with("lock")) {
        fs::hard_link(folder.join(name), copy.path().join(name)).unwrap();
    }
    copy
}

/// Kills a write of `name` at each step that leaves other names behind, partial files aside.
fn kills(folder: &Path, name: &str, shards: u64) -> Vec<tempfile::TempDir> {
    let copies = Rc::new(RefCell::new(Vec::new()));
    let collected = Rc::clone(&copies);
    let watched = folder.to_owned();
    let mut seen = BTreeSet::new();
    HOOK.set(Some(Box::new(move || {
        let mut lasting = names(&watched);
        lasting.retain(|name| !name.ends_with(".partial"));
        if seen.insert(lasting) {
            collected.borrow_mut().push(after_kill(&watched));
        }
        Ok(())
    })));
    write(&folder.join(name), NEW, shards).unwrap();
    HOOK.set(None);
    copies.take()
}

#[test]
fn a_retry_starts_with_only_one_checkpoint_on_the_disk() {
    for (name, old, new) in replacements().filter(|(_, old, _)| *old > 0) {
        for killed in kills(folder_with(name, old).path(), name, new) {
            let before = generation(killed.path()).unwrap();
            drop(
                CheckpointWriter::create(killed.path().join(name), &WriteOptions::new().overwrite(true))
                    .unwrap(),
            );
            assert_eq!(generation(killed.path()).unwrap(), before);
            let other = if before == OLD { NEW } else { OLD };
            for left in names(killed.path()) {
                let bytes = fs::read(killed.path().join(&left)).unwrap();
                let is_others = |run: &[u8]| (other..other + 6).any(|byte| run == [byte; TENSOR_BYTES]);
                assert!(!bytes.chunk_by(u8::eq).any(is_others), "{name} {old} to {new} left {left}");
            }
        }
    }
}

#[test]
fn a_killed_first_write_can_be_retried_without_overwrite() {
    for (name, _, new) in replacements().filter(|(_, old, _)| *old == 0) {
        let expected = clean_names(name, NEW, new);
        for killed in kills(folder_with(name, 0).path(), name, new) {
            let was_published = names(killed.path()).is_superset(&expected);
            let outcome = write_with(WriteOptions::new(), &killed.path().join(name), NEW, new);
            if was_published {
                assert_eq!(outcome.unwrap_err().kind(), ErrorKind::AlreadyExists);
            } else {
                outcome.unwrap();
                assert_eq!(names(killed.path()), expected);
            }
            assert_eq!(generation(killed.path()).unwrap(), NEW);
        }
    }
}

#[test]
fn a_file_that_came_after_the_kill_is_not_taken_for_a_leftover() {
    let name = "model.safetensors";
    let first_shard = "model-00001-of-00003.safetensors";
    let copies = kills(folder_with(name, 0).path(), name, 3);
    let killed = copies.iter().find(|killed| killed.path().join(first_shard).exists()).unwrap();
    fs::remove_file(killed.path().join(first_shard)).unwrap();
    fs::write(killed.path().join(first_shard), "somebody else's").unwrap();
    let outcome = write_with(WriteOptions::new(), &killed.path().join(name), NEW, 3);
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::AlreadyExists);
    assert_eq!(fs::read(killed.path().join(first_shard)).unwrap(), b"somebody else's");
}

#[test]
fn old_shards_with_unusual_names_hide_no_checkpoint_and_a_retry_removes_them() {
    let name = "encoder.safetensors";
    let folder = folder_with(name, 2);
    let index = folder.path().join("encoder.safetensors.index.json");
    let mut text = fs::read_to_string(&index).unwrap();
    for number in 1..=2 {
        let usual = format!("encoder-0000{number}-of-00002.safetensors");
        let unusual = format!("weights.0{number}.safetensors");
        fs::rename(folder.path().join(&usual), folder.path().join(&unusual)).unwrap();
        text = text.replace(&usual, &unusual);
    }
    fs::write(index, text).unwrap();
    for killed in kills(folder.path(), name, 3) {
        assert!([OLD, NEW].contains(&generation(killed.path()).unwrap()));
        write(&killed.path().join(name), NEWER, 1).unwrap();
        assert_eq!(names(killed.path()), BTreeSet::from([name.to_owned()]));
    }
}

#[test]
fn a_kill_at_any_step_leaves_the_old_checkpoint_or_the_new_one() {
    for (name, old, new) in replacements() {
        let folder = folder_with(name, old);
        let expected = clean_names(name, NEWER, 2);
        let path = folder.path().to_owned();
        let mut latest = None;
        let mut seen = BTreeSet::new();
        HOOK.set(Some(Box::new(move || {
            let copy = after_kill(&path);
            let found = generation(copy.path());
            assert!(found.is_ok() || old == 0, "{name} {old} to {new}: {found:?}");
            let found = found.ok();
            assert!(found >= latest, "{name} {old} to {new} went back");
            latest = found;
            for entry in [name.to_owned(), format!("{name}.index.json")] {
                let entry = copy.path().join(entry);
                assert!(!entry.exists() || generation(&entry).is_ok());
            }
            if seen.insert(
                names(&path).into_iter().filter(|name| !name.ends_with(".partial")).collect::<Vec<_>>(),
            ) {
                write(&copy.path().join(name), NEWER, 2).unwrap();
                assert_eq!((generation(copy.path()).unwrap(), names(copy.path())), (NEWER, expected.clone()));
            }
            Ok(())
        })));
        write(&folder.path().join(name), NEW, new).unwrap();
        HOOK.set(None);
        assert_eq!(
            (generation(folder.path()).unwrap(), names(folder.path())),
            (NEW, clean_names(name, NEW, new))
        );
    }
}

#[cfg(feature = "zt")]
#[test]
fn without_overwrite_the_shards_of_a_root_that_was_moved_aside_are_kept() {
    let folder = folder_with("model.zt", 3);
    let root = folder.path().join("model.zt");
    let aside = folder.path().join("model.zt.bak");
    fs::rename(&root, &aside).unwrap();
    CheckpointWriter::create(&root, &WriteOptions::new()).unwrap().commit().unwrap();
    fs::rename(&aside, &root).unwrap();
    assert_eq!(generation(&root).unwrap(), OLD);
}

#[test]
fn a_full_disk_at_any_step_leaves_the_old_checkpoint_or_the_new_one() {
    for (name, old, new) in replacements() {
        let mut folder = folder_with(name, old);
        for failing in 0.. {
            let before = names(folder.path());
            let mut steps = 0..;
            HOOK.set(Some(Box::new(move || match steps.next() == Some(failing) {
                true => Err(io::ErrorKind::StorageFull.into()),
                false => Ok(()),
            })));
            let outcome = write(&folder.path().join(name), NEW, new);
            HOOK.set(None);
            let found = generation(folder.path()).ok();
            let Err(error) = outcome else {
                assert!(failing > 3 && found == Some(NEW));
                break;
            };
            assert!(error.kind() == ErrorKind::Io && error.file().is_some(), "{error}");
            if found == Some(NEW) {
                folder = folder_with(name, old);
            } else {
                assert_eq!(
                    (found, names(folder.path())),
                    ((old > 0).then_some(OLD), before),
                    "{name} {old} to {new}"
                );
            }
        }
    }
}

/// A model whose config and weights both record `generation`.
fn model(generation: u8, shards: u64) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    write(&folder.path().join("model.safetensors"), generation, shards).unwrap();
    fs::write(folder.path().join("config.json"), format!("{{\"generation\": {generation}}}")).unwrap();
    folder
}

fn copy_tree(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for name in names(from) {
        match from.join(&name).is_dir() {
            true => copy_tree(&from.join(&name), &to.join(&name)),
            false => drop(fs::copy(from.join(&name), to.join(&name)).unwrap()),
        }
    }
}

/// What a kill at each step of `conversion` would leave of `folder`.
fn killed_copies(folder: &Path, conversion: impl FnOnce() -> Result<PathBuf>) -> Vec<tempfile::TempDir> {
    let copies = Rc::new(RefCell::new(Vec::new()));
    let collected = Rc::clone(&copies);
    let watched = folder.to_owned();
    HOOK.set(Some(Box::new(move || {
        let copy = tempfile::tempdir().unwrap();
        copy_tree(&watched, copy.path());
        collected.borrow_mut().push(copy);
        Ok(())
    })));
    conversion().unwrap();
    HOOK.set(None);
    copies.take()
}

/// A model whose tensors' names start with `m.m.`, so that the prefix `m.` can be dropped twice.
fn model_with_repeated_prefix() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let mut writer =
        CheckpointWriter::create(folder.path().join("model.safetensors"), &WriteOptions::new()).unwrap();
    for name in ["m.m.a", "m.m.b", "m.m.dropped"] {
        writer.write_bytes(name, DType::U8, &[1], &[7]).unwrap();
    }
    writer.commit().unwrap();
    fs::write(folder.path().join("config.json"), "{}").unwrap();
    folder
}

fn dropping_the_prefix() -> WriteOptions {
    WriteOptions::new()
        .overwrite(true)
        .drop_prefix("m.")
        .filter(|name| name != "m.m.dropped")
        .shard_size_in_bytes(1)
}

fn tensor_names(path: &Path) -> Vec<String> {
    Checkpoint::open(path).unwrap().tensors().unwrap().iter().map(|info| info.name().to_owned()).collect()
}

#[test]
fn a_killed_conversion_in_place_is_applied_once_when_it_is_run_again() {
    for own in ["", "model.safetensors"] {
        let folder = model_with_repeated_prefix();
        let run =
            |folder: &Path| super::convert_path(folder.join(own), folder.join(own), &dropping_the_prefix());
        let mut copies = killed_copies(folder.path(), || run(folder.path()));
        // A run that was killed after its last change has finished, and the next one is a new conversion.
        copies.retain(|killed| !is_finished(killed.path()));
        assert!(copies.len() > 10);
        for killed in copies {
            run(killed.path()).unwrap();
            assert_eq!(tensor_names(killed.path()), ["m.a", "m.b"]);
            assert_eq!(names(killed.path()), names(folder.path()));
        }
    }
}

fn is_finished(folder: &Path) -> bool {
    // On Windows, the source is set aside for as long as it is open.
    let is_harmless = |name: &str| name.ends_with("lock") || name.starts_with(".tensormap-old-");
    let is_pending = |name: &String| name.starts_with('.') && !is_harmless(name);
    !names(folder).iter().any(is_pending) && tensor_names(folder) == ["m.a", "m.b"]
}

#[test]
fn another_conversion_after_a_killed_one_in_place_loses_nothing() {
    let folder = model_with_repeated_prefix();
    let other = model(NEW, 1);
    let copies =
        killed_copies(folder.path(), || super::convert_path(&folder, &folder, &dropping_the_prefix()));
    let unsettled: Vec<_> = copies.iter().filter(|killed| Checkpoint::open(killed).is_err()).collect();
    assert!(unsettled.len() > 3);
    for killed in unsettled {
        let again = tempfile::tempdir().unwrap();
        copy_tree(killed.path(), again.path());
        let as_file =
            super::convert_path(&other, killed.path().join("model.safetensors"), &WriteOptions::new());
        assert!(as_file.unwrap_err().to_string().contains("run it again"));
        let refusal = super::convert_path(&other, killed, &WriteOptions::new()).unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::AlreadyExists);
        let other_filter = dropping_the_prefix().filter(|name| name != "m.m.a");
        assert!(
            super::convert_path(&again, &again, &other_filter)
                .unwrap_err()
                .to_string()
                .contains("other options")
        );
        for finished in [killed, &again] {
            assert_eq!(tensor_names(finished.path()), ["m.a", "m.b"]);
        }
    }
}

#[test]
fn a_killed_conversion_to_a_new_folder_is_run_again_without_overwrite() {
    let source = model(NEW, 1);
    fs::create_dir(source.path().join("1_Pooling")).unwrap();
    fs::write(source.path().join("1_Pooling/config.json"), "{}").unwrap();
    let target = tempfile::tempdir().unwrap();
    let run = |target: &Path| super::convert_path(&source, target, &WriteOptions::new());
    for killed in killed_copies(target.path(), || run(target.path())) {
        if generation(killed.path()).is_err() {
            run(killed.path()).unwrap();
        }
        assert_eq!(generation(killed.path()).unwrap(), NEW);
        assert!(killed.path().join("1_Pooling/config.json").exists());
    }
}

#[test]
fn a_killed_conversion_to_a_folder_never_pairs_one_models_config_with_the_others_weights() {
    let target = model(OLD, 3);
    let source_folder = model(NEW, 1);
    let source = Checkpoint::open(source_folder.path()).unwrap();
    let options = WriteOptions::new().overwrite(true).shard_size_in_bytes(3 * TENSOR_BYTES as u64);
    let copies = killed_copies(target.path(), || crate::convert(&source, target.path(), &options));

    let mut outcomes = BTreeSet::new();
    for killed in copies {
        // Other libraries go by the files alone.
        let config = fs::read_to_string(killed.path().join("config.json")).ok();
        let unmarked = after_kill_without_subfolders(killed.path());
        assert!(
            config.is_none_or(|config| config.contains(&generation(unmarked.path()).unwrap().to_string()))
        );

        let outcome = generation(killed.path());
        assert!(outcome.as_ref().err().is_none_or(|error| error.to_string().contains("run it again")));
        outcomes.insert(outcome.ok());
        crate::convert(&source, killed.path(), &options).unwrap();
        assert_eq!((generation(killed.path()).unwrap(), names(killed.path())), (NEW, names(target.path())));
    }
    assert_eq!(outcomes, BTreeSet::from([None, Some(OLD), Some(NEW)]));
}

fn after_kill_without_subfolders(folder: &Path) -> tempfile::TempDir {
    let copy = tempfile::tempdir().unwrap();
    for name in names(folder).iter().filter(|name| !name.starts_with('.')) {
        fs::copy(folder.join(name), copy.path().join(name)).unwrap();
    }
    copy
}
