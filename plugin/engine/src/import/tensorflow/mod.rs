//! TensorFlow graphs.

use std::collections::BTreeMap;

use super::tflite::LiteFile;
use crate::error::{Result, bail};
use crate::executor::Context;
use crate::tensor::{Arena, Tensor};
use crate::{Limits, OperatorInfo};

pub(super) fn operators() -> impl Iterator<Item = OperatorInfo> {
    std::iter::empty()
}

pub(crate) fn open_graph_def(_: Tensor, _: &Arena) -> Result<LiteFile> {
    bail!(Unsupported, "GraphDefs are not supported yet")
}

pub(crate) fn open_saved_model(
    _: &mut Context,
    _: &BTreeMap<String, Vec<u8>>,
    _: &[&str],
    _: &Limits,
) -> Result<LiteFile> {
    bail!(Unsupported, "SavedModels are not supported yet")
}
