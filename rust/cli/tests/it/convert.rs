use std::fs;
use std::path::Path;

use crate::support::{Folder, case, floats, run};

fn names(folder: &Path) -> Vec<String> {
    let entries =
        fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<_> = entries.collect();
    names.sort();
    names
}

fn inside(folder: &Folder, name: &str) -> String {
    folder.path().join(name).to_str().unwrap().into()
}

/// Six U8 tensors of `bytes` each, all filled with `value`.
fn filled(folder: &Folder, value: u8, bytes: usize) -> String {
    let shape = [bytes];
    let tensors = ["a", "b", "c", "d", "e", "f"]
        .map(|name| (name, "U8", &shape[..], [vec![value; bytes - 1], name.into()].concat()));
    folder.safetensors(&format!("filled{value}"), &tensors)
}

#[test]
fn filters_casts_and_shards() {
    let (sources, folder) = (Folder::new(), Folder::new());
    let values = floats(&[257.0 / 256.0, 259.0 / 256.0]);
    let tensors = ["w.0", "w.1", "w.skipped", "bias"].map(|name| (name, "F32", &[2][..], values.clone()));
    let (source, target) = (sources.safetensors("source", &tensors), inside(&folder, "model.safetensors"));
    let flags = ["--filter", "w.*", "--exclude", "skip", "--cast", "bf16", "--shard-size", "0.004KB"];
    let converted = run(&[&["convert", &source, &target][..], &flags].concat());
    assert_eq!((converted.code, converted.out), (0, format!("Wrote 2 tensors to {target}.index.json\n")));
    assert_eq!(names(folder.path()).len(), 3);
    let rounded = ["w.0", "w.1"].map(|name| (name, "BF16", &[2][..], vec![0x80, 0x3f, 0x82, 0x3f]));
    assert_eq!(run(&["diff", &sources.safetensors("expected", &rounded), &inside(&folder, "")]).code, 0);
}

#[test]
fn a_value_that_is_too_large_for_the_cast_is_refused_unless_its_tensor_keeps_its_dtype() {
    let folder = Folder::new();
    let doubles = [1e300, 1.0].map(f64::to_le_bytes).concat();
    let singles = floats(&[1e5, -1e5, 65504.0, f32::INFINITY, f32::NAN, f32::MAX]);
    let source = folder.safetensors("source", &[("a", "F32", &[6], singles), ("b", "F64", &[2], doubles)]);
    for (target, dtype, refusal) in [
        (
            "m.safetensors",
            "f16",
            "tensor 'a': its value 1.0000e5 is too large for F16, and BF16 or F32 holds it",
        ),
        ("m.zt", "bf16", "tensor 'a': its value 3.4028e38 is too large for BF16, and F32 holds it"),
        ("m.tenso", "f32", "tensor 'b': its value 1.0000e300 is too large for F32, and only F64 holds it"),
        ("new/folder", "f16", "--keep-dtype"),
    ] {
        run(&["convert", &source, &inside(&folder, target), "--cast", dtype]).assert_fails(1, refusal);
        assert_eq!(names(folder.path()), ["source.safetensors"]);
    }
    let kept = inside(&folder, "kept.zt");
    assert_eq!(
        run(&["convert", &source, &kept, "--cast", "f16", "--keep-dtype", "a", "--keep-dtype", "b"]).code,
        0
    );
    assert_eq!(run(&["diff", &source, &kept]).code, 0);
    assert_eq!(run(&["convert", &source, &inside(&folder, "a.zt"), "--cast", "f32", "-f", "a"]).err, "");
}

#[test]
fn refusals_name_the_flag_to_use() {
    let (folder, (_, quantized)) = (Folder::new(), case("zt/gguf-blocks"));
    let target = inside(&folder, "m.safetensors");
    run(&["convert", &quantized, &target]).assert_fails(1, "--cast");
    run(&["convert", &quantized, &target, "--filter", "absent"]).assert_fails(1, "filter");
    run(&["convert", &quantized, &target, "--cast", "i8"]).assert_fails(2, "BF16");
    run(&["convert", &quantized, &target, "--shard-size", "5XB"]).assert_fails(2, "500MB");
    run(&["convert", &quantized, &inside(&folder, "m.onnx")]).assert_fails(2, ".zt");
    assert!(names(folder.path()).is_empty());
    assert_eq!(run(&["convert", &quantized, &target, "--cast", "F32"]).code, 0);
    run(&["convert", &target, &target]).assert_fails(1, "--overwrite");
    assert_eq!(run(&["convert", &target, &target, "--overwrite", "--cast", "F16"]).code, 0);
}

#[test]
fn a_killed_conversion_leaves_the_old_checkpoint_or_the_new_one() {
    let sources = Folder::new();
    let (old, new) = (filled(&sources, 1, 1 << 20), filled(&sources, 2, 1 << 20));
    for name in ["model.safetensors", "model.zt"] {
        let folder = Folder::new();
        let (target, opened) = (inside(&folder, name), inside(&folder, ""));
        let arguments = |source| ["convert", source, &target, "--overwrite", "--shard-size", "2MiB"];
        // The kill comes when the folder has grown by so many files, or else when the command has ended.
        for files in 2..8 {
            assert_eq!((run(&arguments(&old)).code, names(folder.path()).len()), (0, 4));
            let mut child = crate::support::command()
                .args(arguments(&new))
                .stdout(std::process::Stdio::null())
                .spawn()
                .unwrap();
            while names(folder.path()).len() < 4 + files && child.try_wait().unwrap().is_none() {
                std::thread::yield_now();
            }
            child.kill().unwrap();
            child.wait().unwrap();
            assert!(
                [&old, &new].iter().any(|source| run(&["diff", source, &opened]).code == 0),
                "{name} at {files}"
            );
        }
    }
}

/// A limit on the size of files stands in for a full disk.
#[cfg(unix)]
#[test]
fn a_failing_conversion_leaves_the_old_checkpoint() {
    let sources = Folder::new();
    let (old, new) = (filled(&sources, 1, 100), filled(&sources, 2, 1 << 20));
    for name in ["model.safetensors", "model.zt"] {
        let folder = Folder::new();
        let target = inside(&folder, name);
        assert_eq!(run(&["convert", &old, &target, "--shard-size", "200"]).code, 0);
        let before = names(folder.path());
        let limited =
            ["-c", "trap '' XFSZ; ulimit -f 1000; exec \"$@\"", "sh", env!("CARGO_BIN_EXE_tensormap")];
        let mut shell = std::process::Command::new("sh");
        let output = shell
            .args(limited)
            .args(["convert", &new, &target, "--overwrite", "--shard-size", "2MiB"])
            .output()
            .unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.status.code() == Some(1) && message.contains(name) && message.contains("too large"),
            "{message}"
        );
        assert_eq!((names(folder.path()), run(&["diff", &old, &inside(&folder, "")]).code), (before, 0));
    }
}

#[cfg(unix)]
#[test]
fn an_interrupted_conversion_removes_its_files() {
    use std::os::unix::process::ExitStatusExt;

    // A sparse file, far too long to be converted before the signal arrives.
    let (sources, folder, size) = (Folder::new(), Folder::new(), 1u64 << 36);
    let header = format!(r#"{{"t":{{"dtype":"U8","shape":[{size}],"data_offsets":[0,{size}]}}}}"#);
    let source =
        sources.file("m.safetensors", &[&(header.len() as u64).to_le_bytes(), header.as_bytes()].concat());
    fs::File::options().write(true).open(&source).unwrap().set_len(8 + header.len() as u64 + size).unwrap();
    let mut child = crate::support::command()
        .args(["convert", &source, &inside(&folder, "m.zt"), "--compress"])
        .spawn()
        .unwrap();
    while names(folder.path()).is_empty() && child.try_wait().unwrap().is_none() {
        std::thread::yield_now();
    }
    std::process::Command::new("sh").args(["-c", &format!("kill -TERM {}", child.id())]).status().unwrap();
    assert_eq!((child.wait().unwrap().signal(), names(folder.path())), (Some(15), Vec::new()));
}
