//! The command under a seccomp filter that kills, as a systemd service with `SystemCallFilter=` is.

use std::collections::BTreeSet;
use std::ffi::{CString, c_char, c_int};
use std::os::unix::process::CommandExt;
use std::process::Command;

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, sock_filter};
use libc::{SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS};
use serde_json::Value;
use tempfile::TempDir;

use crate::reclaim::{assert_cached, blame_reclaim};
use crate::skip::skip;
use crate::support::{Folder, command};

const TENSOR_BYTES: usize = 5 << 20;

/// A filter that gives `listed` for each of `calls`, and `otherwise` for the rest.
fn filter(calls: &[u32], listed: u32, otherwise: u32) -> Vec<sock_filter> {
    let instruction = |code: u32, k, jf| sock_filter { code: code as u16, jt: 0, jf, k };
    // The number of the call is the first word that a filter sees.
    let mut program = vec![instruction(BPF_LD | BPF_W | BPF_ABS, 0, 0)];
    for call in calls {
        program.push(instruction(BPF_JMP | BPF_JEQ | BPF_K, *call, 1));
        program.push(instruction(BPF_RET | BPF_K, listed, 0));
    }
    program.push(instruction(BPF_RET | BPF_K, otherwise, 0));
    program
}

fn killing(call: libc::c_long) -> Vec<sock_filter> {
    filter(&[call as u32], SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW)
}

/// What the command prints. It must succeed.
fn run_under(filter: &[sock_filter], arguments: &[&str]) -> String {
    let mut filter = filter.to_vec();
    let install = move || {
        let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
        // SAFETY: `program` and its instructions outlive the call that reads them.
        let has_failed = unsafe {
            libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1usize, 0usize, 0usize, 0usize) != 0
                || libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER as usize, &raw const program)
                    != 0
        };
        if has_failed { Err(std::io::Error::last_os_error()) } else { Ok(()) }
    };
    let mut command = command();
    // SAFETY: `install` makes two system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(install) };
    let output = command.args(arguments).output().unwrap();
    assert!(output.status.success(), "{arguments:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn json_under(filter: &[sock_filter], arguments: &[&str]) -> Value {
    serde_json::from_str(&run_under(filter, &[arguments, &["--json"]].concat())).unwrap()
}

/// A folder on the disk with `m.safetensors`, and the path of that.
fn model() -> (TempDir, String) {
    let tensors =
        ["a", "b"].map(|name| (name, "U8", &[TENSOR_BYTES / 1024, 1024][..], vec![1; TENSOR_BYTES]));
    let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let path = format!("{}/m.safetensors", folder.path().display());
    std::fs::copy(Folder::new().safetensors("m", &tensors), &path).unwrap();
    (folder, path)
}

#[test]
fn warming_and_evicting_survive_a_filter_that_kills_mincore() {
    let (_folder, path) = model();
    let filter = killing(libc::SYS_mincore);
    for method in ["auto", "read"] {
        run_under(&filter, &["evict", &path]);
        let warmed = json_under(&filter, &["warm", &path, "--method", method]);
        assert!(warmed["bytes_read"].as_u64().unwrap() > TENSOR_BYTES as u64, "{warmed}");
        let evicted = json_under(&filter, &["evict", &path, "-f", "b"]);
        assert_cached(evicted["resident_bytes_before"].as_u64().unwrap(), TENSOR_BYTES as u64);
    }
}

/// Every container has such a filter.
#[test]
fn a_filter_that_allows_mincore_leaves_the_counts_exact() {
    let (_folder, path) = model();
    let filter = killing(libc::SYS_reboot);
    let resident = |filter: &[sock_filter]| {
        run_under(filter, &["evict", &path, "-f", "b"]);
        json_under(filter, &["warm", &path])["bytes_already_resident"].take()
    };
    let (filtered, free) = (resident(&filter), resident(&self::filter(&[], 0, SECCOMP_RET_ALLOW)));
    if filtered != free {
        blame_reclaim(&format!("{filtered} bytes were resident under the filter, and {free} without it"));
    }
}

/// Adds the names in one of systemd's groups of calls. `None` without `systemd-analyze`.
fn collect_group(group: &str, names: &mut BTreeSet<String>) -> Option<()> {
    let output = Command::new("systemd-analyze").args(["syscall-filter", group]).output().ok()?;
    output.status.success().then_some(())?;
    for line in String::from_utf8(output.stdout).unwrap().lines().skip(1).map(str::trim) {
        if line.starts_with('@') {
            collect_group(line, names)?;
        } else if !line.is_empty() && !line.starts_with('#') {
            names.insert(line.to_owned());
        }
    }
    Some(())
}

/// The numbers of the calls in `@system-service`, found as systemd finds them: with libseccomp.
fn system_service_calls() -> Option<Vec<u32>> {
    let mut names = BTreeSet::new();
    collect_group("@system-service", &mut names)?;
    // SAFETY: the names are terminated, the library stays loaded, and the type is that of its header.
    let resolve = unsafe {
        let library = libc::dlopen(c"libseccomp.so.2".as_ptr(), libc::RTLD_NOW);
        (!library.is_null()).then_some(())?;
        let function = libc::dlsym(library, c"seccomp_syscall_resolve_name".as_ptr());
        std::mem::transmute::<*mut libc::c_void, Option<unsafe extern "C" fn(*const c_char) -> c_int>>(
            function,
        )?
    };
    let number = |name: String| {
        let name = CString::new(name).unwrap();
        // SAFETY: the name is terminated. A call that this architecture lacks gets a negative number.
        u32::try_from(unsafe { resolve(name.as_ptr()) }).ok()
    };
    Some(names.into_iter().filter_map(number).collect())
}

#[test]
fn every_command_runs_with_only_the_calls_of_a_systemd_service() {
    let Some(calls) = system_service_calls() else { return skip("it needs systemd-analyze and libseccomp") };
    let filter = filter(&calls, SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS);
    let (_folder, path) = model();
    let compressed = path.replace(".safetensors", ".zt");
    for arguments in [
        &["evict", &path][..],
        &["show", &path, "a"],
        &["warm", &path],
        &["ls", &path],
        &["convert", &path, &compressed, "--compress"],
        &["verify", &compressed],
        &["diff", &path, &compressed],
        &["convert", &compressed, &path, "--overwrite", "--shard-size", "1MB"],
    ] {
        run_under(&filter, arguments);
    }
}
