use serde_json::json;

use crate::support::{Folder, case, fixture, floats, run};

fn model(folder: &Folder) -> String {
    folder.safetensors(
        "model",
        &[
            ("layers.0.weight", "F32", &[2, 512], floats(&[0.0; 1024])),
            ("layers.0.bias", "F32", &[2], floats(&[0.0; 2])),
            ("step", "I64", &[], vec![0; 8]),
        ],
    )
}

#[test]
fn the_table_has_each_tensor_and_totals() {
    let run = run(&["ls", &model(&Folder::new())]);
    assert_eq!((run.code, run.err.as_str()), (0, ""));
    assert_eq!(
        run.lines(),
        [
            "NAME DTYPE SHAPE SIZE",
            "layers.0.bias F32 [2] 8 B",
            "layers.0.weight F32 [2, 512] 4.0 KiB",
            "step I64 [] 8 B",
            "",
            "F32 2 tensors 1,026 elements 4.0 KiB",
            "I64 1 tensor 1 element 8 B",
            "total 3 tensors 1,027 elements 4.0 KiB",
            "safetensors, 1 shard",
        ]
    );
}

#[test]
fn json_agrees_with_each_formats_own_library() {
    for folder in ["pytorch/llama-sharded-index", "numpy/npz-edge-shapes", "zt/sharded"] {
        let (case, path) = case(folder);
        let listing = run(&["ls", "--json", &path]).json();
        let (listed, expected) =
            (listing["tensors"].as_array().unwrap(), case["tensors"].as_object().unwrap());
        assert_eq!((listed.len(), &listing["tensor_count"]), (expected.len(), &json!(expected.len())));
        assert!(folder.starts_with(listing["format"].as_str().unwrap()));
        for tensor in listed {
            let expected = &expected[tensor["name"].as_str().unwrap()];
            assert_eq!([&tensor["dtype"], &tensor["shape"]], [&expected["dtype"], &expected["shape"]]);
        }
    }
}

#[test]
fn a_filter_is_a_substring_or_a_whole_pattern() {
    let folder = Folder::new();
    let path = model(&folder);
    for (filters, bytes) in [
        (&["-f", "0."][..], 4104),
        (&["--filter", "*.bias"], 8),
        (&["-f", "l*t", "-f", "step"], 4104),
        (&["-f", "0.*"], 0),
    ] {
        assert_eq!(
            run(&[&["ls", "--json", &path], filters].concat()).json()["size_in_bytes"],
            bytes,
            "{filters:?}"
        );
    }
}

#[test]
fn metadata_is_printed_on_request() {
    let path = fixture("pytorch/training-objects/model.pt");
    assert!(run(&["ls", "--json", &path]).json().get("metadata").is_none());
    assert_eq!(run(&["ls", "--json", "--metadata", &path]).json()["metadata"]["input"], json!([3, 8]));
    assert!(run(&["ls", "--metadata", &path]).lines().contains(&"best 0.75".into()));
}

#[test]
fn a_partial_download_is_listed_on_request() {
    let folder = Folder::new();
    folder.safetensors("a", &[("x", "U8", &[1], vec![1])]);
    let index = br#"{"weight_map": {"x": "a.safetensors", "y": "b.safetensors"}}"#;
    let index = folder.file("model.safetensors.index.json", index);
    run(&["ls", &index]).assert_fails(1, "b.safetensors");
    let listing = run(&["ls", "--json", "--allow-missing-shards", &index]).json();
    assert_eq!(listing["tensor_count"], 1);
    assert_eq!(listing["missing_shards"], json!([folder.path().join("b.safetensors")]));
}
