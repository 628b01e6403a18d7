//! Tests of the public API, in one binary so that it is linked once.

mod contract;
mod gguf;
mod opening;
mod support;
mod views;
