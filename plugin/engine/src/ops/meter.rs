//! Holds an operator's own loops to the run's deadline.

use super::prelude::*;

/// The elements that a loop may handle between two looks at the clock.
pub(super) const BLOCK: usize = 1 << 16;

/// Counts a loop's work, and checks the deadline after each [`BLOCK`] of it.
pub(crate) struct Meter<'a> {
    clock: &'a kernels::Context,
    unchecked: usize,
}

impl<'a> Meter<'a> {
    pub fn new(cx: &'a Context) -> Self {
        Self::of(&cx.kernels)
    }

    pub fn of(clock: &'a kernels::Context) -> Self {
        Self { clock, unchecked: 0 }
    }

    #[inline]
    pub fn spend(&mut self, elements: usize) -> Result<()> {
        self.unchecked += elements.max(1);
        if self.unchecked < BLOCK {
            return Ok(());
        }
        self.unchecked = 0;
        Ok(self.clock.check_deadline()?)
    }
}

/// A tensor of the given values, followed by zeros if they run out.
pub(super) fn generate<T: Element>(
    cx: &Context,
    shape: &[usize],
    values: impl IntoIterator<Item = T>,
) -> Result<Tensor> {
    let (mut y, mut values, mut meter) = (cx.arena.zeros(T::DTYPE, shape)?, values.into_iter(), Meter::new(cx));
    for block in y.as_mut_slice()?.chunks_mut(BLOCK) {
        block.iter_mut().zip(&mut values).for_each(|(y, value)| *y = value);
        meter.spend(block.len())?;
    }
    Ok(y)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::graph::Builder;
    use crate::ops::*;
    use crate::tensor::Arena;
    use crate::{Budget, Config, ErrorKind, Limits};

    #[test]
    fn long_loops_stop_when_the_time_is_up() {
        let limits = Limits { run_time: Duration::ZERO, ..Limits::default() };
        let mut cx =
            Context::new(&Config { limits, ..Config::default() }, Arena::pooled(Budget::new(1 << 28)), Some(1));
        let (floats, ids) = (Tensor::vector(&vec![1f64; 2 * BLOCK]), Tensor::vector(&vec![1i64; 2 * BLOCK]));
        let (zero, two) = (Tensor::scalar(0), Tensor::scalar(2));
        let cases: [(Box<dyn Op>, &[&Tensor]); 11] = [
            (Box::new(RunningTotal { product: true, exclusive: false, reverse: false }), &[&floats, &zero]),
            (Box::new(Reduce { how: Reduction::Product, keep_axes: false }), &[&floats, &zero]),
            (Box::new(Segments { how: Reduction::Sum, skip_nan: false }), &[&floats, &ids, &two]),
            (Box::new(TopK { index_type: DType::I64 }), &[&floats, &two]),
            (Box::new(Unique { index_type: DType::I64 }), &[&floats]),
            (Box::new(SearchSorted { after_equals: true, dtype: DType::I64 }), &[&ids, &ids]),
            (Box::new(Gather { batch_axes: 0 }), &[&floats, &ids, &zero]),
            (Box::new(Arithmetic { op: Binary::FloorMod, clamp: None }), &[&ids, &ids]),
            (Box::new(Arithmetic { op: Binary::Pow, clamp: None }), &[&floats, &floats]),
            (Box::new(Unary::LogGamma), &[&floats]),
            (Box::new(Unary::Sin), &[&floats]),
        ];
        for (case, (op, operands)) in cases.into_iter().enumerate() {
            let mut builder = Builder::default();
            let wires: Vec<_> = operands.iter().map(|&operand| builder.constant(operand.clone())).collect();
            builder.add_shared(op.into(), &wires, 1);
            let node = &builder.graph.nodes[0];
            let outcome = node.op.eval(&mut cx, &mut Inputs::new(node, &builder.graph.constants, &mut []));
            assert_eq!(outcome.err().map(|error| error.kind()), Some(ErrorKind::Limit), "case {case}");
        }
    }
}
