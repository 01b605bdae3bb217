//! Random numbers.

use super::attributes::Attributes;
use super::operator::{Operator, Wires};
use super::proto::NodeDef;
use crate::error::{ensure, error};
use crate::graph::Wire;
use crate::ops::{AdvanceGenerator, AssignVariable, Distribution, Random, ReadVariable, ScrambleSeeds};
use crate::tensor::{DType, Tensor, tvec};

pub(super) const BYTES_PER_STATE: usize = 512;
const PHILOX: i64 = 1;
/// On a CPU, this is Philox too.
const ANY_ALGORITHM: i64 = 3;

/// For a node that gives other numbers each time, the state that it starts from. That is kept as a variable, so it is
/// never folded, and a session has its own.
pub(super) fn initial_state(node: &NodeDef) -> Option<Tensor> {
    matches!(node.op.as_str(), "RandomStandardNormal" | "RandomUniform" | "RandomUniformInt")
        .then(|| AdvanceGenerator::start([node.int("seed", 0), node.int("seed2", 0)]))
}

/// `bounds` is the position of the two inputs that bound integers, if the node has them.
fn draw(op: &mut Operator, distribution: Distribution, source: &[Wire], bounds: usize) -> Wires {
    let dtype = op.node.dtype_or("dtype", op.node.dtype_or("Tout", DType::F32)?)?;
    let mut inputs = vec![op.input(0)?, source[0], source[1]];
    inputs.extend(op.all_inputs().into_iter().skip(bounds));
    op.single(Random(distribution, dtype), &inputs)
}

pub(super) fn stateful(op: &mut Operator, distribution: Distribution) -> Wires {
    let handle = op.scope.body.generators.get(&op.at).ok_or_else(|| error!("it has no state"))?;
    let handle = op.integer(*handle as i64);
    let inputs = [op.add(ReadVariable, &[handle]), op.input(0)?];
    let source = op.add_many(AdvanceGenerator, &inputs, 3);
    op.add_many(AssignVariable, &[handle, source[2]], 0);
    draw(op, distribution, &source, 1)
}

pub(super) fn from_seeds(op: &mut Operator, distribution: Distribution) -> Wires {
    let source = op.reordered(ScrambleSeeds, &[1], 2)?;
    draw(op, distribution, &source, 2)
}

pub(super) fn from_key(op: &mut Operator, distribution: Distribution) -> Wires {
    let algorithm = op.fixed(3)?.integer()?;
    ensure!([PHILOX, ANY_ALGORITHM].contains(&algorithm), Unsupported, "algorithm {algorithm}, which is not Philox");
    let source = [op.input(1)?, op.input(2)?];
    draw(op, distribution, &source, 4)
}

pub(super) fn algorithm(op: &mut Operator) -> Wires {
    Ok(tvec![op.constant(Tensor::scalar(PHILOX as i32))])
}

pub(super) fn key_counter_and_algorithm(op: &mut Operator) -> Wires {
    let mut outputs = op.many(ScrambleSeeds, 2)?;
    outputs.extend(algorithm(op)?);
    Ok(outputs)
}
