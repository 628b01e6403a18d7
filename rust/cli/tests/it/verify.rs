use std::fs;

use crate::support::{Folder, case, fixture, run};

#[test]
fn sound_digests_pass() {
    for folder in ["zt/sharded", "pytorch/state-dict", "numpy/npz-deflated", "tenso/v4-quantized-integrity"] {
        let run = run(&["verify", "--require-digests", &case(folder).1]);
        assert!(
            run.code == 0 && run.out.contains("every digest matches"),
            "{folder}: {}{}",
            run.out,
            run.err
        );
    }
}

#[test]
fn a_changed_byte_fails_and_names_the_tensor() {
    let mut bytes = fs::read(fixture("tenso/v4-integrity/packet.tenso")).unwrap();
    bytes[70] ^= 1;
    run(&["verify", &Folder::new().file("damaged.tenso", &bytes)])
        .assert_fails(1, "damaged.tenso: tensor 'tensor'");
}

#[test]
fn having_no_digests_is_said_plainly_and_fails_on_request() {
    let path = fixture("numpy/npy-v1/array.npy");
    for (arguments, code) in [(&["verify", &path][..], 0), (&["verify", &path, "--require-digests"], 1)] {
        let run = run(arguments);
        assert!(run.code == code && run.out.contains("no digests"), "{}", run.out);
    }
}

/// The names are what `sha256sum` and `git hash-object` give, the last in a repository that uses SHA-256.
#[test]
#[cfg(unix)]
fn a_blob_of_the_hubs_cache_is_checked_against_its_name() {
    let header = br#"{"t":{"dtype":"U8","shape":[2],"data_offsets":[0,2]}}"#;
    let sound = [&(header.len() as u64).to_le_bytes(), &header[..], &[1, 2]].concat();
    for hash in [
        "23bd06fe330df75ec47b53253aa95aae673b7c9f940ca32221afe81639e008ff",
        "eeccb76c662d1c056e3cf150a3412265e85bbd6c",
        "39eea8017457751a94ed65bd0011759ea19b4c126416b7de7abedb842629399b",
    ] {
        let folder = Folder::new();
        let snapshot = folder.path().join("snapshots/commit");
        fs::create_dir_all(&snapshot).unwrap();
        fs::create_dir(folder.path().join("blobs")).unwrap();
        let blob = folder.file(&format!("blobs/{hash}"), &sound);
        std::os::unix::fs::symlink(format!("../../blobs/{hash}"), snapshot.join("model.safetensors"))
            .unwrap();
        let verify = || run(&["verify", "--require-digests", snapshot.to_str().unwrap()]);
        let passed = verify();
        assert!(
            passed.code == 0 && passed.out.contains("every digest matches"),
            "{}{}",
            passed.out,
            passed.err
        );

        fs::write(blob, [&sound[..sound.len() - 1], &[3]].concat()).unwrap();
        verify().assert_fails(1, hash);
    }
}

#[test]
fn a_copy_of_a_distributed_save_has_whole_tensors() {
    let folder = Folder::new();
    let source = fixture("field/dcp-all-ranks");
    let target = folder.path().join("joined.safetensors");
    let target = target.to_str().unwrap();
    for arguments in [["convert", &source, target], ["diff", &source, target]] {
        let run = run(&arguments);
        assert_eq!(run.code, 0, "{}{}", run.out, run.err);
    }
}
