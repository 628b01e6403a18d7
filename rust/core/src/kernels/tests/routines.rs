//! The routines of every back end, bit for bit beside the scalar ones.

use fastrand::Rng;

use super::noise;
use crate::kernels::*;

const UNTOUCHED: f32 = -1234.5;

/// Runs `work` with each back end's routines, on the same random numbers, and compares the bits.
fn assert_all_agree(work: impl Fn(&Routines, &mut Rng) -> Vec<f32>) {
    for seed in 0..600 {
        // Which NaN an operation on two of them gives is the CPU's choice.
        let bits = |routines: &Routines| -> Vec<_> {
            let values = work(routines, &mut Rng::with_seed(seed));
            values.into_iter().map(|value| (!value.is_nan()).then(|| value.to_bits())).collect()
        };
        for backend in Kernels::available() {
            assert!(bits(&backend.routines) == bits(&Routines::SCALAR), "{}, seed {seed}", backend.name);
        }
    }
}

/// Any bits at all, or now and then a zero or a subnormal.
fn floats(random: &mut Rng, count: usize) -> Vec<f32> {
    let masks = [u32::MAX, u32::MAX, 0x807F_FFFF, 0x8000_0000];
    (0..count).map(|_| f32::from_bits(random.u32(..) & masks[random.usize(..4)])).collect()
}

/// Gives `fill` a slice of random length and alignment, and returns it with its surroundings.
fn filled(random: &mut Rng, fill: impl FnOnce(&mut Rng, &mut [f32])) -> Vec<f32> {
    let mut values = vec![UNTOUCHED; 300];
    let start = random.usize(..16);
    let count = random.usize(..260);
    fill(random, &mut values[start..start + count]);
    values
}

fn any_nibbles(random: &mut Rng) -> Nibbles {
    let mut order = [0, 1, 2, 3, 4, 5, 6, 7];
    random.shuffle(&mut order);
    Nibbles { levels: floats(random, 16).try_into().unwrap(), order }
}

#[test]
fn nibbles_agree() {
    assert_all_agree(|routines, random| {
        filled(random, |random, dst| {
            (routines.nibbles)(&noise(random, 4 * dst.len().div_ceil(8)), &any_nibbles(random), dst);
        })
    });
}

#[test]
fn rescaled_nibbles_agree() {
    assert_all_agree(|routines, random| {
        filled(random, |random, dst| {
            let dst = dst.as_chunks_mut::<{ Nibbles::STEP }>().0.as_flattened_mut();
            let group = Nibbles::STEP * random.usize(1..5);
            let [zeros, scales, biases] = [(); 3].map(|()| floats(random, dst.len().div_ceil(group)));
            let factors = Factors { zeros: &zeros, scales: &scales, biases: &biases };
            let src = noise(random, dst.len() / 2);
            (routines.rescaled_nibbles)(&src, &any_nibbles(random), group, factors, dst);
        })
    });
}

#[test]
fn streams_of_every_width_agree_with_a_count_of_bits() {
    assert_all_agree(|routines, random| {
        filled(random, |random, dst| {
            let bits = random.usize(1..=8);
            let src = noise(random, (dst.len() * bits).div_ceil(8));
            (routines.stream)(&src, bits as u32, dst);
            let bit = |place: usize| usize::from(src[place / 8] >> (place % 8) & 1);
            for (index, value) in dst.iter().enumerate() {
                assert_eq!(*value as usize, (0..bits).map(|at| bit(index * bits + at) << at).sum::<usize>());
            }
        })
    });
}

#[test]
fn fields_of_words_agree() {
    assert_all_agree(|routines, random| {
        filled(random, |random, dst| {
            let low = noise(random, 4 * dst.len());
            let high = noise(random, 4 * dst.len());
            (routines.word_fields)([&low, &high], random.u32(..32), random.u32(1..=8), dst);
        })
    });
}

#[test]
fn rescaled_fields_of_words_agree() {
    assert_all_agree(|routines, random| {
        let width = random.usize(1..150);
        let rows: Vec<_> = (0..random.usize(1..20)).map(|_| random.usize(..3)).collect();
        let bits = 1 << random.u32(1..=3);
        let step = 4 * width + random.usize(..9);
        let bytes = noise(random, (rows.len() + 1) * step);
        let src = WordFields { bytes: &bytes, step, shift: bits * random.u32(..32 / bits), bits };
        let [zeros, scales] = [(); 2].map(|()| floats(random, 3 * width));
        let mut dst = vec![UNTOUCHED; rows.len() * width];
        (routines.rescaled_word_fields)(
            src,
            Factors { zeros: &zeros, scales: &scales, biases: &[] },
            &rows,
            &mut dst,
        );
        dst
    });
}

#[test]
fn rescaling_agrees() {
    assert_all_agree(|routines, random| {
        filled(random, |random, values| {
            let [codes, zeros, scales, biases] = [(); 4].map(|()| floats(random, values.len()));
            values.copy_from_slice(&codes);
            let group = random.usize(1..70);
            if random.bool() {
                (routines.rescale_each)(values, &zeros, &scales);
            } else {
                let factors = Factors { zeros: &zeros, scales: &scales, biases: &biases };
                (routines.rescale_groups)(values, random.usize(1..=group), group, factors);
            }
        })
    });
}

#[test]
fn transpositions_agree() {
    assert_all_agree(|routines, random| {
        let rows = random.usize(1..150);
        let columns = random.usize(1..20);
        let src_step = 4 * columns + random.usize(..9);
        let dst_step = 4 * (rows + random.usize(..3));
        let src = noise(random, (rows - 1) * src_step + 4 * columns);
        let mut dst = vec![UNTOUCHED; (columns - 1) * dst_step / 4 + rows];
        let shape = Transposition { rows, columns, src_step, dst_step };
        (routines.transpose_words)(&src, shape, bytemuck::cast_slice_mut(&mut dst));
        dst
    });
}

#[test]
fn copies_agree() {
    assert_all_agree(|routines, random| {
        filled(random, |random, dst| {
            let dst: &mut [u8] = bytemuck::cast_slice_mut(dst);
            let skipped = random.usize(..=dst.len().min(3));
            (routines.copy_past_cache)(&noise(random, dst.len() - skipped), &mut dst[skipped..]);
        })
    });
}

#[test]
fn transposed_nibbles_agree_with_moving_each() {
    assert_all_agree(|routines, random| {
        let rows = 8 * random.usize(1..4);
        let width = random.usize(1..40);
        let step = 4 * width + random.usize(..9);
        let src = noise(random, rows * step);
        let mut dst = vec![0; rows * width];
        (routines.transpose_nibbles)(&src, step, width, &mut dst);
        for (row, word, nibble) in (0..rows * width * 8).map(|at| (at / 8 / width, at / 8 % width, at % 8)) {
            let byte = src[(row / 8 * 8 + nibble) * step + 4 * word + row % 8 / 2];
            assert_eq!(dst[row * width + word] >> (4 * nibble) & 15, u32::from(byte >> (row % 2 * 4) & 15));
        }
        bytemuck::cast_vec(dst)
    });
}
