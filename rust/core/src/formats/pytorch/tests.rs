//! Pickles that no library writes. Those that PyTorch does write are in `tests/fixtures/pytorch`.

use super::pickle::Pickle;
use super::storage::Storages;
use super::walk::{self, Root};
use crate::catalog::{Blob, ByteOrder, Catalog, Layout, Value};
use crate::error::{ErrorKind, Result};
use crate::formats::zip::Contents;

/// Six floats, with no line break in any length.
const STORAGE: &[u8] = b"(\x8c\x07storagectorch\nFloatStorage\n\x8c\x010\x8c\x03cpuK\x06tQ";

/// `view` is the offset, the shape and the strides.
fn tensor(view: &[u8]) -> Vec<u8> {
    [b"ctorch._utils\n_rebuild_tensor_v2\n(", STORAGE, view, b"\x89}tR"].concat()
}

fn vector() -> Vec<u8> {
    tensor(b"K\x00K\x06\x85K\x01\x85")
}

fn describe(pieces: &[&[u8]]) -> Result<Catalog> {
    let pickle = Pickle::read(&mut [&pieces.concat()[..], b"."].concat().as_slice())?;
    let find = |_: &str| Ok(Contents { blob: Blob::raw(0, 24), crc32: None });
    let storages = Storages::locate(&pickle, ByteOrder::Little, find)?;
    let mut catalog = Catalog::default();
    walk::collect(&pickle, &storages, Root::Saved, &mut catalog)?;
    catalog.validate().map(|()| catalog)
}

fn names(pieces: &[&[u8]]) -> Vec<String> {
    describe(pieces).unwrap().entries.into_iter().map(|entry| entry.name).collect()
}

#[track_caller]
fn assert_refused(pieces: &[&[u8]], kind: ErrorKind, words: &str) {
    let error = describe(pieces).err().expect("an error");
    assert!(error.kind() == kind && error.to_string().contains(words), "{:?}: {error}", error.kind());
}

#[test]
fn a_call_is_named_and_not_made() {
    assert_refused(&[b"cbuiltins\nprint\n\x8c\x02hi\x85R"], ErrorKind::Unsupported, "builtins.print");
}

#[test]
fn a_cycle_lists_its_tensors_once() {
    assert_eq!(names(&[b"}\x94(\x8c\x01a", &vector(), b"\x8c\x04selfh\x00u"]), ["a"]);
}

#[test]
fn a_dict_is_seen_as_it_was_last_filled() {
    assert_eq!(names(&[b"}\x94\x85h\x00\x8c\x01a", &vector(), b"s0"]), ["0.a"]);
}

#[test]
fn no_tensor_hides_in_a_key_a_set_or_an_unknown_call() {
    let vector = vector();
    assert_eq!(names(&[b"}", &vector, b"Ns"]), ["#0.key"]);
    assert_eq!(names(&[b"\x8f(", &vector, b"\x90"]), ["0"]);
    assert_eq!(names(&[b"cm\nC\n)}\x8c\x01k", &vector, b"s\x92\x85"]), ["0.__kwargs__.k"]);
    assert_eq!(names(&[b"cm\nC\n)\x81", &vector, b"b\x85"]), ["0.__state__"]);
}

#[test]
fn an_unknown_kind_of_tensor_is_listed_with_its_parts() {
    let catalog = describe(&[b"ctorch._utils\n_rebuild_future\n", &vector(), b"\x85R"]).unwrap();
    let entry = &catalog.entries[0];
    assert!(matches!(&entry.layout, Layout::Opaque(reason) if reason.contains("_rebuild_future")));
    assert_eq!(entry.extras().parts[0].shape[..], [6]);
}

#[test]
fn python_2_fills_an_ordered_dict_from_a_list() {
    assert_eq!(names(&[b"ccollections\nOrderedDict\n]](U\x01a", &vector(), b"ea\x85R"]), ["a"]);
}

#[test]
fn an_old_view_of_a_storage_is_an_offset() {
    let storage = b"(U\x07storagectorch.cuda\nFloatStorage\nU\x010U\x06cuda:0K\x06(U\x011K\x02K\x03ttQ";
    let pickle = |size: &[u8]| {
        describe(&[b"ctorch._utils\n_rebuild_tensor\n(", storage, b"K\x01", size, b"\x85K\x01\x85tR"])
    };
    assert!(
        matches!(&pickle(b"K\x02").unwrap().entries[0].layout, Layout::Dense(dense) if dense.byte_offset == 12)
    );
    assert_eq!(pickle(b"K\x03").err().unwrap().kind(), ErrorKind::Malformed);
}

#[test]
fn two_paths_that_spell_one_name_are_refused() {
    let vector = vector();
    assert_refused(
        &[b"}(\x8c\x03a.0", &vector, b"\x8c\x01a", &vector, b"\x85u"],
        ErrorKind::Malformed,
        "twice",
    );
}

#[test]
fn a_view_must_lie_inside_its_storage() {
    const HUGE: &[u8] = b"\x8a\x08\xff\xff\xff\xff\xff\xff\xff\x7f";
    for (view, words) in [
        (&b"K\x01K\x06\x85K\x01\x85"[..], "element 6"),
        (b"K\x00K\x04\x85K\x02\x85", "element 6"),
        (b"K\x00K\x02\x85J\xff\xff\xff\xff\x85", "negative"),
        (b"K\x00K\x02\x85)", "do not fit"),
        (&[HUGE, HUGE, b"\x85", HUGE, b"\x85"].concat(), "reaches"),
        (&[b"K\x00", HUGE, HUGE, b"\x86K\x00K\x00\x86"].concat(), "overflows"),
    ] {
        assert_refused(&[&tensor(view)], ErrorKind::Malformed, words);
    }
}

#[test]
fn a_broken_program_is_refused() {
    for program in
        [&b"0"[..], b"t", b"h\x05", b"N(a", b"NNa", b"}(Nu", b"NNR", b"NN\x93", b"]Nb", b"NQ", b"\xff"]
    {
        assert_refused(&[program], ErrorKind::Malformed, "pickle");
    }
    assert_refused(&[b"X\xff\xff\xff\x00ab"], ErrorKind::Malformed, "truncated");
    assert_refused(
        &[b"\x8e\xff\xff\xff\xff\xff\xff\xff\xff"],
        ErrorKind::LimitExceeded,
        "size of the pickle",
    );
    assert_refused(&[b"\x80\x06N"], ErrorKind::Unsupported, "protocol 6");
}

#[test]
fn depth_is_bounded() {
    let deep = b"\x85".repeat(100_000);
    assert_refused(&[&vector(), &deep], ErrorKind::LimitExceeded, "nesting");
    assert_eq!(names(&[&vector(), b"N", &deep, b"\x86"]), ["0"]);
}

#[test]
fn doubling_is_bounded() {
    let doubled = b"2\x86".repeat(50);
    let long_key = [&b"}X\x00\x00\x10\x00"[..], &[b'k'; 1 << 20]].concat();
    assert_refused(&[&long_key, &vector(), &doubled, b"s"], ErrorKind::LimitExceeded, "expands");
    assert_eq!(names(&[&vector(), b"N", &doubled, b"\x86"]), ["0"]);
}

#[test]
fn a_value_that_contains_itself_is_cut_short() {
    let catalog = describe(&[b"}\x8c\x01a]\x94h\x00as"]).unwrap();
    assert_eq!(catalog.metadata["a"], Value::Array(vec![Value::String("<omitted>".into())].into()));
}

/// A NumPy array of `count` bytes, as protocol 5 writes it, which holds two.
fn ndarray(count: u8) -> Vec<u8> {
    let dtype = b"cnumpy\ndtype\n\x8c\x02u1\x85RK\x03\x8c\x01|\x86b";
    [&b"cnumpy._core.numeric\n_frombuffer\n(C\x02ab"[..], dtype, b"K", &[count], b"\x85\x8c\x01CtR"].concat()
}

#[test]
fn a_numpy_array_must_fill_its_shape() {
    assert_eq!(names(&[&ndarray(2)]), ["tensor"]);
    assert_refused(&[&ndarray(1)], ErrorKind::Malformed, "has 2 bytes");
}

#[test]
fn a_numpy_array_whose_name_is_taken_gets_a_number() {
    assert_eq!(names(&[b"}(\x8c\x03a.0", &vector(), b"\x8c\x01a", &ndarray(2), b"\x85u"]), ["a.0", "a.0#2"]);
}

#[test]
fn a_numpy_array_past_a_limit_is_listed_as_opaque() {
    let catalog = describe(&[&vector(), &ndarray(2), &b"\x85".repeat(100), b"\x86"]).unwrap();
    let [_, deep] = &catalog.entries[..] else { panic!("{} entries", catalog.entries.len()) };
    assert_eq!(deep.name, "1");
    assert!(matches!(&deep.layout, Layout::Opaque(reason) if reason.contains("nesting")));
}

#[test]
fn a_module_is_known_by_its_tables_and_not_its_class() {
    let table = |name: &str| [b"\x8c", &[name.len() as u8][..], name.as_bytes(), b"}"].concat();
    let parameters = [&table("_parameters")[..], b"\x8c\x01w", &vector(), b"s"].concat();
    assert_eq!(
        names(&[b"cm\nNet\n)\x81}(", &parameters, &table("_buffers"), &table("_modules"), b"ub"]),
        ["w"]
    );
    assert_refused(&[b"cm\nNet\n)\x81}(", &parameters, b"ub"], ErrorKind::Unsupported, "m.Net");
}
