//! State that carries over from run to run. A variable's handle is its position in the context, as a scalar.

use super::prelude::*;

fn slot<'a>(cx: &'a mut Context, handle: &Tensor) -> Result<&'a mut Value> {
    let at = index(handle.integer()?, cx.variables.len())?;
    Ok(&mut cx.variables[at])
}

/// `(handle)`
pub(crate) struct ReadVariable;

impl Op for ReadVariable {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        one(slot(cx, inputs.get(0)?)?
            .tensor()
            .cloned()
            .ok_or_else(|| error!("the variable has never been given a value"))?)
    }

    fn is_foldable(&self) -> bool {
        false
    }
}

/// `(handle, value)`
pub(crate) struct AssignVariable;

impl Op for AssignVariable {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        *slot(cx, inputs.get(0)?)? = inputs.optional(1).cloned().into();
        Ok(Outputs::new())
    }

    fn has_effects(&self) -> bool {
        true
    }
}
