//! Casts to F32, F16 and BF16, rounding once, to nearest even, and to the block types that have an encoder.

use half::slice::{HalfBitsSliceExt, HalfFloatSliceExt};
use half::{bf16, f16};

use super::quantizer::Quantizer;
use crate::dtype::{DType, Decoder};
use crate::error::{Error, Result};
use crate::sink::options::{USE_FILTER, USE_KEEP_DTYPE};

/// Elements cast at a time: whole blocks of every dtype, and few enough to stay in the CPU's cache.
const BATCH_ELEMENTS: usize = 32 << 10;

/// Of F16 and of BF16.
const SIGN_BIT: u16 = 0x8000;

/// The dtype in which a tensor of `dtype` is stored under the cast option.
///
/// Packed integers are cast too: every value of theirs is exact in each float type, and few formats hold them.
pub(super) fn stored_dtype(dtype: DType, cast: Option<DType>) -> DType {
    let whole_integer = dtype.integer_decoder().is_some() && dtype.block_elements() == 1;
    let stays = whole_integer || matches!(dtype, DType::C64 | DType::C128 | DType::UNKNOWN);
    cast.filter(|_| !stays).unwrap_or(dtype)
}

/// Changes the dtype of one tensor, whose bytes arrive in pieces that may cut its blocks.
pub(super) enum Cast {
    ToFloats(FloatCast),
    ToBlocks(Quantizer),
}

pub(super) struct FloatCast {
    from: DType,
    to: DType,
    decode: Decoder<f32>,
    elements_left: u64,
    /// The start of a block whose rest is still to come.
    carried: Vec<u8>,
    floats: Vec<f32>,
    encoder: FloatEncoder,
}

impl Cast {
    /// `None` if there is nothing to do.
    pub(super) fn new(from: DType, to: DType, element_count: u64) -> Result<Option<Self>> {
        if from == to {
            return Ok(None);
        }
        let decode = match (from, from.float_decoder()) {
            (DType::F64, _) if matches!(to, DType::F16 | DType::BF16) => round_to_odd,
            (_, Some(decode)) => decode,
            (_, None) => {
                return Err(Error::unsupported(format!(
                    "{from} has no defined values to cast; write it without a cast, or leave it out with {USE_FILTER}"
                )));
            }
        };
        if let Some(quantizer) = Quantizer::new(from, to, decode, element_count) {
            return Ok(Some(Self::ToBlocks(quantizer)));
        }
        Ok(Some(Self::ToFloats(FloatCast {
            from,
            to,
            decode,
            elements_left: element_count,
            carried: Vec::new(),
            floats: Vec::new(),
            encoder: FloatEncoder::default(),
        })))
    }

    /// Passes the cast form of `bytes` to `sink`, now or with a later piece.
    pub(super) fn write(&mut self, bytes: &[u8], sink: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        match self {
            Self::ToFloats(cast) => cast.write(bytes, sink),
            Self::ToBlocks(quantizer) => quantizer.write(bytes, sink),
        }
    }
}

impl FloatCast {
    /// Passes the cast form of `bytes` to `sink`, keeping back a block that is not yet whole.
    fn write(&mut self, mut bytes: &[u8], sink: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let block_bytes = self.from.block_bytes() as usize;
        if !self.carried.is_empty() {
            let (head, rest) = bytes.split_at(bytes.len().min(block_bytes - self.carried.len()));
            self.carried.extend_from_slice(head);
            bytes = rest;
            if self.carried.len() == block_bytes {
                let block = std::mem::take(&mut self.carried);
                self.write_blocks(&block, sink)?;
            }
        }
        let (whole, cut) = bytes.split_at(bytes.len() - bytes.len() % block_bytes);
        let blocks_per_batch = BATCH_ELEMENTS / self.from.block_elements() as usize;
        for blocks in whole.chunks(blocks_per_batch * block_bytes) {
            self.write_blocks(blocks, sink)?;
        }
        self.carried.extend_from_slice(cut);
        Ok(())
    }

    fn write_blocks(&mut self, blocks: &[u8], sink: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let decoded = blocks.len() as u64 / self.from.block_bytes() * self.from.block_elements();
        self.floats.resize(decoded as usize, 0.0);
        (self.decode)(blocks, &mut self.floats);
        // The last byte of a packed tensor may be only partly used.
        let count = decoded.min(self.elements_left);
        self.elements_left -= count;
        let floats = &self.floats[..count as usize];
        let remedy = |error: Error| error.with_note(&format!("cast to that, or use {USE_KEEP_DTYPE}"));
        if self.from == DType::F64 {
            // The decoder has narrowed these already, so the encoder would not see how large they were.
            let mut doubles = blocks.as_chunks().0.iter().map(|bytes| f64::from_le_bytes(*bytes));
            if let Some(value) = doubles.find(|double| double.is_finite() && (*double as f32).is_infinite()) {
                return Err(too_large(value, self.to).with_note(&format!("use {USE_KEEP_DTYPE}")));
            }
        }
        sink(self.encoder.encode(floats, self.to).map_err(remedy)?)
    }
}

/// Turns floats into the bytes of F32, F16 or BF16.
#[derive(Default)]
pub(super) struct FloatEncoder {
    halves: Vec<u16>,
}

impl FloatEncoder {
    pub(super) fn can_encode(dtype: DType) -> bool {
        matches!(dtype, DType::F32 | DType::F16 | DType::BF16)
    }

    /// The little-endian bytes of `floats` as `dtype`. It fails if a finite value would become infinite.
    pub(super) fn encode<'a>(&'a mut self, floats: &'a [f32], dtype: DType) -> Result<&'a [u8]> {
        const { assert!(cfg!(target_endian = "little")) };
        if dtype == DType::F32 {
            return Ok(bytemuck::cast_slice(floats));
        }
        self.halves.resize(floats.len(), 0);
        let infinity = if dtype == DType::F16 {
            self.halves.reinterpret_cast_mut::<f16>().convert_from_f32_slice(floats);
            f16::INFINITY.to_bits()
        } else {
            for (half, float) in self.halves.iter_mut().zip(floats) {
                *half = bf16::from_f32(*float).to_bits();
            }
            bf16::INFINITY.to_bits()
        };
        match self.first_overflow(floats, infinity) {
            Some(value) => Err(too_large(value.into(), dtype)),
            None => Ok(bytemuck::cast_slice(&self.halves)),
        }
    }

    fn first_overflow(&self, floats: &[f32], infinity: u16) -> Option<f32> {
        let is_infinite = |half: &u16| half & !SIGN_BIT == infinity;
        // Unlike `any`, a fold has no early exit, so the usual case of no infinity is vectorised.
        if !self.halves.iter().fold(false, |found, half| found | is_infinite(half)) {
            return None;
        }
        let mut pairs = self.halves.iter().zip(floats);
        pairs.find(|(half, float)| is_infinite(half) && float.is_finite()).map(|(_, float)| *float)
    }
}

fn too_large(value: f64, dtype: DType) -> Error {
    let wider = match value as f32 {
        float if float.is_infinite() => "only F64",
        float if bf16::from_f32(float).is_infinite() => "F32",
        _ => "BF16 or F32",
    };
    Error::unsupported(format!("its value {value:.4e} is too large for {dtype}, and {wider} holds it"))
}

/// Narrows F64 so that a second rounding, to 16 bits, gives what a single one would: an inexact result is
/// the neighbour with an odd last bit, which is never a tie.
fn round_to_odd(bytes: &[u8], floats: &mut [f32]) {
    for (bytes, float) in bytes.as_chunks().0.iter().zip(floats) {
        let exact = f64::from_le_bytes(*bytes);
        let nearest = exact as f32;
        *float = if exact.is_nan() || f64::from(nearest) == exact {
            nearest
        } else {
            let toward_zero = nearest.to_bits() - u32::from(f64::from(nearest).abs() > exact.abs());
            f32::from_bits(toward_zero | 1)
        };
    }
}
