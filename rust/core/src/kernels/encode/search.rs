//! The searches for the scales of the K types. Each lane holds one group of values, and runs a search of its own.
//!
//! A search rounds the group on each of several grids, fits the scale to those codes by weighted least squares, and keeps the
//! best fit. Every innermost loop runs over the lanes and has no branch, so that the compiler vectorises it.

// Indexing shows that the arrays move in step.
#![allow(clippy::needless_range_loop)]

use super::{clamp, nearest};

/// Too many for the compiler to unroll, after which it vectorises poorly. A search's arrays still fit the first-level cache.
pub(super) const LANES: usize = 64;

/// A group whose values are all smaller than this is stored as zeros.
pub(super) const NEGLIGIBLE: f32 = 1e-15;

/// The grids that Q6_K tries, in order: how many tenths of a code each has beyond 32.
const LINEAR_STEPS: [i8; 19] = [0, -9, -8, -7, -6, -5, -4, -3, -2, -1, 1, 2, 3, 4, 5, 6, 7, 8, 9];

pub(super) type Lanes = [f32; LANES];

/// Value `i` of each group is in row `i`.
#[repr(align(64))]
struct Groups<const N: usize>([Lanes; N]);

/// The grids that a search with offsets tries. Each spreads a group's range over a tenth of a code more than the last.
pub(super) struct Grids {
    pub top_code: f32,
    /// How many codes the first one has beyond `top_code`.
    pub first_excess: f32,
    pub count: u8,
}

/// A value is `scale × code + offset`, and its code was `(value − origin) × density`, rounded.
pub(super) struct AffineFit {
    pub scale: Lanes,
    /// Never positive.
    pub offset: Lanes,
    pub origin: Lanes,
    pub density: Lanes,
}

/// A value is `scale × code`, and its code was `value × density`, rounded.
pub(super) struct LinearFit {
    pub scale: Lanes,
    pub density: Lanes,
    /// The value of the largest magnitude.
    pub extreme: Lanes,
}

/// The lanes beyond the groups of `values` get zeros.
#[inline(always)]
fn across_lanes<const N: usize>(values: &[f32]) -> Groups<N> {
    let mut groups = Groups([[0.0; LANES]; N]);
    for (lane, group) in (0..LANES).zip(values.as_chunks::<N>().0) {
        for index in 0..N {
            groups.0[index][lane] = group[index];
        }
    }
    groups
}

/// With `if`, an update in place becomes a masked store, which AMD's processors run slowly.
#[inline(always)]
fn select(condition: bool, if_true: f32, if_false: f32) -> f32 {
    let mask = u32::from(condition).wrapping_neg();
    f32::from_bits(if_true.to_bits() & mask | if_false.to_bits() & !mask)
}

/// For Q4_K and Q5_K, with groups of 32. A value's weight is its magnitude plus the root mean square of its group.
#[inline(always)]
pub(super) fn fit_affine(values: &[f32], grids: &Grids) -> AffineFit {
    let values = &across_lanes::<32>(values);
    let [mut min, mut squares, mut sum_w, mut sum_x] = [[0.0f32; LANES]; 4];
    let mut max = values.0[0];
    for row in &values.0 {
        for lane in 0..LANES {
            min[lane] = select(row[lane] < min[lane], row[lane], min[lane]);
            max[lane] = select(row[lane] > max[lane], row[lane], max[lane]);
            squares[lane] += row[lane] * row[lane];
        }
    }
    let mut root_mean_square = [0.0; LANES];
    let mut best = AffineFit { scale: min, offset: min, origin: min, density: min };
    for lane in 0..LANES {
        root_mean_square[lane] = (squares[lane] / 32.0).sqrt();
        best.density[lane] = grids.top_code / (max[lane] - min[lane]);
        best.scale[lane] = 1.0 / best.density[lane];
    }
    let (mut weights, mut codes) = (Groups([[0.0; LANES]; 32]), Groups([[0.0; LANES]; 32]));
    for index in 0..32 {
        for lane in 0..LANES {
            let value = values.0[index][lane];
            let weight = root_mean_square[lane] + value.abs();
            weights.0[index][lane] = weight;
            codes.0[index][lane] =
                nearest(clamp(best.density[lane] * (value - min[lane]), 0.0, grids.top_code));
            sum_w[lane] += weight;
            sum_x[lane] += weight * value;
        }
    }
    let mut least_error = squared_error(values, &weights, &codes, &best.scale, &best.offset);

    for step in 0..grids.count {
        // Each grid starts at the best offset so far.
        let origin = best.offset;
        let span = grids.first_excess + 0.1 * f32::from(step) + grids.top_code;
        let [mut density, mut sum_c, mut sum_cc, mut sum_cx] = [[0.0f32; LANES]; 4];
        for lane in 0..LANES {
            density[lane] = span / (max[lane] - origin[lane]);
        }
        for index in 0..32 {
            for lane in 0..LANES {
                let value = values.0[index][lane];
                let code = nearest(clamp(density[lane] * (value - origin[lane]), 0.0, grids.top_code));
                let weighted = weights.0[index][lane] * code;
                codes.0[index][lane] = code;
                sum_c[lane] += weighted;
                sum_cc[lane] += weighted * code;
                sum_cx[lane] += weighted * value;
            }
        }

        let [mut determinant, mut scale, mut offset] = [[0.0f32; LANES]; 3];
        for lane in 0..LANES {
            determinant[lane] = sum_w[lane] * sum_cc[lane] - sum_c[lane] * sum_c[lane];
            let free_scale = (sum_w[lane] * sum_cx[lane] - sum_x[lane] * sum_c[lane]) / determinant[lane];
            let free_offset = (sum_cc[lane] * sum_x[lane] - sum_c[lane] * sum_cx[lane]) / determinant[lane];
            scale[lane] = select(free_offset > 0.0, sum_cx[lane] / sum_cc[lane], free_scale);
            offset[lane] = select(free_offset > 0.0, 0.0, free_offset);
        }

        let error = squared_error(values, &weights, &codes, &scale, &offset);
        for lane in 0..LANES {
            let is_better =
                (max[lane] > min[lane]) & (determinant[lane] > 0.0) & (error[lane] < least_error[lane]);
            least_error[lane] = select(is_better, error[lane], least_error[lane]);
            best.scale[lane] = select(is_better, scale[lane], best.scale[lane]);
            best.offset[lane] = select(is_better, offset[lane], best.offset[lane]);
            best.origin[lane] = select(is_better, origin[lane], best.origin[lane]);
            best.density[lane] = select(is_better, density[lane], best.density[lane]);
        }
    }
    best
}

#[inline(always)]
fn squared_error(
    values: &Groups<32>,
    weights: &Groups<32>,
    codes: &Groups<32>,
    scale: &Lanes,
    offset: &Lanes,
) -> Lanes {
    let mut sum = [0.0; LANES];
    for index in 0..32 {
        for lane in 0..LANES {
            let difference = scale[lane] * codes.0[index][lane] + offset[lane] - values.0[index][lane];
            sum[lane] += weights.0[index][lane] * (difference * difference);
        }
    }
    sum
}

/// For Q6_K, with groups of 16 and codes from −32 to 31. A value's weight is its square.
#[inline(always)]
pub(super) fn fit_linear(values: &[f32]) -> LinearFit {
    let values = &across_lanes::<16>(values);
    let mut best = LinearFit { scale: [0.0; LANES], density: [0.0; LANES], extreme: [0.0; LANES] };
    for row in &values.0 {
        for lane in 0..LANES {
            best.extreme[lane] =
                select(row[lane].abs() > best.extreme[lane].abs(), row[lane], best.extreme[lane]);
        }
    }

    let (mut squares, mut cubes) = (Groups([[0.0; LANES]; 16]), Groups([[0.0; LANES]; 16]));
    for index in 0..16 {
        for lane in 0..LANES {
            let value = values.0[index][lane];
            squares.0[index][lane] = value * value;
            cubes.0[index][lane] = value * value * value;
        }
    }

    // How much of the weighted squares the best fit explains. It starts negative, so that any fit beats it.
    let mut best_gain = [-1.0; LANES];
    for step in LINEAR_STEPS {
        let span = 32.0 + 0.1 * f32::from(step);
        let [mut density, mut sum_cc, mut sum_cx] = [[0.0f32; LANES]; 3];
        for lane in 0..LANES {
            density[lane] = -span / best.extreme[lane];
        }
        for index in 0..16 {
            for lane in 0..LANES {
                let code = nearest(clamp(density[lane] * values.0[index][lane], -32.0, 31.0));
                sum_cx[lane] += cubes.0[index][lane] * code;
                sum_cc[lane] += squares.0[index][lane] * code * code;
            }
        }
        for lane in 0..LANES {
            let scale = sum_cx[lane] / sum_cc[lane];
            let is_better =
                (sum_cc[lane] > 0.0) & (sum_cx[lane] * sum_cx[lane] > best_gain[lane] * sum_cc[lane]);
            best_gain[lane] = select(is_better, scale * sum_cx[lane], best_gain[lane]);
            best.scale[lane] = select(is_better, scale, best.scale[lane]);
            best.density[lane] = select(is_better, density[lane], best.density[lane]);
        }
    }
    for lane in 0..LANES {
        best.scale[lane] = select(best.extreme[lane].abs() < NEGLIGIBLE, 0.0, best.scale[lane]);
    }
    best
}
