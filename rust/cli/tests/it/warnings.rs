//! Files that open, and whose tensors are not all that they seem to be.

use crate::support::{Run, fixture, run};

#[track_caller]
fn assert_warns(run: &Run, words: &[&str]) {
    assert_eq!(run.code, 0, "{}", run.err);
    assert_eq!(run.err.lines().count(), 1, "{}", run.err);
    assert!(words.iter().all(|word| run.err.contains(word)), "{}", run.err);
}

#[test]
fn an_index_lists_a_tensor_that_its_shard_lacks() {
    let path = fixture("field/index-lists-absent-tensor");
    assert_warns(&run(&["ls", "--allow-missing-shards", &path]), &["'draft.fc.weight'", "left out"]);
}
