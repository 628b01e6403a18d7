//! optimum-quanto. In 8 bits, `w = W._data × W._scale`, where the codes are I8 or an 8-bit float and the scales broadcast.
//!
//! In 2 and 4 bits, `W._data._data` holds the weight reshaped to one group in each row, and no file records the shape that it
//! had. Those are refused.

use super::{Described, Family, Scheme};
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::quantized::InModel;
use crate::quantized::keys::Keys;
use crate::quantized::parts::{CODES, FLOAT8S, Parts};

const PACKED: &str =
    "it holds quanto's 2-bit or 4-bit codes, which are stored in groups without the shape of their weight";

pub(super) static FAMILY: Family = Family {
    name: "quanto",
    methods: &["quanto"],
    keys: Some(&Keys { harmless: &["weights", "weights_dtype", "activations"], ..Keys::NONE }),
    configure: |_| Ok(Box::new(Quanto)),
    without_config: None,
    part_endings: &[("._data", ""), ("._scale", ""), ("._shift", ""), ("._data._data", "")],
};

pub(super) struct Quanto;

impl Scheme for Quanto {
    fn describe(&self, parts: &mut Parts) -> Result<Option<Described>> {
        let stored = parts.codes.entry;
        match stored.name.strip_prefix(parts.name) {
            Some("._data._data") => Err(Error::unsupported(PACKED)),
            Some("._data") if stored.dtype == DType::I8 || FLOAT8S.contains(&stored.dtype) => {
                let codes = parts.take(CODES, &stored.name, &[stored.dtype])?;
                Described::broadcast(parts, codes, &parts.with_suffix("._scale")).map(Some)
            }
            _ => Ok(None),
        }
    }

    fn why_codes(&self, stored: InModel) -> Option<String> {
        stored.entry.name.ends_with("._data._data").then(|| PACKED.to_owned())
    }
}
