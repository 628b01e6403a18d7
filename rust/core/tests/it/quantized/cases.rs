//! Every way of reading gives the library's values.

use std::panic::catch_unwind;

use fastrand::Rng;
use tensormap::{ErrorKind, OpenOptions, Precision, Quantization, ReadMethod, Tensor};

use super::*;

#[test]
fn every_case_gives_its_librarys_floats() {
    let mut cases = folders_in(&corpus());
    assert!(cases.len() >= 150);
    cases.retain(|case| {
        catch_unwind(|| [ReadMethod::Read, ReadMethod::Map].map(|way| check_case(case, way))).is_err()
    });
    assert!(cases.is_empty(), "failed: {cases:#?}");
}

fn check_case(case: &Path, method: ReadMethod) {
    let answers = read_json(&case.join("case.json"));
    let stored = Checkpoint::open_with(path_of(case), &OpenOptions::new().read_method(method)).unwrap();
    let model = stored.dequantized().unwrap();
    if answers["expect"] == "error" {
        let name = answers["tensor"].as_str().unwrap();
        let read = |tensor: Tensor| tensor.read_floats(0, &mut vec![0.0; tensor.element_count() as usize]);
        let error = model.tensor(name).and_then(read).unwrap_err();
        let kind = if answers["scheme"] == "unknown" { ErrorKind::Unsupported } else { ErrorKind::Malformed };
        assert_eq!(error.kind(), kind, "{error}");
        assert!(error.file().unwrap().starts_with(std::path::absolute(case).unwrap()), "{error}");
        let words = answers["mentions"].as_array().unwrap().iter().map(|word| word.as_str().unwrap());
        assert_mentions(&error, &words.chain([name]).collect::<Vec<_>>());
        if kind == ErrorKind::Unsupported {
            assert_eq!(model.tensors().unwrap_err().kind(), kind);
        }
        return stored
            .tensors()
            .unwrap()
            .iter()
            .for_each(|info| drop(floats_of(&stored.tensor(info.name()).unwrap().unscaled())));
    }
    let tensors = answers["tensors"].as_object().unwrap();
    for (name, answer) in tensors {
        let info = model.info(name).unwrap();
        let tensor = model.tensor(name).unwrap();
        assert_eq!(answer["shape"], Value::from(info.shape()), "{name}");
        assert_eq!((info.shape(), info.dtype()), (tensor.shape(), tensor.dtype()));
        assert_eq!(answer["quantized"], info.quantization().is_some(), "{name}");
        // ONNX keeps small tensors as lists of numbers, which cannot be mapped.
        if stored.format().unwrap() != "onnx" {
            assert_eq!(answer["quantized"], tensor.map().is_err(), "{name}");
        }
        let floats = floats_of(&tensor);
        assert!(is_expected(case, name, &floats), "{name}");
        if let Some(quantization) = info.quantization() {
            assert_eq!(answers["scheme"], quantization.scheme());
            check_parts(&stored, &model, name);
            check_pieces(&tensor, &floats, 8);
            check_products(&tensor, &floats, precision_of(case, &tensor, quantization));
        }
    }
    let listed: Vec<_> = model.tensors().unwrap().iter().map(|info| info.name()).collect();
    assert_eq!(listed, tensors.keys().collect::<Vec<_>>());
    assert_eq!(model.verify().unwrap().unverified_count(), listed.len());
}

fn check_parts(stored: &Checkpoint, model: &Checkpoint, name: &str) {
    let parts = model.tensor(name).unwrap().parts().unwrap();
    let described = model.info(name).unwrap().quantization().unwrap().parts();
    assert_eq!((parts[0].name(), parts.len()), ("codes", described.len()));
    for (part, (role, stored_name)) in parts.iter().zip(described) {
        assert_eq!(part.name(), role);
        let same = stored.tensor(stored_name).unwrap();
        assert!(part.file_range().ok() == same.file_range().ok() && bytes_of(part) == bytes_of(&same));
        // Only the codes could be taken for the weight.
        let floats = same.read_floats(0, &mut vec![0.0; same.element_count() as usize]);
        assert_eq!(floats.is_err(), role == "codes", "{stored_name}");
        floats.err().inspect(|error| assert_mentions(error, &["dequantized()", stored_name]));
        assert_eq!(model.contains(stored_name).unwrap(), stored_name == name);
    }
}

/// Only integer codes of 4 or 8 bits may have their vectors rounded. Bytes can hold floats too, and the case's name says so.
fn precision_of(case: &Path, tensor: &Tensor, quantization: &Quantization) -> Precision {
    let case = case.file_name().unwrap().to_str().unwrap();
    let are_floats = ["fp4", "nf4", "mxfp8"].iter().any(|kind| case.contains(kind))
        || tensor.parts().unwrap()[0].dtype().name().starts_with('F');
    if matches!(quantization.bits(), 4 | 8) && !are_floats { Precision::Int16 } else { Precision::F32 }
}

fn check_products(tensor: &Tensor, floats: &[f32], precision: Precision) {
    if tensor.shape().len() < 2 {
        return;
    }
    if let [count, _, _, ..] = *tensor.shape() {
        let last = &floats[floats.len() - floats.len() / count as usize..];
        return check_products(&tensor.select(0, count - 1).unwrap(), last, precision);
    }
    assert_products_both_ways_within(tensor, floats, precision);
    for first in [16, 3].into_iter().filter(|first| *first < tensor.shape()[1]) {
        let view = tensor.narrow(1, first, tensor.shape()[1] - first).unwrap();
        assert_products_within(&view, &floats_of(&view), precision);
    }
}

/// Random ranges, bytes, rows and views equal the same part of `floats`.
fn check_pieces(tensor: &Tensor, floats: &[f32], rounds: u64) {
    let shape = tensor.shape();
    let bytes: &[u8] = bytemuck::cast_slice(floats);
    for mut random in (0..rounds).map(Rng::with_seed) {
        let start = random.usize(..floats.len());
        let mut part = vec![0.0; random.usize(..=floats.len() - start)];
        tensor.read_floats(start as u64, &mut part).unwrap();
        assert!(bits(&part) == bits(&floats[start..][..part.len()]), "{tensor:?} from element {start}");

        let start = random.usize(..bytes.len());
        let mut part = vec![0; random.usize(..=(bytes.len() - start).min(300_000))];
        tensor.read_bytes(start as u64, &mut part).unwrap();
        assert!(part == bytes[start..][..part.len()], "{tensor:?} from byte {start}");

        let rows = [(); 3].map(|()| random.u64(..shape[0]));
        let length = floats.len() / shape[0] as usize;
        let mut gathered = vec![0.0; rows.len() * length];
        tensor.gather_rows(&rows, &mut gathered).unwrap();
        assert!(
            bits(&gathered) == bits(&rows.map(|row| &floats[row as usize * length..][..length]).concat())
        );

        let axis = random.usize(..shape.len());
        let first = random.u64(..shape[axis]);
        let count = if random.bool() { 1 } else { random.u64(1..=shape[axis] - first) };
        let inner = shape[axis + 1..].iter().product::<u64>() as usize;
        let runs = floats.chunks(shape[axis] as usize * inner);
        let kept: Vec<_> =
            runs.flat_map(|run| &run[first as usize * inner..][..count as usize * inner]).copied().collect();
        let view = tensor.narrow(axis, first, count).unwrap();
        assert!(bits(&floats_of(&view)) == bits(&kept), "{count} from {first} of axis {axis} of {tensor:?}");
    }
}

#[test]
fn weights_of_many_tiles_are_read_alike_on_one_thread_and_on_several() {
    let models: [(_, &[usize], &[usize]); 5] = [
        ("gptq-3", &[9, 45], &[45, 9]),
        ("gptq-4-v2", &[12, 70], &[70, 12]),
        ("awq-gemm", &[20, 9], &[9, 20]),
        ("mlx-affine-5", &[3, 400], &[3, 400]),
        ("mxfp4-experts", &[1, 21, 30], &[1, 30, 21]),
    ];
    for (case, stored_times, logical_times) in models {
        let (folder, name, values) = enlarged(case, stored_times, logical_times);
        for (threads, method) in [(1, ReadMethod::Read), (3, ReadMethod::Map)] {
            let options = OpenOptions::new().threads(threads).read_method(method);
            let tensor = Checkpoint::open_with(folder.path(), &options)
                .unwrap()
                .dequantized()
                .unwrap()
                .tensor(&name)
                .unwrap();
            assert!(bits(&floats_of(&tensor)) == bits(&values), "{case}");
            check_pieces(&tensor, &values, 2);
            if threads > 1 {
                let is_in_integers = matches!(case, "gptq-4-v2" | "awq-gemm");
                check_products(
                    &tensor,
                    &values,
                    if is_in_integers { Precision::Int16 } else { Precision::F32 },
                );
            }
        }
    }
}

#[test]
fn the_description_gives_the_bits_the_block_and_the_parts() {
    let case = fixtures().join("quantized/gptq-4-early");
    let model = dequantized(&case);
    let info = model.info(&first_weight(&case)).unwrap();
    let quantization = info.quantization().unwrap();
    assert_eq!((quantization.bits(), quantization.block_shape()), (4, &[1, 32][..]));
    let parts: Vec<_> =
        quantization.parts().map(|(role, name)| (role, name.rsplit('.').next().unwrap())).collect();
    assert_eq!(parts, [("codes", "qweight"), ("zero_points", "qzeros"), ("scales", "scales")]);
}

#[test]
fn a_model_with_no_scheme_gives_the_same_tensors() {
    let cases = format_cases(&fixtures()).into_iter();
    // That one has int8 values beside their scales.
    let cases = cases.filter(|case| !case.ends_with("pytorch/parts"));
    for stored in cases.filter_map(|case| Checkpoint::open(sound_checkpoint_in(&case)?).ok()) {
        let model = stored.dequantized().unwrap();
        assert_eq!(format!("{:?}", model.tensors().unwrap()), format!("{:?}", stored.tensors().unwrap()));
    }
}

#[test]
fn closing_either_view_closes_both() {
    let case = corpus().join("fp8-block");
    let stored = Checkpoint::open(&case).unwrap();
    let model = stored.dequantized().unwrap();
    let weight = model.tensor(&first_weight(&case)).unwrap();
    model.close();
    assert_eq!(stored.tensors().unwrap_err().kind(), ErrorKind::Closed);
    assert_eq!(weight.read_floats(0, &mut [0.0]).unwrap_err().kind(), ErrorKind::Closed);
}
