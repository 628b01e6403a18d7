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
