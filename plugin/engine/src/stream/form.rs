//! Between frames of real numbers and a model's tensors.

use crate::error::{Result, bail, ensure, error};
use crate::executor::Context;
use crate::info::TensorInfo;
use crate::ops::{Affine, cast, dequantize};
use crate::tensor::{Arena, DType, Element, Layout, Shape, Tensor, size, volume, with_type};

/// A smaller state has too few pages to save any, and is better taken from the pool.
const MIN_SPARSE_LEN: usize = 1 << 16;

/// A tensor that holds any number of frames along one axis.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Form {
    pub dtype: DType,
    /// That of one frame, so its time axis has length 1.
    pub shape: Shape,
    pub axis: usize,
}

impl Form {
    pub fn new(dtype: DType, shape: &[usize], axis: usize) -> Self {
        let mut shape = Shape::from(shape);
        shape[axis] = 1;
        Self { dtype, shape, axis }
    }

    /// The values in a frame.
    pub fn width(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn shape_of(&self, frames: usize) -> Shape {
        let mut shape = self.shape.clone();
        shape[self.axis] = frames;
        shape
    }

    /// From one frame after another to this form.
    pub fn arrange(&self, arena: &Arena, frames: Tensor) -> Result<Tensor> {
        let (count, [outer, inner]) = (frames.len() / self.width(), self.around());
        swap_leading_axes(arena, frames, [count, outer, inner])?.reshape(&self.shape_of(count))
    }

    /// From this form to `[frames, width]`.
    pub fn flatten(&self, arena: &Arena, tensor: Tensor) -> Result<Tensor> {
        let (count, [outer, inner]) = (tensor.len() / self.width(), self.around());
        tensor.expect_shape(&self.shape_of(count))?;
        swap_leading_axes(arena, tensor, [outer, count, inner])?.reshape(&[count, self.width()])
    }

    fn around(&self) -> [usize; 2] {
        [self.shape[..self.axis].iter().product(), self.shape[self.axis..].iter().product()]
    }
}

fn swap_leading_axes(arena: &Arena, tensor: Tensor, shape: [usize; 3]) -> Result<Tensor> {
    if shape[0] == 1 || shape[1] == 1 {
        Ok(tensor)
    } else {
        Layout::dense(&shape).permute(&[1, 0, 2]).read(arena, &tensor)
    }
}

/// The model's input that takes the signal.
pub(super) struct Input {
    pub info: TensorInfo,
    pub form: Form,
    /// In frames, unless the model and the guest both leave it open.
    pub length: Option<usize>,
    /// Whether the frames run together along the time axis, as `[1, 49 * 40]` holds 49 frames of 40 values.
    pub is_flat: bool,
}

impl Input {
    pub fn new(info: TensorInfo, width: usize, axis: Option<usize>, length: Option<usize>) -> Result<Self> {
        let name = &info.name;
        let dtype = info.dtype.ok_or_else(|| error!(WrongType, "input {name:?} has no known type"))?;
        let declared = match (&info.shape, axis) {
            (Some(shape), _) => shape.clone(),
            (None, Some(axis @ 0..4)) => [vec![Some(1); axis], vec![None, Some(width)]].concat(),
            (None, _) => bail!(InvalidArgument, "input {name:?} has no known shape: say which of its axes is time"),
        };
        // An open axis before time is a batch of one. The last open axis after it takes what is left of a frame.
        let frame_along = |axis: usize| {
            let mut shape: Shape = declared.iter().map(|len| len.unwrap_or(1)).collect();
            *shape.get_mut(axis)? = 1;
            if let Some(open) = declared.iter().rposition(Option::is_none).filter(|&open| open > axis) {
                shape[open] = width.checked_div(volume(&shape).ok()?)?;
            }
            Some((axis, volume(&shape).ok()?, shape))
        };
        let is_batch = |axis: usize| axis == 0 && declared.len() > 1 && declared[0].is_none_or(|len| len == 1);
        let axes: Vec<usize> = match axis {
            Some(axis) => vec![axis],
            None => (0..declared.len()).filter(|&axis| !is_batch(axis)).chain([0]).collect(),
        };
        let frames = || axes.iter().filter_map(|&axis| frame_along(axis));
        let holds_whole_frames = |axis: usize| declared[axis].is_none_or(|len| len.is_multiple_of(width));
        let whole = frames().find(|&(_, values, _)| values == width);
        let flat = || frames().find(|&(axis, values, _)| values == 1 && holds_whole_frames(axis));
        let Some((axis, values, shape)) = whole.or_else(flat) else {
            let shape: Vec<String> = declared.iter().map(|len| len.map_or("?".into(), |len| len.to_string())).collect();
            let along = axis.map_or("any axis".into(), |axis| format!("axis {axis}"));
            bail!(
                WrongSize,
                "input {name:?} of shape [{}] does not hold frames of {width} values along {along}",
                shape.join(", ")
            );
        };
        let length = length.or(declared[axis].map(|len| len * values / width));
        ensure!(length != Some(0), InvalidArgument, "a window cannot have 0 frames");
        size((length.unwrap_or(1) as i64).saturating_mul(width as i64))?;
        Ok(Self { form: Form::new(dtype, &shape, axis), length, is_flat: values != width, info })
    }

    /// Real numbers as `len` values of the input's type.
    pub fn encode(&self, arena: &Arena, len: usize, values: impl Iterator<Item = f64>) -> Result<Tensor> {
        encode(arena, &self.info, &[len], values)
    }
}

/// Quantises as `info` says. Integers round to the nearest, and saturate.
pub(super) fn encode(
    arena: &Arena,
    info: &TensorInfo,
    shape: &[usize],
    values: impl Iterator<Item = f64>,
) -> Result<Tensor> {
    let dtype = info.dtype.ok_or_else(|| error!(WrongType, "input {:?} has no known type", info.name))?;
    if dtype.is_float() {
        return with_type!(dtype, T in [f32, f64] => arena.collect(shape, values.map(T::from_f64)));
    }
    let Affine { scale, zero_point } = match &info.quantization {
        Some(quantization) => {
            quantization.uniform().ok_or_else(|| error!(Unsupported, "input {:?} has several scales", info.name))?
        }
        None => Affine { scale: 1.0, zero_point: 0 },
    };
    let values = values.map(|value| (value / f64::from(scale)).round() + f64::from(zero_point));
    with_type!(dtype, T => arena.collect(shape, values.map(T::from_f64)))
}

/// The real numbers that an output stands for.
pub(super) fn decode(cx: &mut Context, info: &TensorInfo, tensor: &Tensor) -> Result<Tensor> {
    match &info.quantization {
        Some(quantization) if tensor.dtype().is_integer() => dequantize(cx, quantization, tensor),
        _ => cast(cx, tensor, DType::F32),
    }
}

/// The first value of a state that has not been fed. An open axis has length one.
pub(crate) fn real_zeros(arena: &Arena, input: &TensorInfo) -> Result<Tensor> {
    let unknown = || error!(MissingInput, "input {:?} has no known shape: feed its first value", input.name);
    let shape: Shape = input.shape.as_ref().ok_or_else(unknown)?.iter().map(|len| len.unwrap_or(1)).collect();
    match input.dtype {
        Some(DType::F32) if volume(&shape)? >= MIN_SPARSE_LEN => arena.sparse_zeros(DType::F32, &shape),
        _ => encode(arena, input, &shape, std::iter::repeat(0.0)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The time axis, the window's length and whether it is flat, for a shape whose open axes are written as 0.
    fn read(shape: &[usize], width: usize, axis: Option<usize>) -> Result<(usize, Option<usize>, bool)> {
        let shape = (!shape.is_empty()).then(|| shape.iter().map(|&len| (len > 0).then_some(len)).collect());
        let info = TensorInfo { name: "x".into(), dtype: Some(DType::F32), shape, quantization: None };
        Input::new(info, width, axis, None).map(|input| (input.form.axis, input.length, input.is_flat))
    }

    #[test]
    fn the_time_axis_is_the_one_that_leaves_a_frame() {
        let cases: [(&[usize], _, _); 10] = [
            (&[1, 49, 10, 1], 10, (1, Some(49), false)),
            (&[0, 128, 3], 3, (1, Some(128), false)),
            (&[1, 3, 128], 3, (2, Some(128), false)),
            (&[1, 3, 3], 3, (1, Some(3), false)),
            (&[0, 0, 40], 40, (1, None, false)),
            (&[0, 40], 40, (0, None, false)),
            (&[1, 257], 257, (0, Some(1), false)),
            (&[15_600], 1, (0, Some(15_600), false)),
            (&[0, 16_000], 1, (1, Some(16_000), false)),
            (&[1, 1960], 40, (1, Some(49), true)),
        ];
        for (shape, width, expected) in cases {
            assert_eq!(read(shape, width, None).unwrap(), expected, "{shape:?}");
        }
        assert_eq!(read(&[], 40, Some(0)).unwrap(), (0, None, false));
        assert_eq!(read(&[1, 3, 3], 3, Some(2)).unwrap(), (2, Some(3), false));
    }

    #[test]
    fn a_shape_that_holds_no_such_frames_is_named() {
        let message = |shape, width, axis| read(shape, width, axis).unwrap_err().to_string();
        assert_eq!(
            message(&[0, 49, 10], 1, None),
            "input \"x\" of shape [?, 49, 10] does not hold frames of 1 values along any axis"
        );
        assert!(message(&[1, 100], 3, None).contains("frames of 3 values"));
        assert!(message(&[1, 100, 3], 3, Some(7)).contains("along axis 7"));
        assert!(message(&[], 3, None).contains("say which of its axes is time"));
    }
}
