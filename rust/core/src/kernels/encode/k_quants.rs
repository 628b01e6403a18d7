//! Q4_K, Q5_K and Q6_K. A block of 256 values has groups of 32 or 16, whose scales are multiples of the block's own.
//!
//! The scales that the search finds are rounded to those multiples, and the values are then rounded again. A group whose scale
//! rounds to zero keeps the codes of the search, as in ggml.

use super::search::{AffineFit, Grids, LANES, LinearFit, NEGLIGIBLE, fit_affine, fit_linear};
use super::{clamp, nearest, nearest_byte, pack_nibbles, store_f16};

const Q4_K_GRIDS: Grids = Grids { top_code: 15.0, first_excess: -1.0, count: 21 };
const Q5_K_GRIDS: Grids = Grids { top_code: 31.0, first_excess: -0.5, count: 16 };

#[inline(always)]
pub(crate) fn q4_k(values: &[f32], bytes: &mut [u8]) {
    for (values, blocks) in
        values.chunks(32 * LANES).zip(bytes.as_chunks_mut::<144>().0.chunks_mut(LANES / 8))
    {
        let fit = fit_affine(values, &Q4_K_GRIDS);
        for (number, (values, block)) in values.as_chunks().0.iter().zip(blocks).enumerate() {
            let codes = affine_codes(values, &fit, 8 * number, Q4_K_GRIDS.top_code, &mut block[..16]);
            pack_pairs_of_groups(&codes, &mut block[16..]);
        }
    }
}

#[inline(always)]
pub(crate) fn q5_k(values: &[f32], bytes: &mut [u8]) {
    for (values, blocks) in
        values.chunks(32 * LANES).zip(bytes.as_chunks_mut::<176>().0.chunks_mut(LANES / 8))
    {
        let fit = fit_affine(values, &Q5_K_GRIDS);
        for (number, (values, block)) in values.as_chunks().0.iter().zip(blocks).enumerate() {
            let codes = affine_codes(values, &fit, 8 * number, Q5_K_GRIDS.top_code, &mut block[..16]);
            block[16..48].copy_from_slice(&high_bits(&codes, 1));
            pack_pairs_of_groups(&codes, &mut block[48..]);
        }
    }
}

#[inline(always)]
pub(crate) fn q6_k(values: &[f32], bytes: &mut [u8]) {
    for (values, blocks) in
        values.chunks(16 * LANES).zip(bytes.as_chunks_mut::<210>().0.chunks_mut(LANES / 16))
    {
        let fit = fit_linear(values);
        for (number, (values, block)) in values.as_chunks().0.iter().zip(blocks).enumerate() {
            let Some(codes) = linear_codes(values, &fit, 16 * number, &mut block[192..]) else {
                block.fill(0);
                continue;
            };
            for (half, codes) in codes.as_chunks::<128>().0.iter().enumerate() {
                pack_nibbles(codes, &mut block[64 * half..][..64]);
                block[128 + 32 * half..][..32].copy_from_slice(&high_bits(codes, 2));
            }
        }
    }
}

/// The `width` bits above each code's nibble. Byte `i` has those of code `i` in each run of 32, the first run's lowest.
#[inline(always)]
fn high_bits(codes: &[u8], width: usize) -> [u8; 32] {
    let mut bytes = [0; 32];
    for (run, codes) in codes.as_chunks::<32>().0.iter().enumerate() {
        for (byte, code) in bytes.iter_mut().zip(codes) {
            *byte |= (code >> 4) << (width * run);
        }
    }
    bytes
}

#[inline(always)]
fn pack_pairs_of_groups(codes: &[u8; 256], bytes: &mut [u8]) {
    for (codes, bytes) in codes.as_chunks::<64>().0.iter().zip(bytes.as_chunks_mut::<32>().0) {
        pack_nibbles(codes, bytes);
    }
}

/// Fills `head` with the two F16 units and the 6-bit multiples of each. The block's groups are in the lanes from `first`.
#[inline(always)]
fn affine_codes(
    values: &[f32; 256],
    fit: &AffineFit,
    first: usize,
    top_code: f32,
    head: &mut [u8],
) -> [u8; 256] {
    let (scale_unit, scales) = six_bit_multiples(&fit.scale[first..][..8], 1.0, &mut head[..2]);
    let (min_unit, mins) = six_bit_multiples(&fit.offset[first..][..8], -1.0, &mut head[2..4]);
    for group in 0..4 {
        head[4 + group] = scales[group] | (scales[group + 4] >> 4) << 6;
        head[8 + group] = mins[group] | (mins[group + 4] >> 4) << 6;
        head[12 + group] = scales[group + 4] & 15 | mins[group + 4] << 4;
    }

    let mut codes = [0; 256];
    for group in 0..8 {
        let scale = scale_unit * f32::from(scales[group]);
        let min = min_unit * f32::from(mins[group]);
        let (density, origin) = (fit.density[first + group], fit.origin[first + group]);
        for index in 32 * group..32 * group + 32 {
            let exact =
                if scale == 0.0 { density * (values[index] - origin) } else { (values[index] + min) / scale };
            codes[index] = nearest_byte(clamp(exact, 0.0, top_code));
        }
    }
    codes
}

/// Of eight `values` times `sign`. It stores the unit in `bytes`, and gives it with its multiples.
#[inline(always)]
fn six_bit_multiples(values: &[f32], sign: f32, bytes: &mut [u8]) -> (f32, [u8; 8]) {
    let mut largest = 0.0;
    for value in values {
        largest = if sign * value > largest { sign * value } else { largest };
    }
    let density = if largest > 0.0 { 63.0 / largest } else { 0.0 };
    let mut multiples = [0; 8];
    for (multiple, value) in multiples.iter_mut().zip(values) {
        *multiple = nearest_byte(clamp(density * (sign * value), 0.0, 63.0));
    }
    (store_f16(largest / 63.0, bytes), multiples)
}

/// Fills `tail` with the 8-bit multiples and their F16 unit. It gives `None` for a block of zeros.
#[inline(always)]
fn linear_codes(values: &[f32; 256], fit: &LinearFit, first: usize, tail: &mut [u8]) -> Option<[u8; 256]> {
    let mut extreme = 0.0f32;
    for &scale in &fit.scale[first..][..16] {
        extreme = if scale.abs() > extreme.abs() { scale } else { extreme };
    }
    if extreme.abs() < NEGLIGIBLE {
        return None;
    }
    let density = -128.0 / extreme;
    let unit = store_f16(1.0 / density, &mut tail[16..]);

    let mut codes = [0; 256];
    for (group, stored) in tail[..16].iter_mut().enumerate() {
        let lane = first + group;
        let multiple = nearest(clamp(density * fit.scale[lane], -128.0, 127.0));
        *stored = nearest_byte(multiple);
        if fit.extreme[lane].abs() < NEGLIGIBLE {
            continue;
        }
        let scale = unit * multiple;
        for index in 16 * group..16 * group + 16 {
            let exact = if scale == 0.0 { fit.density[lane] * values[index] } else { values[index] / scale };
            codes[index] = nearest_byte(clamp(exact, -32.0, 31.0)).wrapping_add(32);
        }
    }
    Some(codes)
}
