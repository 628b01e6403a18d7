//! What a conversion must keep together, so that quantised weights still decode afterwards.

use super::Checkpoint;
use crate::catalog::Metadata;
use crate::error::Result;

/// The stored tensors that mean something only together. Names are those of the view that was asked.
#[derive(Default)]
pub(crate) struct Units {
    pub weights: Vec<Unit>,
    /// Tensors that speak for the whole model, and go wherever one of `weights` goes.
    pub markers: Vec<String>,
}

/// One weight that is stored as codes, whether or not it can be decoded.
pub(crate) struct Unit {
    /// Its name in the dequantised view.
    pub name: String,
    /// The stored tensors that bear on its values, the codes first.
    pub members: Vec<String>,
}

/// What decodes the weights of a checkpoint, apart from its tensors.
#[derive(Default)]
pub(crate) struct PortableSettings {
    /// With these pairs in its header, a copy of the tensors decodes with no file beside it.
    pub metadata: Metadata,
    /// Whether they tell weights apart by their names, which then must not change.
    pub names_weights: bool,
}

impl Checkpoint {
    /// The quantised weights that this view lists as they are stored. This reads every header.
    pub(crate) fn quantized_units(&self) -> Result<Units> {
        if self.stored_scheme()?.is_none() {
            return Ok(Units::default());
        }
        let model = self.dequantized()?;
        let unit = |info: &super::TensorInfo| {
            let members = info.quantization()?.parts().map(|(_, name)| name.to_owned()).collect();
            Some(Unit { name: info.name().to_owned(), members })
        };
        Ok(Units { weights: model.tensors()?.iter().filter_map(unit).collect(), markers: Vec::new() })
    }

    /// The settings that go with [`quantized_units`](Self::quantized_units).
    pub(crate) fn quantization_settings(&self) -> Result<PortableSettings> {
        Ok(PortableSettings::default())
    }
}

impl Checkpoint {
    /// Whether a pair of its metadata describes codes, and so would be untrue of a dequantised copy.
    pub(crate) fn describes_quantization(key: &str, _value: &crate::catalog::Value) -> bool {
        key == "tensormap.quantization"
    }
}
