//! A conversion writes weights or parts, and never codes as weights.

mod mixes;

use tensormap::{ErrorKind, convert};

use super::*;

#[test]
fn a_dequantised_checkpoint_is_written_as_plain_floats() {
    for case in sound_cases() {
        let folder = tempfile::tempdir().unwrap();
        // Of the formats, only .zt holds the blocks of ggml that need no second scale.
        let target = folder.path().join(if cfg!(feature = "zt") { "model.zt" } else { "model.safetensors" });
        let copy =
            Checkpoint::open(convert(&dequantized(&case), target, &WriteOptions::new()).unwrap()).unwrap();
        let answers = read_json(&case.join("case.json"));
        assert_eq!(copy.tensors().unwrap().len(), answers["tensors"].as_object().unwrap().len());
        for info in copy.tensors().unwrap() {
            let floats = floats_of(&copy.tensor(info.name()).unwrap());
            assert!(is_expected(&case, info.name(), &floats), "{case:?} {info:?}");
        }
    }
}

fn cast(source: &Path, options: WriteOptions) -> (TempDir, tensormap::Result<Checkpoint>) {
    let folder = tempfile::tempdir().unwrap();
    let source = Checkpoint::open(source).unwrap();
    let copy = convert(&source, folder.path().join("model.safetensors"), &options.cast(DType::F32));
    (folder, copy.and_then(Checkpoint::open))
}

#[test]
fn a_cast_that_would_widen_codes_dequantises_first() {
    for case in
        ["fp8-block", "fp8-dot-scale-fp4-experts", "ct-mixed", "modelopt-mixed", "bnb-nf4-bf16-storage"]
    {
        let case = corpus().join(case);
        let (_folder, copy) = cast(&case, WriteOptions::new());
        let copy = copy.unwrap();
        assert_eq!(copy.tensors().unwrap().len(), dequantized(&case).tensors().unwrap().len());
        for info in copy.tensors().unwrap() {
            assert!(
                floats_of(&copy.tensor(info.name()).unwrap()) == expected(&case, info.name()),
                "{case:?} {info:?}"
            );
        }
    }
}

#[test]
fn a_cast_of_codes_that_cannot_be_scaled_is_refused() {
    let refused = |case: &str| cast(&corpus().join(case), WriteOptions::new()).1.unwrap_err().kind();
    assert_eq!(refused("error-fp8-missing-scale"), ErrorKind::Malformed);
    assert_eq!(refused("error-unknown-method"), ErrorKind::Unsupported);
    let rest = WriteOptions::new().filter(|name| name == "lm_head.weight");
    assert_eq!(cast(&corpus().join("error-unknown-method"), rest).1.unwrap().tensors().unwrap().len(), 1);
}

#[test]
fn a_cast_keeps_codes_that_are_integers_and_the_lone_file_decodes() {
    let case = corpus().join("gptq-4");
    let (folder, copy) = cast(&case, WriteOptions::new());
    let dtypes = |model: Checkpoint| -> Vec<_> {
        let name = first_weight(&case);
        let logical = model.dequantized().unwrap();
        let info = logical.info(&name).unwrap();
        info.quantization().unwrap().parts().map(|(_, part)| model.info(part).unwrap().dtype()).collect()
    };
    assert_eq!(dtypes(copy.unwrap()), dtypes(Checkpoint::open(&case).unwrap()));
    let name = first_weight(&case);
    assert!(floats_of(&dequantized(folder.path()).tensor(&name).unwrap()) == expected(&case, &name));
}

#[test]
fn a_cast_leaves_the_scales_of_activations_beside_codes_that_it_keeps() {
    let folder = tempfile::tempdir().unwrap();
    let source = Checkpoint::open(corpus().join("modelopt-nvfp4")).unwrap();
    let copy =
        Checkpoint::open(convert(&source, &folder, &WriteOptions::new().cast(DType::BF16)).unwrap()).unwrap();
    let scale =
        copy.tensors().unwrap().into_iter().find(|info| info.name().ends_with(".input_scale")).unwrap();
    assert_eq!(scale.dtype(), DType::F32);
}

#[test]
fn a_filter_takes_a_weight_by_its_own_name_or_by_that_of_its_codes() {
    let case = corpus().join("gptq-4");
    let weight = first_weight(&case);
    let codes = weight.replace(".weight", ".qweight");
    for (name, is_wanted) in [(&weight, true), (&weight, false), (&codes, true), (&codes, false)] {
        let singled_out = name.clone();
        let (_folder, copy) =
            cast(&case, WriteOptions::new().filter(move |name| (name == singled_out) == is_wanted));
        let copy = copy.unwrap();
        for part in [&codes, &weight.replace(".weight", ".scales")] {
            assert_eq!(copy.contains(part).unwrap(), is_wanted, "{name} {part}");
        }
    }
}

#[test]
fn a_writer_that_casts_refuses_codes_unless_they_are_given_on_purpose() {
    for (case, ending) in [("fp8-block", ".weight"), ("gptq-4", ".qweight")] {
        let case = corpus().join(case);
        let codes =
            Checkpoint::open(&case).unwrap().tensor(&first_weight(&case).replace(".weight", ending)).unwrap();
        let folder = tempfile::tempdir().unwrap();
        let create = |name, options| CheckpointWriter::create(folder.path().join(name), &options).unwrap();
        let mut casting = create("cast.safetensors", WriteOptions::new().cast(DType::BF16));
        assert_mentions(&casting.write_tensor("w", &codes).unwrap_err(), &["dequantized()"]);
        casting.write_tensor("w", &codes.unscaled()).unwrap();
        create("plain.safetensors", WriteOptions::new()).write_tensor("w", &codes).unwrap();
    }
}

#[cfg(feature = "zt")]
#[test]
fn parts_in_another_format_are_read_and_verified() {
    let case = corpus().join("gptq-4-desc-act");
    let name = first_weight(&case);
    for compress in [true, false] {
        let folder = tempfile::tempdir().unwrap();
        fs::copy(case.join("config.json"), folder.path().join("config.json")).unwrap();
        let options = WriteOptions::new().compress(compress).shard_size_in_bytes(1);
        convert(&Checkpoint::open(&case).unwrap(), folder.path().join("model.zt"), &options).unwrap();
        let weight = dequantized(folder.path()).tensor(&name).unwrap();
        assert!(floats_of(&weight) == expected(&case, &name));
        assert_eq!(weight.verify().unwrap().verified_count(), 1);
        if !compress {
            let scales = &weight.parts().unwrap()[2];
            let place = scales.file_range().unwrap();
            let mut damaged = fs::read(place.path()).unwrap();
            damaged[place.file_offset() as usize] ^= 1;
            fs::write(place.path(), damaged).unwrap();
            let weight = dequantized(folder.path()).tensor(&name).unwrap();
            assert_eq!(weight.verify().unwrap_err().kind(), ErrorKind::DigestMismatch);
        }
    }
}
