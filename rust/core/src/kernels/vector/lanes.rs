//! The instructions that a back end supplies for the float kernels.

#![forbid(unsafe_code)]

use super::InstructionSet;
use crate::kernels::scalar::{bytes_at, u16_at};

/// Operations on 16 bytes, each on its own.
pub(super) trait Bytes16: Copy {
    type Bytes: Copy;

    fn load(self, bytes: &[u8; 16]) -> Self::Bytes;
    /// Two little-endian words.
    fn join(self, first: u64, second: u64) -> Self::Bytes;
    fn byte(self, value: u8) -> Self::Bytes;
    fn and(self, a: Self::Bytes, b: Self::Bytes) -> Self::Bytes;
    fn or(self, a: Self::Bytes, b: Self::Bytes) -> Self::Bytes;
    fn xor(self, a: Self::Bytes, b: Self::Bytes) -> Self::Bytes;
    fn wrapping_add(self, a: Self::Bytes, b: Self::Bytes) -> Self::Bytes;
    fn wrapping_sub(self, a: Self::Bytes, b: Self::Bytes) -> Self::Bytes;
    /// The unsigned minimum.
    fn min(self, a: Self::Bytes, b: Self::Bytes) -> Self::Bytes;
    /// 0xFF where they are equal, else 0.
    fn equal(self, a: Self::Bytes, b: Self::Bytes) -> Self::Bytes;
    fn shift_left(self, a: Self::Bytes, bits: usize) -> Self::Bytes;
    fn shift_right(self, a: Self::Bytes, bits: usize) -> Self::Bytes;
    /// `table[index]`, for indices below 16.
    fn lookup(self, table: Self::Bytes, indices: Self::Bytes) -> Self::Bytes;
    /// `a[0], b[0], a[1], b[1]`, and so on.
    fn interleave(self, a: Self::Bytes, b: Self::Bytes) -> [Self::Bytes; 2];
    /// The same, four bytes at a time.
    fn interleave_words(self, a: Self::Bytes, b: Self::Bytes) -> [Self::Bytes; 2];
    fn store_bytes(self, a: Self::Bytes, out: &mut [u8; 16]);

    /// Hints that the cache line at any address, valid or not, will soon be used.
    fn prefetch(self, address: *const u8);

    /// Prefetches as many bytes as `step` has, further on. The CPU's own prefetcher stops at the end of each page.
    #[inline(always)]
    fn prefetch_after(self, step: &[u8]) {
        // A whole page, so that the address of the next one is translated early too.
        self.prefetch_ahead(step, 4096);
    }

    #[inline(always)]
    fn prefetch_ahead(self, step: &[u8], distance: usize) {
        for line in 0..step.len().div_ceil(64) {
            self.prefetch(step.as_ptr().wrapping_add(distance + 64 * line));
        }
    }

    #[inline(always)]
    fn load_at(self, block: &[u8], offset: usize) -> Self::Bytes {
        self.load(bytes_at(block, offset))
    }

    #[inline(always)]
    fn mask(self, a: Self::Bytes, mask: u8) -> Self::Bytes {
        self.and(a, self.byte(mask))
    }

    #[inline(always)]
    fn minus(self, a: Self::Bytes, value: u8) -> Self::Bytes {
        self.wrapping_sub(a, self.byte(value))
    }

    /// 0xFF where a byte is `value`, else 0.
    #[inline(always)]
    fn is(self, a: Self::Bytes, value: u8) -> Self::Bytes {
        self.equal(a, self.byte(value))
    }

    /// Field number `index` of bytes that are cut into fields of `width` bits, low bits first.
    #[inline(always)]
    fn field(self, a: Self::Bytes, width: usize, index: usize) -> Self::Bytes {
        self.field_at(a, width, index, 0)
    }

    /// The same field, moved so that it starts at bit `place`.
    #[inline(always)]
    fn field_at(self, a: Self::Bytes, width: usize, index: usize, place: usize) -> Self::Bytes {
        let from = width * index;
        let moved =
            if from < place { self.shift_left(a, place - from) } else { self.shift_right(a, from - place) };
        self.mask(moved, ((1 << width) - 1) << place)
    }

    /// 0xFF for each set bit, the lowest first, else 0.
    #[inline(always)]
    fn spread(self, bits: u16) -> Self::Bytes {
        let copies = self.lookup(self.join(bits.into(), 0), self.join(0, 0x0101_0101_0101_0101));
        let places = self.join(0x8040_2010_0804_0201, 0x8040_2010_0804_0201);
        self.equal(self.and(copies, places), places)
    }
}

/// Operations on 16 floats, and the conversions to them. Only `mul_add` is fused, and no decoder uses it.
pub(super) trait Lanes: Bytes16 + InstructionSet {
    type Floats: Copy;

    fn half(self, bits: u16) -> f32;
    fn splat(self, value: f32) -> Self::Floats;
    fn load_floats(self, values: &[f32; 16]) -> Self::Floats;
    /// `table[index]`, for indices below 16.
    fn choose(self, table: Self::Floats, indices: Self::Bytes) -> Self::Floats;
    fn widen_i8(self, bytes: Self::Bytes) -> Self::Floats;
    fn widen_u8(self, bytes: Self::Bytes) -> Self::Floats;
    fn widen_f16(self, bytes: [Self::Bytes; 2]) -> Self::Floats;
    fn widen_bf16(self, bytes: [Self::Bytes; 2]) -> Self::Floats;
    fn add(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn sub(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn mul(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    /// `a × b + c`.
    fn mul_add(self, a: Self::Floats, b: Self::Floats, c: Self::Floats) -> Self::Floats;
    fn sum(self, values: Self::Floats) -> f32;
    fn store(self, values: Self::Floats, out: &mut [f32; 16]);

    #[inline(always)]
    fn copy_past_cache(self, src: &[u8], dst: &mut [u8]) {
        dst.copy_from_slice(src);
    }

    #[inline(always)]
    fn half_at(self, block: &[u8], offset: usize) -> f32 {
        self.half(u16_at(block, offset))
    }

    /// `scale × code` for signed codes.
    #[inline(always)]
    fn scaled(self, scale: f32, codes: Self::Bytes) -> Self::Floats {
        self.mul(self.splat(scale), self.widen_i8(codes))
    }

    /// `value` of the low (0) or high (1) nibble of each byte. It must treat every lane alike, so that a back end
    /// may apply it to the 16 possible nibbles and choose among the results.
    #[inline(always)]
    fn of_nibbles(
        self,
        packed: Self::Bytes,
        half: usize,
        value: impl Fn(Self::Bytes) -> Self::Floats,
    ) -> Self::Floats {
        value(self.field(packed, 4, half))
    }

    /// The low (0) or high (1) nibble of each byte, less `offset`.
    #[inline(always)]
    fn nibbles_minus(self, packed: &[u8; 16], half: usize, offset: u8) -> Self::Floats {
        of_nibbles!(self, self.load(packed), half, |codes| self.widen_i8(self.minus(codes, offset)))
    }

    /// `scale × nibble + bias`. Each product must be exact, so that a back end may fuse the two steps.
    #[inline(always)]
    fn scaled_nibbles(self, packed: &[u8; 16], half: usize, scale: f32, bias: f32) -> Self::Floats {
        of_nibbles!(self, self.load(packed), half, |codes| self
            .add(self.scaled(scale, codes), self.splat(bias)))
    }

    /// [`scaled`](Self::scaled) as an array, for a block's 16 group scales.
    #[inline(always)]
    fn scales(self, scale: f32, codes: Self::Bytes) -> [f32; 16] {
        let mut scales = [0.0; 16];
        self.store(self.scaled(scale, codes), &mut scales);
        // Kept in memory, where a broadcast is a free part of the load. From a register each one costs a shuffle.
        std::hint::black_box(scales)
    }

    /// Stores the elements from `16 × group`.
    #[inline(always)]
    fn put(self, out: &mut [f32], group: usize, values: Self::Floats) {
        /// Stores wait in order for their lines, so fetching those early is 10 to 25% faster beyond the first cache.
        const ELEMENTS_AHEAD: usize = 512;
        let out = &mut out.as_chunks_mut().0[group];
        self.prefetch(out.as_ptr().wrapping_add(ELEMENTS_AHEAD).cast());
        self.store(values, out);
    }
}

/// Takes the values of one step of a kernel, 16 at a time. An array stores them, and a product multiplies them.
pub(super) trait Consumer<V: Lanes, const ELEMENTS: usize> {
    /// The elements from `16 × group`.
    fn put(&mut self, v: V, group: usize, values: V::Floats);

    /// The first 32 elements, which are `codes` times one scale.
    #[inline(always)]
    fn put_scaled(&mut self, v: V, scale: f32, codes: [V::Floats; 2]) {
        self.put(v, 0, v.mul(v.splat(scale), codes[0]));
        self.put(v, 1, v.mul(v.splat(scale), codes[1]));
    }
}

impl<V: Lanes, const ELEMENTS: usize> Consumer<V, ELEMENTS> for [f32; ELEMENTS] {
    #[inline(always)]
    fn put(&mut self, v: V, group: usize, values: V::Floats) {
        v.put(self, group, values);
    }
}

/// Repeats a block for each listed value, so that the shifts and offsets in it become constants.
macro_rules! unrolled {
    ($name:ident in [$($value:literal),*] $body:block) => {
        $({
            let $name: usize = $value;
            $body
        })*
    };
}

/// Calls [`Lanes::of_nibbles`] with a closure that is sure to be inlined, and so compiled with the CPU's features.
macro_rules! of_nibbles {
    ($v:ident, $packed:expr, $half:expr, |$codes:ident| $value:expr) => {
        $v.of_nibbles(
            $packed,
            $half,
            #[inline(always)]
            |$codes| $value,
        )
    };
}

pub(super) use {of_nibbles, unrolled};
