//! Folders, indexes and damaged files, beyond the field cases.

use std::fs;
use std::io::Write;
use std::time::{Duration, SystemTime};

use tensormap::{Checkpoint, DType, Error, ErrorKind, OpenOptions};

use crate::support::*;

fn weights(name: &str) -> Vec<u8> {
    safetensors_with_header(
        &format!(r#"{{"{name}":{{"dtype":"U8","shape":[1],"data_offsets":[0,1]}}}}"#),
        &[7],
    )
}

fn index(pairs: &[(&str, &str)]) -> Vec<u8> {
    let pairs: Vec<_> = pairs.iter().map(|(name, shard)| format!("{name:?}: {shard:?}")).collect();
    format!(r#"{{"weight_map": {{{}}}}}"#, pairs.join(",")).into_bytes()
}

fn folder_of(files: &[(&str, Vec<u8>)]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        fs::create_dir_all(folder.path().join(name).parent().unwrap()).unwrap();
        fs::write(folder.path().join(name), bytes).unwrap();
    }
    folder
}

fn names(checkpoint: &Checkpoint) -> Result<String, Error> {
    Ok(checkpoint.tensors()?.iter().map(|info| info.name()).collect::<Vec<_>>().join(" "))
}

fn list(files: &[(&str, Vec<u8>)]) -> Result<String, Error> {
    names(&Checkpoint::open(folder_of(files).path())?)
}

#[test]
fn numbered_sets_open_in_every_spelling() {
    for [first, second] in [
        ["model-1-of-2.safetensors", "model-2-of-2.safetensors"],
        ["model-00001-of-000002.safetensors", "model-00002-of-000002.safetensors"],
        ["model-00000-of-00001.safetensors", "model-00001-of-00001.safetensors"],
        ["model-00000-of-00002.safetensors", "model-00001-of-00002.safetensors"],
        ["model.safetensors-00001-of-00002.safetensors", "model.safetensors-00002-of-00002.safetensors"],
        ["model-00001-of-00002.fp16.safetensors", "model-00002-of-00002.fp16.safetensors"],
        ["Llama-3.2-00001-of-00002.SafeTensors", "Llama-3.2-00002-of-00002.SafeTensors"],
    ] {
        assert_eq!(list(&[(first, weights("a")), (second, weights("b"))]).unwrap(), "a b", "{first}");
    }
}

#[test]
fn trainer_state_and_other_binaries_are_not_candidates() {
    let clutter = ["training_args.bin", "optimizer.pt", "rng_state_0.pth", "voices.bin", "search.index.json"];
    let mut files: Vec<_> = clutter.into_iter().map(|name| (name, vec![1, 2, 3])).collect();
    files.push(("adapter_model.safetensors", weights("a")));
    assert_eq!(list(&files).unwrap(), "a");
}

#[test]
fn a_stale_index_gives_way_to_a_variant_but_not_to_another_stem() {
    let stale = ("model.safetensors.index.json", index(&[("a", "model-00001-of-00001.safetensors")]));
    assert_eq!(list(&[stale.clone(), ("model.fp16.safetensors", weights("b"))]).unwrap(), "b");
    let error = list(&[stale, ("consolidated.safetensors", weights("b"))]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::MissingFile);
    assert_mentions(&error, &["model-00001-of-00001.safetensors"]);
}

#[test]
fn an_index_in_utf_16_opens() {
    let text = String::from_utf8(index(&[("é", "x.safetensors")])).unwrap();
    let utf_16 = "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    assert_eq!(
        list(&[("model.safetensors.index.json", utf_16), ("x.safetensors", weights("é"))]).unwrap(),
        "é"
    );
}

/// Indented as transformers writes it, and long enough to be parsed in pieces.
fn long_map(prefix: &str, shard_of: impl Fn(usize) -> &'static str) -> String {
    let rows: Vec<_> =
        (0..40_000).map(|row| format!("    \"{prefix}{row}\": \"{}\"", shard_of(row))).collect();
    rows.join(",\n")
}

#[test]
fn a_long_index_means_the_same_on_any_number_of_threads() {
    let rows = long_map("w.", |row| ["b.safetensors", "./a.safetensors", "c.safetensors"][row / 15_000]);
    let notes = long_map("note.", |_| "c.safetensors");
    let whole = |before: &str, extra_row: &str, after: &str| {
        format!("{{\n{before}\"weight_map\": {{\n{rows}{extra_row}\n  }}{after}\n}}")
    };
    let cases = [
        (whole("", "", ""), Ok(())),
        (whole("", ",\n \"w.0\": \"b.safetensors\", \"\\u00e9\": \"c.safetensors\"", ""), Ok(())),
        (whole(&format!("\"metadata\": {{\n{notes}\n}},\n"), "", ""), Ok(())),
        (whole("", "", &format!(",\n\"metadata\": {{\n{notes}\n}}")), Ok(())),
        (whole("", ",\n \"w.0\": \"c.safetensors\"", ""), Err("maps it twice")),
        (whole("", ",", ""), Err("line 40003")),
    ];
    for (text, expected) in cases {
        let folder = folder_of(&[
            ("model.safetensors.index.json", text.into_bytes()),
            ("a.safetensors", weights("w.20000")),
            ("b.safetensors", weights("w.7")),
            ("c.safetensors", weights("w.39999")),
        ]);
        for threads in [1, 3] {
            let opened = Checkpoint::open_with(folder.path(), &OpenOptions::new().threads(threads));
            if let Err(cause) = expected {
                assert_mentions(&opened.unwrap_err(), &[cause]);
                continue;
            }
            let checkpoint = opened.unwrap();
            assert_eq!(checkpoint.shards().len(), 3);
            assert!((0..40_000).all(|row| checkpoint.contains(&format!("w.{row}")).unwrap()));
            for (name, shard) in [("w.20000", "a"), ("w.7", "b"), ("w.39999", "c")] {
                assert!(checkpoint.info(name).unwrap().shard().ends_with(format!("{shard}.safetensors")));
            }
            // Any row that it had for a note would answer without the listing, which fails.
            assert!(checkpoint.contains("note.39999").is_err());
        }
    }
}

#[test]
fn the_nan_that_python_writes_stops_neither_an_index_nor_a_header() {
    let index = br#"{"metadata": {"loss": NaN, "best": -Infinity}, "weight_map": {"\"NaN": "x"}}"#;
    let header = r#"{"__metadata__":{"loss":NaN},"\"NaN":{"dtype":"U8","shape":[1],"data_offsets":[0,1]}}"#;
    let files =
        [("model.safetensors.index.json", index.to_vec()), ("x", safetensors_with_header(header, &[7]))];
    assert_eq!(list(&files).unwrap(), "\"NaN");
}

#[test]
fn paths_that_could_leave_the_folder_are_refused() {
    for path in ["../x", "a/../x", "/x", "C:\\x", "c:/x", "\\\\host\\x", "..\\x"] {
        let error = list(&[("model.safetensors.index.json", index(&[("a", path)])), ("x", weights("a"))])
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Malformed);
        assert_mentions(&error, &[path, "outside", "index.json"]);
    }
}

#[test]
fn a_header_is_read_only_when_its_shard_is_needed() {
    let files = [("m.index.json", index(&[("a", "1"), ("b", "2")])), ("1", weights("a")), ("2", vec![0; 99])];
    let folder = folder_of(&files);
    let checkpoint = Checkpoint::open(folder.path()).unwrap();
    assert_eq!(bytes_of(&checkpoint.tensor("a").unwrap()), [7]);
    assert_eq!(checkpoint.tensor("b").unwrap_err().kind(), ErrorKind::Malformed);
}

#[test]
fn a_partial_download_names_every_missing_shard_or_opens_on_request() {
    let pairs = [("a", "one"), ("b", "two"), ("c", "three")];
    let folder = folder_of(&[("model.safetensors.index.json", index(&pairs)), ("two", weights("b"))]);
    let missing = ["one", "three"].map(|name| folder.path().join(name));
    assert_eq!(Checkpoint::open(folder.path()).unwrap_err().paths(), missing);

    let checkpoint =
        Checkpoint::open_with(folder.path(), &OpenOptions::new().allow_missing_shards(true)).unwrap();
    assert_eq!(checkpoint.missing_shards(), missing);
    assert_eq!(names(&checkpoint).unwrap(), "b");
    assert!(!checkpoint.contains("a").unwrap());
    assert_eq!(checkpoint.tensor("a").unwrap_err().kind(), ErrorKind::MissingFile);
}

#[test]
fn what_is_not_weights_is_called_what_it_is() {
    let cases: [(&[u8], &str); 9] = [
        (
            b"\xef\xbb\xbfversion https://git-lfs.github.com/spec/v1\r\noid sha256:00\r\nsize 5\r\n",
            "git lfs pull",
        ),
        (b"\n\n<!doctype html><title>Sign in</title>", "HTML page"),
        (b"<?xml version=\"1.0\"?><Error><Code>AccessDenied</Code></Error>", "AccessDenied"),
        (b"{\"error\": \"Invalid username or password.\"}", "Invalid username"),
        (b"Entry not found", "Entry not found"),
        (b"../../blobs/5e7ba2", "symbolic link"),
        (b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\x03", "gzip"),
        (b"\x60\x00\x00", "truncated"),
        (&[0xEE; 64], "not a sound safetensors file"),
    ];
    for (bytes, word) in cases {
        let error = list(&[("model.safetensors", bytes.to_vec())]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Malformed);
        assert_mentions(&error, &["model.safetensors", word]);
    }
}

#[test]
fn an_inconsistent_safetensors_header_names_the_tensor_and_the_cause() {
    let tensor = |name, dtype, shape, range| {
        format!(r#""{name}":{{"dtype":"{dtype}","shape":{shape},"data_offsets":{range}}}"#)
    };
    for (header, word) in [
        (tensor("w", "F33", "[1]", "[4,0]"), "does not match"),
        (tensor("w", "F32", "[2]", "[0,4]"), "does not match"),
        (tensor("w", "F32", "[1]", "[4,0]"), "does not match"),
        (tensor("w", "F32", "[-1]", "[0,4]"), "shape"),
        (tensor("w", "F32", "[4294967296,4294967296]", "[0,4]"), "overflows"),
        (tensor("w", "F4", "[7]", "[0,4]"), "whole bytes"),
        (tensor("w", "U8", "[2]", "[2,4]"), "gap"),
        (tensor("v", "U8", "[3]", "[0,3]") + "," + &tensor("w", "U8", "[2]", "[2,4]"), "overlaps"),
        (r#""w":{"dtype":"F32","shape":[1]}"#.to_owned(), "data_offsets"),
    ] {
        let error =
            list(&[("model.safetensors", safetensors_with_header(&format!("{{{header}}}"), &[0; 4]))])
                .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Malformed);
        assert_mentions(&error, &["model.safetensors", "'w'", word]);
    }
}

#[test]
fn an_unknown_name_is_offered_near_ones() {
    let checkpoint = Checkpoint::open(fixtures().join("safetensors/llama-sharded")).unwrap();
    for (typed, meant) in
        [("model.embed_tokns.weight", "model.embed_tokens.weight"), ("norm.weight", "model.norm.weight")]
    {
        let error = checkpoint.info(typed).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::UnknownTensor);
        assert_mentions(&error, &[&format!("names are '{meant}'")]);
    }
}

#[test]
fn more_shards_than_descriptors_all_stay_readable() {
    let names: Vec<_> = (1..=600).map(|number| format!("model-{number:05}-of-00600.safetensors")).collect();
    let folder = folder_of(&names.iter().map(|name| (name.as_str(), weights(name))).collect::<Vec<_>>());
    let checkpoint = Checkpoint::open(folder.path()).unwrap();
    for name in &names {
        assert_eq!(bytes_of(&checkpoint.tensor(name).unwrap()), [7]);
    }
}

#[test]
fn a_whole_file_of_another_kind_is_never_to_be_downloaded_again() {
    let floats: Vec<u8> = (1..200).flat_map(|number| (number as f32 / 7.0).to_le_bytes()).collect();
    let contents: [&[u8]; 5] = [
        &floats,
        &[&[0; 512], &floats[..]].concat(),
        b"<?xml version=\"1.0\"?><net name=\"model\" version=\"11\"></net>",
        b"model_checkpoint_path: \"model.ckpt-100\"\n",
        b"\x80\x02}q\x00.",
    ];
    for extension in ["safetensors", "gguf", "zt", "pt", "bin", "npy", "onnx", "h5", "keras", "tenso", "dat"]
    {
        for content in contents {
            let name = format!("model.{extension}");
            let folder = folder_of(&[(&name, content.to_vec())]);
            assert_not_called_damaged(&Checkpoint::open(folder.path().join(name)).unwrap_err());
        }
    }
}

#[test]
fn nor_is_a_piece_of_a_file_that_was_cut_for_upload() {
    for name in ["model.safetensors.part1of2", "model.safetensors-split-a", "model.safetensors.001"] {
        let folder = folder_of(&[(name, weights("a")[..40].to_vec())]);
        let error = Checkpoint::open(folder.path().join(name)).unwrap_err();
        assert_not_called_damaged(&error);
        assert_mentions(&error, &["join the pieces"]);
    }
}

#[test]
fn a_dtype_newer_than_ours_leaves_the_rest_readable() {
    let header = r#"{"new":{"dtype":"F3_E1M1","shape":[2,4],"data_offsets":[0,3]},
        "old":{"dtype":"U8","shape":[1],"data_offsets":[3,4]}}"#;
    let folder = folder_of(&[("model.safetensors", safetensors_with_header(header, &[1, 2, 3, 4]))]);
    let checkpoint = Checkpoint::open(folder.path()).unwrap();
    assert_eq!(bytes_of(&checkpoint.tensor("old").unwrap()), [4]);
    let new = checkpoint.tensor("new").unwrap();
    assert_eq!((new.dtype(), new.shape()), (DType::UNKNOWN, &[2, 4][..]));
    let error = new.read_bytes(0, &mut [0]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert_mentions(&error, &["'new'", "F3_E1M1"]);
    assert_eq!(bytes_of(&new.parts().unwrap()[0]), [1, 2, 3]);
}

#[test]
fn a_tied_weight_is_found_where_the_kept_tensor_lies() {
    let shard = |name: &str| {
        let tensor = r#"{"dtype":"U8","shape":[1],"data_offsets":[0,1]}"#;
        let header = format!(r#"{{"__metadata__":{{"head":"embed","unlisted":"embed"}},"{name}":{tensor}}}"#);
        safetensors_with_header(&header, &name.as_bytes()[..1])
    };
    for shard_of_head in ["1", "2"] {
        let pairs = [("embed", "1"), ("head", shard_of_head), ("norm", "2")];
        let folder =
            folder_of(&[("m.index.json", index(&pairs)), ("1", shard("embed")), ("2", shard("norm"))]);
        let checkpoint = Checkpoint::open(folder.path()).unwrap();
        let head = checkpoint.tensor("head").unwrap();
        assert_eq!((head.name(), bytes_of(&head)), ("head", b"e".to_vec()));
        assert_eq!(names(&checkpoint).unwrap(), "embed head norm");
    }
}

#[test]
fn a_name_that_its_shard_lacks_is_left_out_only_on_request() {
    let folder = folder_of(&[("m.index.json", index(&[("a", "1"), ("b", "1")])), ("1", weights("a"))]);
    let strict = Checkpoint::open(folder.path()).unwrap();
    assert_eq!(names(&strict).unwrap_err().kind(), ErrorKind::Malformed);

    let lenient =
        Checkpoint::open_with(folder.path(), &OpenOptions::new().allow_missing_shards(true)).unwrap();
    assert!(!lenient.contains("b").unwrap());
    assert_eq!(names(&lenient).unwrap(), "a");
    assert_eq!(lenient.tensor("b").unwrap_err().kind(), ErrorKind::Malformed);
}

#[test]
fn a_shard_that_changes_before_its_header_is_read_is_refused() {
    let pairs = [("a", "1"), ("b", "2")];
    let folder = folder_of(&[("m.index.json", index(&pairs)), ("1", weights("a")), ("2", weights("b"))]);
    let checkpoint = Checkpoint::open(folder.path()).unwrap();

    // The same size, so only the time shows it. A file system's clock may not have moved yet.
    let mut file = fs::File::options().write(true).open(folder.path().join("1")).unwrap();
    file.write_all(&weights("a")).unwrap();
    file.set_modified(SystemTime::now() + Duration::from_secs(5)).unwrap();
    let error = checkpoint.tensor("a").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Io);
    assert_mentions(&error, &["changed"]);

    fs::write(folder.path().join("new"), weights("other")).unwrap();
    // Windows may refuse to rename over a file that is open.
    fs::rename(folder.path().join("2"), folder.path().join("old")).unwrap();
    fs::rename(folder.path().join("new"), folder.path().join("2")).unwrap();
    assert_eq!(bytes_of(&checkpoint.tensor("b").unwrap()), [7]);
}

#[test]
fn an_index_may_name_100_000_shards_and_its_error_stays_short() {
    let open = |count: usize| {
        let pairs: Vec<_> = (0..count).map(|number| format!(r#""{number}":"{number}""#)).collect();
        let text = format!(r#"{{"weight_map":{{{}}}}}"#, pairs.join(","));
        let folder = folder_of(&[("index.json", text.into_bytes())]);
        Checkpoint::open(folder.path().join("index.json")).unwrap_err()
    };
    assert_eq!(open(100_001).kind(), ErrorKind::LimitExceeded);
    let error = open(100_000);
    assert_eq!((error.kind(), error.paths().len()), (ErrorKind::MissingFile, 100_000));
    assert!(error.to_string().len() < 3000);
}

#[test]
fn a_path_from_windows_has_backslashes_between_its_folders() {
    let pairs = [("a", "parts\\1.safetensors"), ("b", ".\\2.safetensors")];
    let files = [
        ("m.safetensors.index.json", index(&pairs)),
        ("parts/1.safetensors", weights("a")),
        ("2.safetensors", weights("b")),
    ];
    assert_eq!(list(&files).unwrap(), "a b");
}

#[cfg(feature = "onnx")]
#[test]
fn so_has_the_location_of_onnx_data() {
    let case = fixtures().join("onnx/external-location-only");
    let folder = tempfile::tempdir().unwrap();
    copy_folder(&case, folder.path());
    let mut model = fs::read(case.join("model.onnx")).unwrap();
    let ends: Vec<_> = (0..model.len()).filter(|&end| model[..=end].ends_with(b"weights/")).collect();
    assert!(!ends.is_empty());
    ends.into_iter().for_each(|end| model[end] = b'\\');
    fs::write(folder.path().join("model.onnx"), model).unwrap();

    let checkpoint = Checkpoint::open(folder.path()).unwrap();
    for (name, answers) in read_json(&case.join("case.json"))["tensors"].as_object().unwrap() {
        assert_eq!(answers["sha256"], sha256(&bytes_of(&checkpoint.tensor(name).unwrap())));
    }
}
