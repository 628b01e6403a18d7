//! Each back end's encoders give the bytes of the scalar ones. `tests/it/gguf_writing` compares those in use with ggml's.

use crate::dtype::DType;
use crate::kernels::Kernels;

#[test]
fn every_back_end_encodes_the_same_bytes() {
    let mut random = fastrand::Rng::with_seed(1);
    // Nine blocks of the K types fill the lanes once and start on them again. The scales reach down to subnormal ones.
    let scales = [1.0, 0.0, 1e-4, 1e-7, 1e-14, 1e-20, 1e-38, 1e-43, 6e4];
    let values: Vec<_> = (0..9 * 256).map(|index| (random.f32() - 0.4) * scales[index / 256]).collect();
    let encodable: Vec<_> = DType::all().filter(|dtype| Kernels::get()[*dtype].encode.is_some()).collect();
    assert_eq!(encodable.len(), 7);
    for dtype in encodable {
        let encoded = |kernels: &Kernels, filler: u8| {
            let mut bytes = vec![filler; dtype.size_in_bytes(values.len() as u64).unwrap() as usize];
            kernels[dtype].encode.unwrap()(&values, &mut bytes);
            bytes
        };
        let expected = encoded(&Kernels::scalar(), 0);
        for kernels in Kernels::available() {
            assert!(encoded(&kernels, 0xFF) == expected, "{dtype} in {}", kernels.name);
        }
        let mut decoded = vec![0.0; values.len()];
        dtype.float_decoder().unwrap()(&expected, &mut decoded);
        assert!(decoded.iter().all(|value| value.is_finite()), "{dtype}");
    }
}
