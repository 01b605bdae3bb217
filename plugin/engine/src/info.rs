//! What a model tells about itself.

use crate::tensor::DType;

/// How integers stand for real numbers: `real = scale * (integer - zero_point)`.
#[derive(Clone, Debug, PartialEq)]
pub struct Quantization {
    /// One for the whole tensor, or one for each position along `axis`.
    pub scales: Vec<f32>,
    /// As many as `scales`.
    pub zero_points: Vec<i32>,
    pub axis: usize,
}

#[derive(Clone, Debug)]
pub struct TensorInfo {
    pub name: String,
    /// Absent where the model does not say, or uses a type that the engine lacks.
    pub dtype: Option<DType>,
    /// Absent where the rank is unknown; an axis is absent where only a run decides its length.
    pub shape: Option<Vec<Option<usize>>>,
    pub quantization: Option<Quantization>,
}

impl TensorInfo {
    /// The shape, if all of it is known.
    pub fn fixed_shape(&self) -> Option<impl Iterator<Item = usize> + Clone> {
        let shape = self.shape.as_ref().filter(|shape| !shape.contains(&None))?;
        Some(shape.iter().flatten().copied())
    }
}

/// A named entry point. Its aliases work wherever a tensor's name does.
#[derive(Clone, Debug)]
pub struct Signature {
    pub key: String,
    /// Pairs of alias and tensor name.
    pub inputs: Vec<(String, String)>,
    pub outputs: Vec<(String, String)>,
}

/// Whose arithmetic an operator runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    Tract,
    /// Ours for the common types or lengths, and tract for the rest.
    Mixed,
    Own,
}

/// A row of the operator registry.
#[derive(Clone, Copy, Debug)]
pub struct OperatorInfo {
    /// Never `SavedModel`, which has the operators of a GraphDef.
    pub format: crate::Format,
    pub name: &'static str,
    pub backend: Backend,
}
