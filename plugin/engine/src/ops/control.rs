//! Control flow.

use super::prelude::*;
use crate::graph::Graph;

/// Passes its input on. Without guards the passes remove it.
pub(crate) struct Forward;

impl Op for Forward {
    fn eval(&self, _: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        Ok(tvec![inputs.take(0)])
    }

    fn is_signal(&self) -> bool {
        true
    }

    fn is_traceable(&self) -> bool {
        true
    }
}

/// Whether its input has a value.
pub(crate) struct IsPresent;

impl Op for IsPresent {
    fn eval(&self, _: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        one(Tensor::flag(!inputs.value(0).is_absent()))
    }
}

/// TensorFlow's truth: a scalar is true unless zero, anything else unless empty.
fn is_true(x: &Tensor) -> Result<bool> {
    Ok(match (x.dtype(), x.len()) {
        (DType::Bool, 1) => x.integer()? != 0,
        _ if x.rank() == 0 => x.number()? != 0.0,
        (_, len) => len > 0,
    })
}

/// A condition to two guards, for false and for true. One of them is absent.
pub(crate) struct Branch;

impl Op for Branch {
    fn eval(&self, _: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let (condition, mut guards) = (inputs.get(0)?, tvec![Value::Absent, Value::Absent]);
        guards[usize::from(is_true(condition)?)] = condition.clone().into();
        Ok(guards)
    }

    fn is_signal(&self) -> bool {
        true
    }
}

/// The first input that is not absent, and its position.
pub(crate) struct Merge;

impl Op for Merge {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        Ok(match (0..inputs.len()).find(|&at| !inputs.value(at).is_absent()) {
            Some(at) => tvec![inputs.take(at), cx.arena.filled(&[], at as i32)?.into()],
            None => tvec![Value::Absent, Value::Absent],
        })
    }

    fn is_traceable(&self) -> bool {
        true
    }
}

/// `(selector, arguments...)`: runs one of its graphs on the arguments.
pub(crate) struct Case {
    pub branches: Vec<Graph>,
    /// The selector is a condition that picks between "else" and "then", and not an index.
    pub by_truth: bool,
}

impl Case {
    pub fn choose(&self, selector: &Tensor) -> Result<usize> {
        let last = self.branches.len().checked_sub(1).ok_or_else(|| error!("there are no branches"))?;
        let choice = if self.by_truth { is_true(selector)?.into() } else { selector.integer()? };
        Ok(index(choice, last).unwrap_or(last))
    }
}

impl Op for Case {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let branch = &self.branches[self.choose(inputs.get(0)?)?];
        cx.run(branch, (1..inputs.len()).map(|at| inputs.take(at)))
    }

    fn is_control_flow(&self) -> bool {
        true
    }

    fn bodies(&self) -> &[Graph] {
        &self.branches
    }

    fn bodies_mut(&mut self) -> &mut [Graph] {
        &mut self.branches
    }

    fn is_traceable(&self) -> bool {
        true
    }
}

/// A condition and a body, which both take all the inputs. The body gives new values for the first so many.
pub(crate) struct While(pub [Graph; 2]);

impl Op for While {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [condition, body] = &self.0;
        let mut values: Outputs = (0..inputs.len()).map(|at| inputs.take(at)).collect();
        let changing = body.outputs.len();
        loop {
            cx.check_deadline()?;
            match cx.run(condition, values.iter().cloned())?.as_slice() {
                [Value::Tensor(verdict)] if is_true(verdict)? => {}
                [Value::Tensor(_)] => return Ok(values),
                other => bail!("a loop's condition must be one tensor, got {other:?}"),
            }
            // The changing values are moved, so that the body can extend a list in place.
            let arguments = values.iter_mut().enumerate();
            let arguments =
                arguments.map(|(at, value)| if at < changing { std::mem::take(value) } else { value.clone() });
            let results = cx.run(body, arguments)?;
            values.iter_mut().zip(results).for_each(|(value, result)| *value = result);
        }
    }

    fn is_control_flow(&self) -> bool {
        true
    }

    fn bodies(&self) -> &[Graph] {
        &self.0
    }

    fn bodies_mut(&mut self) -> &mut [Graph] {
        &mut self.0
    }

    fn is_traceable(&self) -> bool {
        true
    }
}

/// Fails the run unless its input is true throughout.
pub(crate) struct Assert {
    pub message: String,
}

impl Op for Assert {
    fn eval(&self, _: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        ensure!(inputs.get(0)?.integers()?.all(|holds| holds != 0), "the model's own check failed: {}", self.message);
        Ok(Outputs::new())
    }

    fn has_effects(&self) -> bool {
        true
    }

    /// A check that holds on constants need not be repeated.
    fn is_foldable(&self) -> bool {
        true
    }
}

/// Stands for a node that could not be imported. It is an error only if pruning leaves it in the plan.
pub(crate) struct Refused {
    pub reason: Error,
    pub has_effects: bool,
}

impl Op for Refused {
    fn eval(&self, _: &mut Context, _: &mut Inputs) -> Result<Outputs> {
        Err(self.reason.clone())
    }

    fn has_effects(&self) -> bool {
        self.has_effects
    }

    fn is_foldable(&self) -> bool {
        false
    }
}
