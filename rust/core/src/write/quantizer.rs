//! Encodes one tensor in one of ggml's block types, on every core.

use crate::dtype::{DType, Decoder};
use crate::error::{Error, Result};
use crate::kernels::{Encoder, Kernels};
use crate::support::parallel;

/// Elements that one thread decodes and encodes at a time: whole blocks of every dtype.
const TASK_ELEMENTS: usize = 16 << 10;

/// The source's bytes that are gathered before the threads start.
pub(super) const BATCH_BYTES: usize = 4 << 20;

pub(super) struct Quantizer {
    from: DType,
    to: DType,
    decode: Decoder<f32>,
    encode: Encoder,
    /// The tensor's bytes that have not come yet.
    missing_bytes: u64,
    pending: Vec<u8>,
    encoded: Vec<u8>,
}

impl Quantizer {
    /// `None` if `to` has no encoder.
    pub(super) fn new(from: DType, to: DType, decode: Decoder<f32>, element_count: u64) -> Option<Self> {
        let encode = Kernels::get()[to].encode?;
        let missing_bytes = from.size_in_bytes(element_count)?;
        Some(Self { from, to, decode, encode, missing_bytes, pending: Vec::new(), encoded: Vec::new() })
    }

    /// Takes the tensor's bytes in pieces of any size. With the last, `sink` has had every block.
    pub(super) fn write(&mut self, bytes: &[u8], sink: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        for piece in bytes.chunks(BATCH_BYTES) {
            self.pending.extend_from_slice(piece);
            self.missing_bytes -= piece.len() as u64;
            if self.missing_bytes == 0 {
                self.encode_pending(self.pending.len(), sink)?;
            } else if self.pending.len() >= BATCH_BYTES {
                let task_bytes = bytes_of(self.from, TASK_ELEMENTS);
                self.encode_pending(self.pending.len() / task_bytes * task_bytes, sink)?;
            }
        }
        Ok(())
    }

    fn encode_pending(&mut self, length: usize, sink: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let Self { from, to, decode, encode, .. } = *self;
        self.encoded.resize(bytes_of(to, elements_in(from, length)), 0);
        let sources = self.pending[..length].chunks(bytes_of(from, TASK_ELEMENTS));
        let tasks = sources.zip(self.encoded.chunks_mut(bytes_of(to, TASK_ELEMENTS)));
        parallel::for_each(parallel::cores(), tasks, |(source, blocks)| {
            let mut values = vec![0.0; elements_in(from, source.len())];
            decode(source, &mut values);
            check_encodable(&values, to)?;
            encode(&values, blocks);
            Ok(())
        })?;
        self.pending.drain(..length);
        sink(&self.encoded)
    }
}

fn bytes_of(dtype: DType, elements: usize) -> usize {
    elements / dtype.block_elements() as usize * dtype.block_bytes() as usize
}

fn elements_in(dtype: DType, bytes: usize) -> usize {
    bytes / dtype.block_bytes() as usize * dtype.block_elements() as usize
}

/// A magnitude up to which the F16 scales of `dtype` stay finite.
fn largest_value(dtype: DType) -> f32 {
    let multiple = match dtype {
        DType::Q4_0 => 8.0,
        DType::Q5_0 => 16.0,
        DType::Q4_K | DType::Q5_K => 32.0,
        DType::Q8_0 => 127.0,
        DType::Q6_K => 1024.0,
        _ => 1.0,
    };
    multiple * half::f16::MAX.to_f32()
}

fn check_encodable(values: &[f32], dtype: DType) -> Result<()> {
    // The bits of magnitudes have their order, with NaN above infinity, and the maximum of integers is vectorised.
    let largest = f32::from_bits(values.iter().fold(0, |largest, value| value.abs().to_bits().max(largest)));
    match largest {
        _ if largest <= largest_value(dtype) => Ok(()),
        _ if largest.is_finite() => {
            Err(Error::unsupported(format!("a value of magnitude {largest:.4e} is too large for {dtype}")))
        }
        _ => Err(not_finite(largest)),
    }
}

pub(super) fn not_finite(value: f32) -> Error {
    let word = if value.is_nan() { "NaN" } else { "infinity" };
    Error::unsupported(format!("it holds {word}, and only finite weights can be quantised"))
}
