//! A model with its channels first has a transpose before and after each layer. Each is moved down past whatever does
//! not mind the order of the axes, until it meets its inverse.

use super::prelude::*;
use crate::tensor::Shape;

const TO_CHANNELS_FIRST: [usize; 4] = [0, 3, 1, 2];
const TO_CHANNELS_LAST: [usize; 4] = [0, 2, 3, 1];

/// The order of a transpose, if it is constant and valid.
pub(super) fn order_of(graph: &Matcher, transpose: &Node) -> Option<Shape> {
    let order = graph.list(transpose.input(1))?;
    (0..order.len() as i64).all(|axis| order.contains(&axis)).then(|| order.iter().map(|&axis| axis as usize).collect())
}

fn signed(axes: &[usize]) -> TVec<i64> {
    axes.iter().map(|&axis| axis as i64).collect()
}

/// Two in a row are one, or none.
pub(super) fn merge(_: &mut Context, graph: &Matcher) -> Option<Patch> {
    let second = graph.is::<Transpose>()?;
    let first = graph.producer::<Transpose>(second.input(0))?;
    let (inner, outer) = (order_of(graph, &first)?, order_of(graph, &second)?);
    let order: Shape = (inner.len() == outer.len()).then(|| outer.iter().map(|&axis| inner[axis]).collect())?;
    graph.patch(&second, |patch| match order.is_sorted() {
        true => first.input(0),
        false => patch.transpose(first.input(0), &signed(&order)),
    })
}

/// An input of the moved node.
enum Input {
    Wire(Wire),
    Constant(Tensor),
}

pub(super) fn sink(cx: &mut Context, graph: &Matcher) -> Option<Patch> {
    let node = graph.root;
    let is_planar =
        |transpose: &Match<Transpose>| order_of(graph, transpose).is_some_and(|order| *order == TO_CHANNELS_FIRST);
    let below = |wire: Wire| graph.producer(wire).filter(is_planar).map(|transpose| Input::Wire(transpose.input(0)));
    // Unless a transpose goes away, or the result is small, moving one would only add another.
    let frees_one = node.inputs.iter().any(|&wire| graph.sole(wire).is_some_and(|found| is_planar(&found)));
    (frees_one || node.op::<Reduce>().is_some()).then_some(())?;
    let (same, moved) = (|at| Input::Wire(node.input(at)), |named| Some(TO_CHANNELS_FIRST[axis(named, 4).ok()?]));
    let mut order = Shape::from(&TO_CHANNELS_FIRST[..]);
    let inputs = if ignores_axes(node) {
        vec![below(node.input(0))?, same(1)]
    } else if node.op::<Arithmetic>().is_some() || node.op::<QuantizedArithmetic>().is_some() {
        let operand = |wire| below(wire).or_else(|| channels_last(cx, graph.constant(wire)?).map(Input::Constant));
        vec![operand(node.input(0))?, operand(node.input(1))?]
    } else if node.op::<Concat>().is_some() {
        let along = Input::Constant(Tensor::scalar(moved(graph.integer(node.input(0))?)? as i64));
        [Some(along)].into_iter().chain(node.inputs[1..].iter().map(|&wire| below(wire))).collect::<Option<_>>()?
    } else if node.op::<Pad>().is_some() {
        let margins = graph.list(node.input(1)).filter(|margins| margins.len() == 8)?;
        let margins = TO_CHANNELS_LAST.map(|axis| [margins[2 * axis], margins[2 * axis + 1]]);
        vec![below(node.input(0))?, Input::Constant(Tensor::vector(margins.as_flattened())), same(2)]
    } else {
        let (reduce, x) = (node.op::<Reduce>()?, below(node.input(0))?);
        let axes = graph.list(node.input(1))?.into_iter().map(moved).collect::<Option<Shape>>()?;
        if !reduce.keep_axes {
            order.retain(|axis| !axes.contains(axis));
            order = order.iter().map(|axis| order.iter().filter(|&other| other < axis).count()).collect();
        }
        vec![x, Input::Constant(Tensor::vector(&signed(&axes)))]
    };
    graph.patch(node, |patch| {
        let wire = |input| match input {
            Input::Wire(wire) => wire,
            Input::Constant(tensor) => patch.constant(tensor),
        };
        let inputs: Vec<_> = inputs.into_iter().map(wire).collect();
        let y = patch.add_shared(node.op.clone(), &inputs, 1)[0];
        if order.is_sorted() { y } else { patch.transpose(y, &signed(&order)) }
    })
}

/// Whether it applies one function to every element of its first input.
fn ignores_axes(node: &Node) -> bool {
    let quantization = node.op::<Quantize>().map(|to| &to.0).or(node.op::<Dequantize>().map(|from| &from.0));
    quantization.is_some_and(|quantization| quantization.uniform().is_some())
        || node.op::<Unary>().is_some()
        || node.op::<Swish>().is_some()
        || node.op::<Cast>().is_some()
        || node.op::<Lookup>().is_some()
}

/// A constant that broadcasts to NCHW, as one that does to NHWC.
fn channels_last(cx: &Context, x: &Tensor) -> Option<Tensor> {
    let planar = x.clone().reshape(&joined(&[[1; 4].get(x.rank()..)?, x.shape()])).ok()?;
    transpose(cx, &planar, &TO_CHANNELS_LAST).ok()
}
