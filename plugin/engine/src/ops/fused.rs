//! Several nodes as one step, for the types and shapes that suit it.

use super::prelude::*;
use crate::graph::Graph;

/// A faster way to compute what some nodes do.
pub(crate) trait FastPath: Send + Sync + 'static {
    /// `None` if the inputs do not suit it. As with a traceable operator, they may be placeholders.
    fn eval(&self, cx: &mut Context, inputs: &Inputs) -> Result<Option<Outputs>>;
}

/// Where its fast path declines, the nodes themselves run, which also reports any bad input.
pub(crate) struct Fused {
    pub fast: Box<dyn FastPath>,
    pub body: [Graph; 1],
}

impl Op for Fused {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        match self.fast.eval(cx, inputs)? {
            Some(outputs) => Ok(outputs),
            None => cx.run(&self.body[0], (0..inputs.len()).map(|at| inputs.take(at))),
        }
    }

    fn is_traceable(&self) -> bool {
        true
    }

    fn bodies(&self) -> &[Graph] {
        &self.body
    }

    fn bodies_mut(&mut self) -> &mut [Graph] {
        &mut self.body
    }
}
