//! Walks the table: scalar decoders against other libraries' values, and every back end against the scalar ones.

use std::io::Write;

use sha2::{Digest, Sha256};

use super::{DType, Decoder, Kernels};

/// Written by `tests/generate/dtypes.py`, which also describes [`reference_input`].
const REFERENCE: &str = include_str!("../../../../tests/fixtures/dtypes.json");

fn reference_input(dtype: DType) -> Vec<u8> {
    match dtype.block_bytes() as u32 {
        1 => (0..=u8::MAX).collect(),
        2 => (0..=u16::MAX).flat_map(u16::to_le_bytes).collect(),
        bytes => (0..1024 * bytes / 32).flat_map(|counter| Sha256::digest(counter.to_le_bytes())).collect(),
    }
}

fn sha256(bytes: impl Iterator<Item = u8>) -> String {
    Sha256::digest(bytes.collect::<Vec<_>>()).iter().map(|byte| format!("{byte:02x}")).collect()
}

fn elements_in(dtype: DType, src: &[u8]) -> usize {
    src.len() / dtype.block_bytes() as usize * dtype.block_elements() as usize
}

fn decode<T: Default + Clone>(dtype: DType, decoder: Decoder<T>, src: &[u8]) -> Vec<T> {
    let mut values = vec![T::default(); elements_in(dtype, src)];
    decoder(src, &mut values);
    values
}

fn one_nan(value: f32) -> u32 {
    if value.is_nan() { 0x7FC0_0000 } else { value.to_bits() }
}

/// Arithmetic on a scale that is NaN or infinite may give any NaN. Everything else is compared bit for bit.
fn assert_same(dtype: DType, found: &[f32], expected: &[f32], context: &str) {
    let bits = if dtype.is_quantized() { one_nan } else { f32::to_bits };
    assert_eq!(found.len(), expected.len());
    for (index, (&found, &expected)) in found.iter().zip(expected).enumerate() {
        assert_eq!(bits(found), bits(expected), "{dtype}, {context}, element {index}");
    }
}

fn vector_back_ends() -> impl Iterator<Item = Kernels> {
    Kernels::available().filter(|kernels| kernels.name != "scalar")
}

/// Calls `check` with the back end's name, the dtype, its kernel and its scalar decoder.
fn for_each_kernel(check: impl Fn(&str, DType, Decoder<f32>, Decoder<f32>)) {
    for backend in vector_back_ends() {
        for dtype in DType::all() {
            if let Some(kernel) = backend[dtype].decode {
                check(backend.name, dtype, kernel, dtype.row().floats.unwrap());
            }
        }
    }
}

#[test]
fn scalar_values_are_those_of_each_dtypes_own_library() {
    let reference: serde_json::Value = serde_json::from_str(REFERENCE).unwrap();
    for dtype in DType::all() {
        let expected = &reference[dtype.name()];
        let src = reference_input(dtype);
        let floats = dtype.row().floats.map(|decoder| decode(dtype, decoder, &src));
        let floats = floats.map(|values| sha256(values.into_iter().map(one_nan).flat_map(u32::to_le_bytes)));
        assert_eq!(floats.as_deref(), expected["f32_sha256"].as_str(), "{dtype} as floats");

        let integers = dtype.integer_decoder().map(|decoder| decode(dtype, decoder, &src));
        let integers = integers.map(|values| sha256(values.into_iter().flat_map(i64::to_le_bytes)));
        assert_eq!(integers.as_deref(), expected["i64_sha256"].as_str(), "{dtype} as integers");

        if floats.is_some() {
            assert_eq!(expected["block"], serde_json::json!([dtype.block_elements(), dtype.block_bytes()]));
        }
    }
}

#[test]
fn nans_keep_their_sign_and_payload() {
    let bits = |dtype: DType, src: &[u8]| decode(dtype, dtype.float_decoder().unwrap(), src)[0].to_bits();
    assert_eq!(bits(DType::F32, &0xFF80_0001_u32.to_le_bytes()), 0xFF80_0001);
    assert_eq!(bits(DType::BF16, &0xFF81_u16.to_le_bytes()), 0xFF81_0000);
    assert_eq!(bits(DType::F16, &0xFC01_u16.to_le_bytes()), 0xFFC0_2000);
    assert_eq!(bits(DType::F8_E5M2, &[0x7D]), 0x7FE0_0000);
    assert_eq!(bits(DType::F8_E4M3, &[0xFF]), 0xFFC0_0000);
}

#[test]
fn every_back_end_has_the_hot_and_the_quantised_dtypes() {
    let names: Vec<_> = vector_back_ends().map(|backend| backend.name).collect();
    // Past the test harness's capture, so that a back end which this CPU lacks is never skipped in silence.
    writeln!(std::io::stderr(), "vector back ends tested on this CPU: {names:?}").unwrap();
    assert_eq!(names.contains(&"neon"), cfg!(all(target_arch = "aarch64", target_endian = "little")));

    for backend in vector_back_ends() {
        for dtype in DType::all() {
            let hot = ["F16", "BF16", "F32", "F4"].contains(&dtype.name()) || dtype.name().starts_with("F8_");
            if hot || dtype.is_quantized() {
                let is_scalar =
                    std::ptr::fn_addr_eq(backend[dtype].decode.unwrap(), dtype.row().floats.unwrap());
                assert!(!is_scalar, "{} lacks {dtype}", backend.name);
            }
        }
    }
}

#[test]
fn kernels_match_scalar_on_every_narrow_pattern_and_on_noise() {
    for_each_kernel(|backend, dtype, kernel, scalar| {
        let src = reference_input(dtype);
        assert_same(dtype, &decode(dtype, kernel, &src), &decode(dtype, scalar, &src), backend);
    });
}

/// Filling a block with one 16-bit word makes that word its scale, wherever the layout keeps it.
#[test]
fn kernels_match_scalar_on_extreme_scales() {
    let words: [u16; 12] =
        [0, 0x8000, 0x0001, 0x83FF, 0x0400, 0x7BFF, 0xFBFF, 0x7C00, 0xFC00, 0x7C01, 0x7F7F, 0xFFFF];
    for_each_kernel(|backend, dtype, kernel, scalar| {
        for word in words {
            let src = word.to_le_bytes().repeat(dtype.block_bytes() as usize);
            assert_same(dtype, &decode(dtype, kernel, &src), &decode(dtype, scalar, &src), backend);
        }
    });
}

#[test]
fn kernels_write_exactly_their_range_at_any_length_and_alignment() {
    const UNTOUCHED: f32 = -1234.5;
    let mut noise = vec![0; 4096];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    for_each_kernel(|backend, dtype, kernel, scalar| {
        let most_blocks = if dtype.is_quantized() { 3 } else { 130 };
        for blocks in 0..=most_blocks {
            for offset in (blocks % 5..64).step_by(5) {
                let src = &noise[offset..][..blocks * dtype.block_bytes() as usize];
                let range = offset % 16..offset % 16 + elements_in(dtype, src);
                let mut expected = vec![UNTOUCHED; range.end + 32];
                let mut found = expected.clone();
                scalar(src, &mut expected[range.clone()]);
                kernel(src, &mut found[range]);
                assert_same(
                    dtype,
                    &found,
                    &expected,
                    &format!("{backend}, {blocks} blocks at byte {offset}"),
                );
            }
        }
    });
}

#[test]
fn every_dtype_with_values_can_be_swapped_there_and_back() {
    for dtype in DType::all().filter(|dtype| dtype.float_decoder().is_some()) {
        let swap = dtype.byte_swapper().unwrap();
        let original = reference_input(dtype);
        let mut bytes = original.clone();
        swap(&mut bytes);
        let has_wide_fields = dtype.block_bytes() > 1 && ![DType::MXFP4, DType::NVFP4].contains(&dtype);
        assert_eq!(bytes != original, has_wide_fields, "{dtype}");
        swap(&mut bytes);
        assert!(bytes == original, "{dtype}");
    }
}
