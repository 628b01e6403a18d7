//! Small tools that know nothing of tensors or files.

pub(crate) mod critical;
pub(crate) mod digest;
pub(crate) mod interrupt;
pub(crate) mod json;
pub(crate) mod parallel;
pub(crate) mod scratch;
pub(crate) mod text;
pub(crate) mod threads;
pub(crate) mod verdict;
pub(crate) mod workers;
