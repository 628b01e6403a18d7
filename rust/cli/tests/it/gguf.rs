//! `convert`, to GGUF and back.

use std::fs;

use crate::support::{Folder, fixture, run};

#[test]
fn a_model_is_quantised_in_one_step_and_comes_back_without_its_tokenizer() {
    let folder = Folder::new();
    let [file, back] = ["model.gguf", "back"].map(|name| format!("{}/{name}", folder.path().display()));
    let model = fixture("../gguf/llama3");
    run(&["convert", &model, &file, "--quantize", "q4_k"]).assert_fails(2, "q4_k_m");
    let forth = run(&["convert", &model, &file, "--quantize", "q4_k_m"]);
    assert_eq!((forth.code, &*forth.err), (0, ""));
    assert!(fs::read(&file).unwrap() == fs::read(fixture("../releases/llama3-q4_k_m.gguf")).unwrap());

    let converted = run(&["convert", &file, &back]);
    assert_eq!(converted.code, 0, "{}", converted.err);
    assert!(
        converted.err.contains("tokenizer") && converted.err.contains("not written"),
        "{}",
        converted.err
    );
    assert!(folder.path().join("back/config.json").exists());
}
