//! MLX. `X.weight` is U32 […, N, K·b / 32], a stream for each row, and `X.scales` is […, N, K / g].
//!
//! | `mode` | Codes | Scales | Value |
//! | --- | --- | --- | --- |
//! | `affine` | unsigned | float, with `X.biases` alike | code × scale + bias |
//! | `mxfp4` | E2M1 | E8M0 | code × scale |
//! | `mxfp8` | E4M3 | E8M0 | code × scale |
//! | `nvfp4` | E2M1 | E4M3, stored as U8 | code × scale |
//!
//! The shapes fix only the product of `bits` and `group_size`. A key that is a module's name holds its own settings,
//! which are affine unless they say otherwise, whatever the top level says.

use std::collections::HashMap;

use super::{Described, Family, Scheme};
use crate::dtype::DType;
use crate::error::Result;
use crate::quantized::keys::Keys;
use crate::quantized::packed::Packing;
use crate::quantized::parts::{EXPONENTS, FLOATS, Parts, SCALES, unpacked};
use crate::quantized::scales::Scales;
use crate::quantized::settings::Settings;
use crate::quantized::weight::{Grid, Weight};

pub(super) static FAMILY: Family = Family {
    name: "mlx",
    methods: &["mlx"],
    // A `global_scale` shows as a part, and is refused as one.
    keys: Some(&Keys { used: &["bits", "group_size", "mode"], harmless: &["global_scale"], ..Keys::NONE }),
    configure,
    without_config: None,
    part_endings: &[(".scales", ".weight"), (".biases", ".weight")],
};

struct Mlx {
    usual: Layer,
    by_module: HashMap<String, Layer>,
}

struct Layer {
    codes: Packing,
    group_size: u64,
    /// How to read scales that are bytes. It is `None` in the affine mode.
    byte_scales: Option<DType>,
}

fn configure(settings: &Settings) -> Result<Box<dyn Scheme>> {
    let by_module = settings.sections().map(|(module, own)| Ok((module.to_owned(), layer(&own)?)));
    Ok(Box::new(Mlx { usual: layer(settings)?, by_module: by_module.collect::<Result<_>>()? }))
}

fn layer(settings: &Settings) -> Result<Layer> {
    let mode = settings.text("mode")?.unwrap_or("affine");
    let (codes, byte_scales) = match (mode, settings.required("bits", Settings::count)?) {
        ("affine", bits @ (2..=6 | 8)) => (Packing::Stream { bits: bits as u32 }, None),
        ("mxfp4", 4) => (Packing::E2M1, Some(DType::F8_E8M0)),
        ("mxfp8", 8) => (Packing::Plain(DType::F8_E4M3), Some(DType::F8_E8M0)),
        ("nvfp4", 4) => (Packing::E2M1, Some(DType::F8_E4M3)),
        (_, bits) => {
            let known = ["affine in 2 to 6 or 8 bits", "mxfp4", "mxfp8", "nvfp4"];
            return Err(settings.unknown_variant("mode", &format!("{mode} in {bits} bits"), &known));
        }
    };
    Ok(Layer { codes, byte_scales, group_size: settings.required("group_size", Settings::count)? })
}

impl Scheme for Mlx {
    fn describe(&self, parts: &mut Parts) -> Result<Option<Described>> {
        let Some(module) = parts.module() else { return Ok(None) };
        if parts.own_dtype() != Some(DType::U32) {
            return Ok(None);
        }
        let name = |part| format!("{module}.{part}");
        let layer = self.by_module.get(module).unwrap_or(&self.usual);
        let (codes, shape) = unpacked(parts.take_codes(parts.name, &[DType::U32])?, layer.codes.clone())?;
        let grid = Grid::new(&shape, [1, layer.group_size]);
        let (scales, biases) = match layer.byte_scales {
            Some(dtype) => {
                let labels = if dtype == DType::F8_E8M0 { EXPONENTS } else { &[DType::U8, DType::F8_E4M3] };
                (
                    parts.take_blocks(SCALES, &name("scales"), labels, &grid)?.read_as(Packing::Plain(dtype)),
                    None,
                )
            }
            None => {
                let scales = parts.take_blocks(SCALES, &name("scales"), FLOATS, &grid)?;
                (scales, Some(parts.take_blocks("biases", &name("biases"), FLOATS, &grid)?))
            }
        };
        let weight = Weight { biases, ..Weight::scaled(codes, grid, Scales::Plain(scales)) };
        Ok(Some(Described::new(&shape, weight)))
    }

    fn names_weights(&self) -> bool {
        !self.by_module.is_empty()
    }
}
