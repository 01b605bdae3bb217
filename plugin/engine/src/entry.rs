//! One way into a model: its inputs, its outputs and the names that they go by.

use crate::error::Result;
use crate::import::{EntryPoint, Role, Source, TensorId};
use crate::info::TensorInfo;

/// How many names a message lists.
pub(crate) const MAX_NAMES_SHOWN: usize = 64;

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub(crate) source: &'a dyn Source,
    pub(crate) point: &'a EntryPoint,
    /// Among the model's entry points.
    pub(crate) index: usize,
}

impl<'a> Entry<'a> {
    pub fn inputs(self) -> &'a [TensorInfo] {
        &self.point.inputs
    }

    pub fn outputs(self) -> &'a [TensorInfo] {
        &self.point.outputs
    }

    /// The shape of a TensorFlow Lite input, with the axes after the first left open where [`Self::inputs`] has only a
    /// converter's placeholder.
    pub fn open_shape(self, input: usize) -> Option<&'a [Option<usize>]> {
        self.point.open_shapes.get(input)?.as_deref()
    }

    /// Any tensor, under its own name, given that name or an alias.
    pub fn tensor(self, name: &str) -> Result<TensorInfo> {
        self.describe(name, Role::Fetch)
    }

    /// The position in [`Self::inputs`] of the tensor with this name or alias.
    pub fn input_index(self, name: &str) -> Option<usize> {
        let id = self.find(name, Role::Feed).ok()?;
        self.point.input_ids.iter().position(|&input| input == id)
    }

    /// The position in [`Self::outputs`] of the tensor with this name or alias.
    pub fn output_index(self, name: &str) -> Option<usize> {
        let id = self.find(name, Role::Fetch).ok()?;
        self.point.output_ids.iter().position(|&output| output == id)
    }

    pub(crate) fn find(self, name: &str, role: Role) -> Result<TensorId> {
        self.source.find(self.point, name, role)
    }

    pub(crate) fn describe(self, name: &str, role: Role) -> Result<TensorInfo> {
        Ok(self.source.describe(self.find(name, role)?))
    }
}
