//! How a logical tensor is stored.

/// How a weight of a [dequantised](crate::Checkpoint::dequantized) checkpoint is stored.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Quantization {
    pub(crate) scheme: &'static str,
    pub(crate) bits: u32,
    pub(crate) block_shape: [u64; 2],
    pub(crate) parts: Vec<(&'static str, String)>,
}

impl Quantization {
    /// A name from the table in `docs/quantized.md`, such as `fp8`, `gptq` or `bitsandbytes`. More may come.
    pub fn scheme(&self) -> &str {
        self.scheme
    }

    /// The width of one code.
    pub fn bits(&self) -> u32 {
        self.bits
    }

    /// How many indices of the tensor's last two axes share a scale. With a `group_indices` part, they need not be
    /// neighbours. The 4-bit blocks of bitsandbytes run on from one row into the next.
    pub fn block_shape(&self) -> &[u64] {
        &self.block_shape
    }

    /// The role and the stored name of each part, starting with `codes`. [`Tensor::parts`](crate::Tensor::parts) has
    /// the same roles.
    pub fn parts(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.parts.iter().map(|(role, name)| (*role, name.as_str()))
    }
}
