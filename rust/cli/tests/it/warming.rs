//! `warm` and `evict`, and with them what takes several processes, another user or a FUSE mount.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use serde_json::Value;
use tempfile::TempDir;
use tensormap::{Checkpoint, ErrorKind, Selection};

use crate::mount::{Mount, signal};
use crate::reclaim::{assert_cached, blame_reclaim};
use crate::skip::skip;
use crate::support::{Folder, command, run};

const MIB: u64 = 1 << 20;

/// What opening a checkpoint may read ahead, and a few pages more.
const SLACK: u64 = MIB;

/// `model.safetensors`, with tensors `a` and `b` of 24 MiB each.
struct Model {
    /// Not the system's temporary folder, which may be a tmpfs.
    folder: TempDir,
    path: String,
    size: u64,
}

fn model() -> Model {
    let (draft, length) = (Folder::new(), 24 * MIB as usize);
    let tensors = [("a", "U8", &[length][..], vec![1; length]), ("b", "U8", &[length], vec![2; length])];
    let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let path = format!("{}/model.safetensors", folder.path().display());
    let size = fs::copy(draft.safetensors("model", &tensors), &path).unwrap();
    Model { folder, path, size }
}

fn start(path: &str, flags: &[&str]) -> Child {
    command().args(["warm", "--json", path]).args(flags).stdout(Stdio::piped()).spawn().unwrap()
}

fn answer(child: Child) -> Value {
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success());
    serde_json::from_slice(&output.stdout).unwrap()
}

/// The bytes read by a warming, which must have come to its end.
fn bytes_read(child: Child) -> u64 {
    let answer = answer(child);
    let [total, read, resident] =
        ["total_bytes", "bytes_read", "bytes_already_resident"].map(|key| answer[key].as_u64().unwrap());
    assert_eq!(read + resident, total);
    read
}

/// Compares a count of bytes that were read, which reclaim can only raise.
#[track_caller]
fn assert_read(found: u64, expected: u64, slack: u64) {
    assert!(found + slack >= expected, "{found} bytes were read, which is less than {expected}");
    if found > expected + slack {
        blame_reclaim(&format!("{found} bytes were read, which is more than {expected}"));
    }
}

/// The bytes that an eviction found cached, and those that it left.
fn resident(answer: Value) -> [u64; 2] {
    ["before", "after"].map(|when| answer[format!("resident_bytes_{when}")].as_u64().unwrap())
}

/// After `a` was evicted, `b` is cached, and the pages at its ends.
#[track_caller]
fn assert_only_b_is_cached(bytes: u64) {
    assert!(bytes <= 24 * MIB + SLACK, "{bytes}");
    assert_cached(bytes.min(24 * MIB), 24 * MIB);
}

#[test]
fn a_filter_chooses_what_is_warmed_and_evicted() {
    let Model { path, folder: _folder, .. } = &model();
    assert!(run(&["evict", path]).out.ends_with(" freed, 0 B still resident\n"));
    assert_eq!(bytes_read(start(path, &["-f", "b", "--method", "read"])), 24 * MIB);
    assert_read(bytes_read(start(path, &[])), 24 * MIB, SLACK);
    assert_read(bytes_read(start(path, &[])), 0, 0);
    assert!(run(&["warm", path]).out.contains(" already resident"));
    let [before, after] = resident(run(&["evict", path, "-f", "a", "--json"]).json());
    assert_cached(before, 24 * MIB);
    assert!(after <= SLACK, "{after}");
    assert_only_b_is_cached(resident(run(&["evict", path, "--json"]).json())[0]);
    run(&["warm", path, "-f", "c"]).assert_fails(1, "--filter");
    run(&["warm", path, "--method", "fast"]).assert_fails(2, "fast");
}

#[test]
fn the_environment_sets_what_flags_do_not() {
    let model = model();
    let log = |threads: &str, flags: &[&str]| {
        let variables = [
            ("TENSORMAP_DEBUG", "1"),
            ("TENSORMAP_WARM_METHOD", "read"),
            ("TENSORMAP_WARM_THREADS", threads),
        ];
        let output = command().args(["warm", &model.path]).args(flags).envs(variables).output().unwrap();
        String::from_utf8(output.stderr).unwrap()
    };
    assert!(log("3", &[]).contains("method Read, 3 threads"));
    assert!(log("3", &["--threads", "5", "--method", "map"]).contains("method Map, 5 threads"));
    assert!(log("many", &[]).contains("TENSORMAP_WARM_THREADS is 'many'"));
}

#[test]
fn four_processes_read_a_file_once_whatever_they_call_it() {
    let model = model();
    let names = [0, 1, 2, 3].map(|number| format!("{}.{number}", model.path));
    names.iter().for_each(|name| fs::hard_link(&model.path, name).unwrap());
    run(&["evict", &model.path]);
    assert_read(names.map(|name| start(&name, &[])).map(bytes_read).iter().sum(), model.size, SLACK);
}

#[test]
fn four_processes_share_the_reading_of_a_slow_mount() {
    for method in ["auto", "read"] {
        let model = model();
        let Some(mount) = Mount::of(model.folder.path(), "delay_ms=50") else { return };
        let path = mount.path("model.safetensors");
        let shares = [(); 4].map(|()| start(&path, &["--threads", "2", "--method", method])).map(bytes_read);
        assert_read(shares.iter().sum(), model.size, SLACK);
        let (reads, bytes) = mount.served();
        assert_read(bytes, model.size, SLACK);
        assert!(reads < 500, "{reads}");
        assert_read(bytes_read(start(&path, &[])), 0, 0);
        assert_read(mount.served().1, bytes, 0);
    }
}

#[test]
fn a_holder_that_is_killed_or_stalls_does_not_hang_the_others() {
    for fate in [libc::SIGKILL, libc::SIGSTOP] {
        let model = model();
        let Some(mount) = Mount::of(model.folder.path(), "delay_ms=200") else { return };
        let path = mount.path("model.safetensors");
        let mut holder = start(&path, &["--threads", "2"]);
        while mount.served().1 < 2 * MIB && holder.try_wait().unwrap().is_none() {
            sleep(Duration::from_millis(5));
        }
        let other = start(&path, &[]);
        signal(&holder, fate);
        assert!(bytes_read(other) > 0);
        holder.kill().unwrap();
        holder.wait().unwrap();
        assert_read(mount.served().1, model.size, SLACK);
    }
}

#[test]
fn a_failing_read_is_reported_by_either_method() {
    let model = model();
    let Some(mount) = Mount::of(model.folder.path(), "delay_ms=0,fail_at=30000000") else { return };
    for method in ["map", "read"] {
        let run = run(&["warm", &mount.path("model.safetensors"), "--method", method]);
        run.assert_fails(1, "model.safetensors: Input/output error");
    }
}

#[test]
fn a_warming_for_each_tensor_stays_within_the_limit_on_threads() {
    let folder = Folder::new();
    let size = 64 << 10;
    let shape = [size];
    let names: Vec<_> = (0..500).map(|number| format!("t{number}")).collect();
    let tensors: Vec<_> = names.iter().map(|name| (name.as_str(), "U8", &shape[..], vec![1; size])).collect();
    folder.safetensors("model", &tensors);
    let Some(mount) = Mount::of(folder.path(), "delay_ms=300") else { return };
    let checkpoint = Checkpoint::open(mount.path("model.safetensors")).unwrap();
    let warm = |name| Selection::named(&checkpoint, [name]).unwrap().warm().unwrap();
    let mut warmings: Vec<_> = names.iter().map(warm).collect();

    let is_warming = |task: &fs::DirEntry| {
        fs::read_to_string(task.path().join("comm")).is_ok_and(|name| name.trim() == "tensormap-warm")
    };
    let threads = fs::read_dir("/proc/self/task").unwrap().flatten().filter(is_warming).count();
    // A thread that is ending has left the limit, and may still be listed.
    assert!(threads <= 256 + 32, "{threads}");

    let last = warmings.pop().unwrap();
    last.cancel();
    assert!(last.wait().unwrap().is_done());
    for warming in warmings {
        let progress = warming.wait().unwrap();
        assert_eq!(progress.bytes_read() + progress.bytes_already_resident(), size as u64);
    }
}

/// One mount drops the cache when the file is opened, and the other refuses shared mappings and caches no read.
#[test]
fn warming_lasts_on_mounts_that_forget_easily() {
    for options in ["forgetful", "direct"] {
        let model = model();
        let Some(mount) = Mount::of(model.folder.path(), &format!("delay_ms=0,{options}")) else {
            return;
        };
        let checkpoint = Checkpoint::open(mount.path("model.safetensors")).unwrap();
        checkpoint.warm().unwrap().wait().unwrap();
        let served = mount.served();
        assert_read(served.1, model.size, SLACK);
        let tensor = checkpoint.tensor("b").unwrap();
        let mapped = tensor.map().unwrap();
        // SAFETY: nothing changes the file.
        assert!(unsafe { mapped.as_slice() } == vec![2; 24 * MIB as usize]);
        assert_read(mount.served().1, served.1, 0);
        let mut byte = [0];
        tensor.read_bytes(5, &mut byte).unwrap();
        assert_eq!(byte, [2]);
        checkpoint.close();
        assert_eq!(checkpoint.warm().unwrap_err().kind(), ErrorKind::Closed);
    }
}

/// The kernel tells such a user that every page is cached.
#[test]
fn a_user_who_cannot_write_the_file_still_warms_it_and_counts_rightly() {
    let model = model();
    if fs::metadata(&model.path).unwrap().uid() != 0 {
        return skip("it needs root, to become another user");
    }
    let Some(mount) = Mount::of(model.folder.path(), "delay_ms=0,allow_other") else { return };
    let public = Folder::new();
    let program = public.path().join("tensormap");
    // A copy made by this process could still be open in a child that another test is starting.
    assert!(
        Command::new("cp").arg(env!("CARGO_BIN_EXE_tensormap")).arg(&program).status().unwrap().success()
    );
    for folder in [public.path(), model.folder.path()] {
        fs::set_permissions(folder, fs::Permissions::from_mode(0o755)).unwrap();
    }
    let path = mount.path("model.safetensors");
    let as_nobody = |arguments: &[&str]| {
        let mut command = Command::new(&program);
        command
            .args(arguments)
            .args([&path, "--json"])
            .uid(65534)
            .gid(65534)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap()
    };
    for method in ["auto", "read"] {
        let served = mount.served().1;
        assert_read(bytes_read(as_nobody(&["warm", "--method", method])), model.size, SLACK);
        assert_read(mount.served().1 - served, model.size, SLACK);
        assert_read(bytes_read(as_nobody(&["warm", "--method", method])), 0, 0);
        assert_cached(resident(answer(as_nobody(&["evict", "-f", "a"])))[0], 24 * MIB);
        let [before, after] = resident(answer(as_nobody(&["evict"])));
        assert_only_b_is_cached(before);
        assert_eq!(after, 0);
    }
}
