//! Multiplications by weights that are larger than the cases', and so have many tiles.

use fastrand::Rng;
use serde_json::json;
use tensormap::{OpenOptions, Precision};

use super::*;

const OUTPUTS: u64 = 296;
const INPUTS: u64 = 1152;

fn codes(dtype: DType, shape: &[u64]) -> Part {
    let mut bytes = vec![0; dtype.size_in_bytes(shape.iter().product()).unwrap() as usize];
    Rng::with_seed(shape[0]).fill(&mut bytes);
    Part { dtype, shape: shape.into(), bytes }
}

fn factors(shape: &[u64]) -> Part {
    let values = random_floats(&mut Rng::with_seed(3), shape.iter().product::<u64>() as usize);
    Part { dtype: DType::F32, shape: shape.into(), bytes: bytemuck::cast_slice(&values).to_vec() }
}

fn model(config: Value, parts: impl IntoIterator<Item = (&'static str, Part)>) -> Model {
    let parts = parts.into_iter().map(|(name, part)| (format!("m.{name}"), part)).collect();
    Model { config, metadata: Metadata::default(), side_files: Vec::new(), parts }
}

fn gptq(bits: u64, group_of: impl Fn(i32) -> i32) -> Model {
    let groups: Vec<_> = (0..INPUTS as i32).map(group_of).collect();
    let config = json!({ "quantization_config": { "quant_method": "gptq", "bits": bits, "group_size": 128, "sym": false } });
    let parts = [
        ("qweight", codes(DType::I32, &[INPUTS * bits / 32, OUTPUTS])),
        ("qzeros", codes(DType::I32, &[INPUTS / 128, OUTPUTS * bits / 32])),
        ("scales", factors(&[INPUTS / 128, OUTPUTS])),
        (
            "g_idx",
            Part { dtype: DType::I32, shape: vec![INPUTS], bytes: bytemuck::cast_slice(&groups).to_vec() },
        ),
    ];
    model(config, parts)
}

fn awq() -> Model {
    let config = json!({ "quantization_config": { "quant_method": "awq", "bits": 4, "group_size": 64, "version": "gemm" } });
    let parts = [
        ("qweight", codes(DType::I32, &[INPUTS, OUTPUTS / 8])),
        ("qzeros", codes(DType::I32, &[INPUTS / 64, OUTPUTS / 8])),
        ("scales", factors(&[INPUTS / 64, OUTPUTS])),
    ];
    model(config, parts)
}

fn mlx(bits: u64) -> Model {
    let parts = [
        ("weight", codes(DType::U32, &[OUTPUTS, INPUTS * bits / 32])),
        ("scales", factors(&[OUTPUTS, INPUTS / 32])),
        ("biases", factors(&[OUTPUTS, INPUTS / 32])),
    ];
    model(json!({ "quantization": { "bits": bits, "group_size": 32 } }), parts)
}

fn weight_of(folder: &Path, precision: Precision, threads: usize) -> tensormap::Tensor {
    let options = OpenOptions::new().precision(precision).threads(threads);
    Checkpoint::open_with(folder, &options).unwrap().dequantized().unwrap().tensor("m.weight").unwrap()
}

#[test]
fn integer_schemes_are_multiplied_in_integers_whatever_the_threads() {
    let in_runs = |input: i32| input / 32 % 9;
    for model in [gptq(4, |input| input / 128), gptq(8, in_runs), awq(), mlx(4), mlx(8)] {
        let folder = model.write();
        let results = |precision, threads| {
            let view = weight_of(folder.path(), precision, threads)
                .narrow(1, 96, 1024)
                .unwrap()
                .narrow(0, 3, 290)
                .unwrap();
            assert_products_within(&view, &floats_of(&view), precision)
        };
        let int16 = results(Precision::Int16, 1);
        assert_eq!(bits(&int16), bits(&results(Precision::Int16, 3)), "{}", model.config);
        assert_eq!(int16 != results(Precision::Int8, 2), has_integer_kernels(), "{}", model.config);
    }
}

#[test]
fn groups_in_any_order_are_multiplied_in_floats() {
    let folder = gptq(4, |input| input % 9).write();
    let weight = weight_of(folder.path(), Precision::Int8, 2).narrow(0, 0, 40).unwrap();
    assert_products_within(&weight, &floats_of(&weight), Precision::F32);
}

#[test]
fn columns_of_codes_give_the_floats_that_their_rows_do() {
    for model in [gptq(4, |input| input / 128), gptq(4, |input| input / 32 % 9), awq()] {
        let folder = model.write();
        let weight = weight_of(folder.path(), Precision::F32, 2);
        let as_stored = floats_of(&weight.transpose(0, 1).unwrap());
        let expected = transposed(&as_stored, OUTPUTS as usize);
        assert_eq!(bits(&floats_of(&weight)), bits(&expected), "{}", model.config);
        let view = weight.narrow(0, 3, 290).unwrap().narrow(1, 96, 800).unwrap();
        let rows = expected.chunks(INPUTS as usize).skip(3).take(290);
        let expected: Vec<f32> = rows.flat_map(|row| &row[96..][..800]).copied().collect();
        assert_eq!(bits(&floats_of(&view)), bits(&expected), "{}", model.config);
    }
}
