//! What is known of a tensor before a run. ONNX's operators leave much to the type and the rank of their inputs.
//!
//! Each function here tells of an operator's first output. To know too little only makes the next operator wait for
//! its inputs, but whatever is claimed must be true.

use std::rc::Rc;

use super::prelude::*;
use crate::info::Quantization;
use crate::tensor::MAX_AXES;

pub(super) type Dims = TVec<Option<usize>>;

#[derive(Clone, Default)]
pub(super) struct Fact {
    pub dtype: Option<DType>,
    pub shape: Option<Dims>,
    /// The same elements as NHWC, for a tensor that is NCHW or NCW.
    pub pixels: Option<Wire>,
    /// The bytes that it was dequantised from.
    pub stored: Option<(Wire, Rc<Quantization>)>,
}

impl Fact {
    pub fn new(dtype: Option<DType>, shape: Option<Dims>) -> Self {
        Self { dtype, shape: shape.filter(|shape| shape.len() <= MAX_AXES), ..Self::default() }
    }

    pub fn of(tensor: &Tensor) -> Self {
        Self::new(Some(tensor.dtype()), Some(tensor.shape().iter().copied().map(Some).collect()))
    }

    pub fn ranked(dtype: Option<DType>, rank: Option<usize>) -> Self {
        Self::new(dtype, rank.filter(|&rank| rank <= MAX_AXES).map(|rank| Dims::from_elem(None, rank)))
    }

    pub fn rank(&self) -> Option<usize> {
        self.shape.as_ref().map(Dims::len)
    }

    /// Of a vector.
    fn len(&self) -> Option<usize> {
        if let [len] = self.shape.as_ref()?[..] { len } else { None }
    }

    fn typed(self, dtype: Option<DType>) -> Self {
        Self { dtype, ..self }
    }
}

fn input(op: &Operator, index: usize) -> Fact {
    op.fact(op.optional(index))
}

/// Has the type of the first input.
fn shaped(op: &Operator, shape: impl FnOnce(Dims) -> Option<Dims>) -> Fact {
    let Fact { dtype, shape: from, .. } = input(op, 0);
    Fact::new(dtype, from.and_then(shape))
}

pub(super) fn unknown(_: &Operator) -> Fact {
    Fact::default()
}

pub(super) fn same(op: &Operator) -> Fact {
    shaped(op, Some)
}

pub(super) fn same_rank(op: &Operator) -> Fact {
    Fact::ranked(input(op, 0).dtype, input(op, 0).rank())
}

pub(super) fn same_type(op: &Operator) -> Fact {
    shaped(op, |_| None)
}

pub(super) fn matrix(op: &Operator) -> Fact {
    Fact::ranked(input(op, 0).dtype, Some(2))
}

pub(super) fn broadcast(op: &Operator) -> Fact {
    let join = |a: Dims, &wire: &Wire| {
        let b = op.fact(wire).shape?;
        let (mut long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
        for (len, &other) in long.iter_mut().rev().zip(short.iter().rev()) {
            *len = if *len == Some(1) { other } else { len.or(other.filter(|&other| other != 1)) };
        }
        Some(long)
    };
    Fact::new(input(op, 0).dtype, op.inputs.iter().try_fold(Dims::new(), join))
}

pub(super) fn flags(op: &Operator) -> Fact {
    broadcast(op).typed(Some(DType::Bool))
}

pub(super) fn selected(op: &Operator) -> Fact {
    broadcast(op).typed(input(op, 1).dtype)
}

pub(super) fn cast(op: &Operator) -> Fact {
    same(op).typed(op.dtype_named("to").ok().flatten())
}

/// Has the shape of the first input, and the type of the second.
pub(super) fn like_second(op: &Operator) -> Fact {
    same(op).typed(input(op, 1).dtype)
}

/// Has the shape of the first input, and whatever type the import notes.
pub(super) fn same_shape(op: &Operator) -> Fact {
    same(op).typed(None)
}

pub(super) fn any_type(op: &Operator) -> Fact {
    same_rank(op).typed(None)
}

pub(super) fn shape(op: &Operator) -> Fact {
    let len = input(op, 0).rank().map(|rank| super::arrays::shown_axes(op, rank).len());
    Fact::new(Some(DType::I64), Some(tvec![len]))
}

pub(super) fn count(_: &Operator) -> Fact {
    Fact::ranked(Some(DType::I64), Some(0))
}

pub(super) fn coordinates(_: &Operator) -> Fact {
    Fact::ranked(Some(DType::I64), Some(2))
}

pub(super) fn vector(op: &Operator) -> Fact {
    Fact::ranked(input(op, 0).dtype, Some(1))
}

pub(super) fn reshaped(op: &Operator) -> Fact {
    let length = |len: i64| usize::try_from(len).ok().filter(|&len| len > 0);
    match op.known(op.optional(1)).and_then(|shape| shape.list().ok()) {
        Some(shape) => Fact::new(input(op, 0).dtype, Some(shape.into_iter().map(length).collect())),
        None => Fact::ranked(input(op, 0).dtype, input(op, 1).len()),
    }
}

pub(super) fn expanded(op: &Operator) -> Fact {
    let rank = input(op, 0).rank().zip(input(op, 1).len()).map(|(own, wanted)| own.max(wanted));
    Fact::ranked(input(op, 0).dtype, rank)
}

pub(super) fn filled(op: &Operator) -> Fact {
    let rank = input(op, 0).len();
    match op.known(op.optional(0)).and_then(|shape| shape.to_shape().ok()) {
        Some(shape) => Fact::new(None, Some(shape.into_iter().map(Some).collect())),
        None => Fact::ranked(None, rank),
    }
}

pub(super) fn unsqueezed(op: &Operator) -> Fact {
    shaped(op, |shape| {
        let (axes, mut lengths) = (op.list("axes", 1).ok()??, shape.iter());
        let is_new = axis_mask(&axes, shape.len() + axes.len()).ok()?;
        is_new.iter().map(|&is_new| if is_new { Some(Some(1)) } else { lengths.next().copied() }).collect()
    })
}

fn without(shape: Dims, axes: &[i64], kept: Option<Option<usize>>) -> Option<Dims> {
    let is_named = axis_mask(axes, shape.len()).ok()?;
    Some(
        shape.into_iter().zip(is_named).filter_map(|(len, is_named)| if is_named { kept } else { Some(len) }).collect(),
    )
}

pub(super) fn squeezed(op: &Operator) -> Fact {
    shaped(op, |shape| without(shape, &op.list("axes", 1).ok()?.filter(|axes| !axes.is_empty())?, None))
}

pub(super) fn reduced(op: &Operator) -> Fact {
    let kept = op.flag("keepdims", true).then_some(Some(1));
    let fact = shaped(op, |shape| without(shape, &super::math::reduced_axes(op).ok()?, kept));
    if fact.shape.is_none() && kept.is_some() { same_rank(op) } else { fact }
}

pub(super) fn positions(op: &Operator) -> Fact {
    let kept = op.flag("keepdims", true).then_some(Some(1));
    shaped(op, |shape| without(shape, &[op.int("axis", 0)], kept)).typed(Some(DType::I64))
}

pub(super) fn transposed(op: &Operator) -> Fact {
    match (op.ints("perm"), input(op, 0).shape) {
        ([], _) => shaped(op, |shape| Some(shape.into_iter().rev().collect())),
        (order, None) => Fact::ranked(input(op, 0).dtype, Some(order.len())),
        (order, _) => shaped(op, |shape| order.iter().map(|&at| Some(shape[axis(at, shape.len()).ok()?])).collect()),
    }
}

pub(super) fn gathered(op: &Operator) -> Fact {
    shaped(op, |mut shape| {
        let along = axis(op.int("axis", 0), shape.len()).ok()?;
        shape.remove(along);
        shape.insert_many(along, input(op, 1).shape?);
        Some(shape)
    })
}

pub(super) fn joined(op: &Operator) -> Fact {
    let parts = || op.inputs.iter().map(|&wire| op.fact(wire));
    match parts().try_fold(0usize, |len, part| len.checked_add(part.len()?)) {
        Some(len) => Fact::new(input(op, 0).dtype, Some(tvec![Some(len)])),
        None => Fact::ranked(input(op, 0).dtype, parts().find_map(|part| part.rank())),
    }
}

/// Models cut lists of lengths to make shapes of, whose own length is the rank of what is reshaped.
pub(super) fn sliced(op: &Operator) -> Fact {
    let len = || {
        let bounds = super::arrays::slice_bounds(op, 1).ok()?.map(|bound| Tensor::vector(&bound));
        let len = size(i64::try_from(input(op, 0).len()?).ok()?).ok()?;
        Some(StridedSlice::default().select(&[len], bounds.each_ref()).ok()?.1[0])
    };
    if input(op, 0).len().is_some() { shaped(op, |_| Some(tvec![len()])) } else { same_rank(op) }
}

pub(super) fn product(op: &Operator) -> Fact {
    let rank = input(op, 0).rank().zip(input(op, 1).rank()).filter(|&(a, b)| a.min(b) > 1).map(|(a, b)| a.max(b));
    Fact::ranked(input(op, 0).dtype, rank)
}

pub(super) fn integer_product(op: &Operator) -> Fact {
    product(op).typed(Some(DType::I32))
}
