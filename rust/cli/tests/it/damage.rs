//! The commands that read values check digests, unless they are told not to.

use std::fs;

use tempfile::TempDir;

use crate::support::*;

#[test]
fn a_flipped_bit_fails_show_diff_and_convert_unless_they_check_nothing() {
    let folder = TempDir::new().unwrap();
    let sound = fixture("zt/canonical/model.zt");
    let checkpoint = tensormap::Checkpoint::open(&sound).unwrap();
    let name = checkpoint.tensors().unwrap()[0].name();
    let mut bytes = fs::read(&sound).unwrap();
    bytes[checkpoint.tensor(name).unwrap().file_range().unwrap().file_offset() as usize] ^= 1;
    let [damaged, copy] = ["damaged.zt", "copy.zt"].map(|file| format!("{}/{file}", folder.path().display()));
    fs::write(&damaged, bytes).unwrap();

    for arguments in [["show", &damaged, name], ["diff", &damaged, &damaged], ["convert", &damaged, &copy]] {
        run(&arguments).assert_fails(1, "digest mismatch");
        run(&[&arguments[..], &["--verify"]].concat()).assert_fails(1, "digest mismatch");
        let careless = run(&[&arguments[..], &["--no-verify"]].concat());
        assert_eq!(careless.code, 0, "{}", careless.err);
    }
}
