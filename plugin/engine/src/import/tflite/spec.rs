//! What a file declares about a tensor.

use flatbuffers::Vector;

use super::blocks::Blocks;
use super::flat::Table;
use super::schema::{self, TensorType};
use crate::error::{Result, bail, ensure, error};
use crate::info::{Quantization, TensorInfo};
use crate::ops::Affine;
use crate::tensor::{DType, Shape, size, volume};

/// A tensor that the engine can hold.
#[derive(Clone)]
pub(super) struct Spec {
    pub dtype: DType,
    /// As exported. Inputs may be resized, so only weights and state can be trusted to have it.
    pub shape: Shape,
    pub quantization: Option<Quantization>,
    pub blocks: Option<Blocks>,
    pub is_sparse: bool,
}

impl Spec {
    pub fn of(tensor: schema::Tensor) -> Result<Self> {
        const EXTERNAL_BUFFER: usize = 10;
        let name = tensor.name().unwrap_or_default();
        let external = Table::from(tensor._tab).scalar::<u32>(EXTERNAL_BUFFER)? != 0;
        ensure!(!external, Unsupported, "external weights, which are stored in a separate file");
        let blocks = Blocks::of(tensor)?;
        let dtype = match tensor.type_() {
            _ if blocks.is_some() => DType::F32,
            // A variable's handle, a list that only Flex operators look into, and values that are widened when they are read.
            TensorType::RESOURCE | TensorType::VARIANT => DType::I64,
            TensorType::INT4 => DType::I8,
            other => dtype(other)?,
        };
        let mut shape = Shape::new();
        for len in numbers(tensor.shape(), i32::from_le_bytes) {
            shape.push(size(if len == -1 { 1 } else { len })?);
        }
        volume(&shape)?;
        let mut quantization = quantization(tensor, dtype);
        if let Some(Quantization { scales, zero_points, axis }) = &mut quantization {
            let valid = scales.iter().all(|scale| scale.is_finite()) && zero_points.len() == scales.len();
            ensure!(valid, BadModel, "tensor {name:?} has invalid quantisation parameters");
            // Some converters give a bias the axis of its weights.
            *axis = if shape.len() == 1 { 0 } else { *axis };
        }
        Ok(Self { dtype, shape, quantization, blocks, is_sparse: tensor.sparsity().is_some() })
    }

    /// The parameters of an activation. Wider integers are plain numbers, whatever the file attaches to them.
    pub fn affine(&self) -> Option<Affine> {
        self.real_values()?.uniform()
    }

    pub fn real_values(&self) -> Option<&Quantization> {
        self.quantization.as_ref().filter(|_| matches!(self.dtype, DType::U8 | DType::I8 | DType::I16))
    }

    /// The parameters of a tensor that our 8-bit kernels take.
    pub fn byte_affine(&self) -> Option<Affine> {
        self.affine().filter(|_| self.dtype.size() == 1)
    }

    pub fn dims<const N: usize>(&self) -> Result<[usize; N]> {
        self.shape[..].try_into().map_err(|_| error!("expected {N} axes, got shape {:?}", self.shape))
    }
}

pub(super) fn dtype(code: TensorType) -> Result<DType> {
    const FIRST_NEWER: i8 = 18;
    const NEWER: [&str; 5] = ["BFLOAT16", "INT2", "UINT4", "FLOAT8_E4M3FN", "FLOAT8_E5M2"];
    Ok(match code {
        TensorType::FLOAT16 => DType::F16,
        TensorType::FLOAT32 => DType::F32,
        TensorType::FLOAT64 => DType::F64,
        TensorType::INT8 => DType::I8,
        TensorType::INT16 => DType::I16,
        TensorType::INT32 => DType::I32,
        TensorType::INT64 => DType::I64,
        TensorType::UINT8 => DType::U8,
        TensorType::UINT16 => DType::U16,
        TensorType::UINT32 => DType::U32,
        TensorType::UINT64 => DType::U64,
        TensorType::BOOL => DType::Bool,
        TensorType::COMPLEX64 => DType::Complex64,
        _ => match code.variant_name().or_else(|| NEWER.get(code.0.wrapping_sub(FIRST_NEWER) as usize).copied()) {
            Some(name) => bail!(Unsupported, "{name} tensors"),
            None => bail!(Unsupported, "tensors of type {}", code.0),
        },
    })
}

/// A list of numbers in the file. The schema's own iterator takes several times as long.
fn numbers<T, const N: usize>(list: Option<Vector<'_, T>>, read: impl Fn([u8; N]) -> T) -> impl Iterator<Item = T> {
    list.unwrap_or_default().bytes().as_chunks().0.iter().map(move |&bytes| read(bytes))
}

fn quantization(tensor: schema::Tensor, dtype: DType) -> Option<Quantization> {
    let parameters = tensor.quantization().filter(|_| dtype.is_integer())?;
    let scales: Vec<f32> = numbers(parameters.scale(), f32::from_le_bytes).collect();
    let narrow = |zero: i64| zero.clamp(i32::MIN.into(), i32::MAX.into()) as i32;
    let mut zero_points: Vec<i32> = numbers(parameters.zero_point(), i64::from_le_bytes).map(narrow).collect();
    if zero_points.len() <= 1 {
        zero_points.resize(scales.len(), zero_points.first().copied().unwrap_or(0));
    }
    let axis = parameters.quantized_dimension() as usize;
    scales.iter().any(|&scale| scale != 0.0).then_some(Quantization { scales, zero_points, axis })
}

/// The shape that an input has until it is resized.
pub(super) fn default_shape(tensor: schema::Tensor) -> Option<Vec<Option<usize>>> {
    Some(numbers(tensor.shape(), i32::from_le_bytes).map(|len| len.try_into().ok()).collect())
}

pub(super) fn describe(tensor: schema::Tensor) -> TensorInfo {
    // An empty shape may be a scalar's, or one that the converter did not know.
    let mut shape = default_shape(tensor).filter(|shape| !shape.is_empty() || tensor.has_rank());
    // The first axis follows the batch of the inputs. For any other open axis, the file holds a mere placeholder.
    for (len, declared) in shape.iter_mut().flatten().zip(numbers(tensor.shape_signature(), i32::from_le_bytes)).skip(1)
    {
        *len = len.filter(|_| declared >= 0);
    }
    let dtype = dtype(tensor.type_()).ok();
    let quantization = dtype.and_then(|dtype| quantization(tensor, dtype));
    TensorInfo { name: tensor.name().unwrap_or_default().into(), dtype, shape, quantization }
}

/// A bound on the memory that a tensor's description takes. Tensors may share their names and scales in the file.
pub(super) fn footprint(tensor: schema::Tensor) -> usize {
    let quantization = tensor
        .quantization()
        .map(|known| known.scale().unwrap_or_default().len() + known.zero_point().unwrap_or_default().len());
    let count = tensor.shape().unwrap_or_default().len() + quantization.unwrap_or(0);
    2 * (size_of::<TensorInfo>() + tensor.name().unwrap_or_default().len()) + 16 * count
}
