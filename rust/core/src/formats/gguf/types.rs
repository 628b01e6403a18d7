//! ggml's type ids.

use crate::dtype::DType;
use crate::error::{Error, Result};

const IDS: [(u32, DType); 36] = [
    (0, DType::F32),
    (1, DType::F16),
    (2, DType::Q4_0),
    (3, DType::Q4_1),
    (6, DType::Q5_0),
    (7, DType::Q5_1),
    (8, DType::Q8_0),
    (9, DType::Q8_1),
    (10, DType::Q2_K),
    (11, DType::Q3_K),
    (12, DType::Q4_K),
    (13, DType::Q5_K),
    (14, DType::Q6_K),
    (15, DType::Q8_K),
    (16, DType::IQ2_XXS),
    (17, DType::IQ2_XS),
    (18, DType::IQ3_XXS),
    (19, DType::IQ1_S),
    (20, DType::IQ4_NL),
    (21, DType::IQ3_S),
    (22, DType::IQ2_S),
    (23, DType::IQ4_XS),
    (24, DType::I8),
    (25, DType::I16),
    (26, DType::I32),
    (27, DType::I64),
    (28, DType::F64),
    (29, DType::IQ1_M),
    (30, DType::BF16),
    (34, DType::TQ1_0),
    (35, DType::TQ2_0),
    (39, DType::MXFP4),
    (40, DType::NVFP4),
    (41, DType::Q1_0),
    (42, DType::Q2_0),
    (43, DType::F8_E4M3),
];

pub(super) fn id_of(dtype: DType) -> Option<u32> {
    IDS.iter().find(|(_, known)| *known == dtype).map(|(id, _)| *id)
}

pub(super) fn dtype(id: u32) -> Result<DType> {
    IDS.iter().find(|(known, _)| *known == id).map(|(_, dtype)| *dtype).ok_or_else(|| {
        let origin = match id {
            // Forks use ids that ggml gave up: BitNet has 36, and ollama had 4.
            4 | 5 | 31..=33 | 36..=38 => "a fork of ggml, or from an old release of it",
            _ => "a newer ggml or a fork of it",
        };
        Error::unsupported(format!("unknown ggml type id {id}; the file comes from {origin}"))
    })
}
