//! Tests of the public API, in one binary so that it is linked once.

mod choosing;
mod codes;
mod concat;
mod contract;
#[cfg(feature = "zt")]
mod converting;
#[cfg(all(feature = "zt", feature = "numpy", feature = "pytorch"))]
mod damage;
mod gguf;
mod gguf_writing;
mod opening;
mod products;
mod pytorch_numpy;
#[cfg(feature = "numpy")]
mod quantized;
mod racing;
mod read_costs;
mod read_plan;
#[cfg(target_os = "linux")]
mod reclaim;
mod replacing;
mod skip;
mod support;
mod tenso;
#[cfg(all(feature = "zt", feature = "numpy", feature = "pytorch"))]
mod verifying;
mod views;
#[cfg(target_os = "linux")]
mod warming;
mod writing;
