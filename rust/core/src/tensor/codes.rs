//! Keeps the codes of a quantisation scheme from passing for weights.

use super::Tensor;
use crate::error::{Error, Result};

/// What a tensor's elements stand for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Meaning {
    /// Themselves.
    Values,
    /// Weights, once they are scaled.
    Codes,
    /// Codes that a view has turned into F32, so that even its bytes are floats.
    DecodedCodes,
}

impl Tensor {
    /// A view that reads quantised codes as the numbers that are stored, without their scales. These are not the weights,
    /// which [`Checkpoint::dequantized`](crate::Checkpoint::dequantized) gives. Any other tensor stays as it is.
    #[must_use]
    pub fn unscaled(&self) -> Self {
        Self { meaning: Meaning::Values, ..self.clone() }
    }

    /// Whether it holds quantised codes, and so refuses to be read as floats.
    #[doc(hidden)]
    pub fn is_codes(&self) -> bool {
        self.meaning != Meaning::Values
    }

    pub(crate) fn marked_as_codes(self) -> Self {
        Self { meaning: self.meaning.max(Meaning::Codes), ..self }
    }

    /// To be called before its elements are used as floats.
    #[inline]
    pub(crate) fn check_not_codes(&self) -> Result<()> {
        if self.is_codes() { Err(self.refuse_codes()) } else { Ok(()) }
    }

    #[cold]
    fn refuse_codes(&self) -> Error {
        self.named(Error::unsupported(
            "it holds quantised codes, which are not the weights until they are scaled; \
             dequantized() (--dequantize) gives the weights, and unscaled() gives the codes as numbers",
        ))
    }
}
