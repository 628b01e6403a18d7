//! What a back end supplies for the integer kernels.

use super::layouts::Layout;
use crate::kernels::IntegerKernels;
use crate::kernels::vector::lanes::Lanes;

/// Operations on 32 codes of one byte each.
pub(in crate::kernels::vector) trait Bytes32: Copy {
    type Codes: Copy;

    fn load_codes(self, bytes: &[u8; 32]) -> Self::Codes;
    fn fill_codes(self, value: u8) -> Self::Codes;
    /// The 16 low nibbles, and then the 16 high ones.
    fn split_nibbles(self, bytes: &[u8; 16]) -> Self::Codes;
    /// The low and the high nibble of each byte in turn.
    fn stream_nibbles(self, bytes: &[u8; 16]) -> Self::Codes;
    /// The `width` bits from bit `from` of each byte, moved so that they start at bit `place`.
    fn bit_field(self, codes: Self::Codes, from: usize, width: usize, place: usize) -> Self::Codes;
    /// 16 for each set bit, the lowest first, else 0.
    fn fifth_bits(self, bits: &[u8; 4]) -> Self::Codes;
    /// An exclusive or, which joins fields that do not overlap.
    fn merge(self, a: Self::Codes, b: Self::Codes) -> Self::Codes;
    /// `table[index]`, for indices below 16.
    fn look_up(self, table: [u8; 16], indices: Self::Codes) -> Self::Codes;
}

/// Operations on 16 lanes of 32 bits. Each holds one integer, or four bytes.
pub(in crate::kernels::vector) trait Integers: Lanes + Bytes32 {
    type Ints: Copy;

    /// Whether [`dot_bytes`](Self::dot_bytes) takes signed codes. If not, it takes unsigned ones.
    const HAS_SIGNED_CODES: bool;

    /// Chooses the multipliers, and strips that fit the registers.
    fn kernels<L: Layout>() -> IntegerKernels;

    fn load_ints(self, lanes: &[i32; 16]) -> Self::Ints;
    fn splat_int(self, value: i32) -> Self::Ints;
    fn store_ints(self, lanes: Self::Ints, out: &mut [i32; 16]);
    /// 64 codes, four to a lane.
    fn join_codes(self, codes: [Self::Codes; 2]) -> Self::Ints;
    fn add_ints(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    fn times_256(self, lanes: Self::Ints) -> Self::Ints;
    fn to_floats(self, lanes: Self::Ints) -> Self::Floats;
    /// Adds to each partial sum the products of its lane's four codes and four signed bytes of `x`.
    fn dot_bytes(self, partial: Self::Ints, codes: Self::Ints, x: Self::Ints) -> Self::Ints;
    /// Two or four values, each in an equal share of the lanes.
    fn repeat(self, values: &[f32]) -> Self::Floats;

    /// Turns partial sums into integers, on a CPU where they are anything else.
    #[inline(always)]
    fn finish_sums(self, partial: Self::Ints) -> Self::Ints {
        partial
    }

    /// Codes as [`dot_bytes`](Self::dot_bytes) takes them: less `center` if they are signed.
    #[inline(always)]
    fn codes_for_dot(self, codes: [Self::Codes; 2], _center: u8) -> Self::Ints {
        self.join_codes(codes)
    }

    /// The same first eight lanes, and anything in the others. It tells the compiler that those need not be computed.
    #[inline(always)]
    fn first_eight(self, values: Self::Floats) -> Self::Floats {
        values
    }
}
