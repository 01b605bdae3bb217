//! Numbers a file's variables, so that all of its signatures and plans agree on their handles.

use std::collections::HashMap;

use super::{BYTES_PER_NAME, schema};
use crate::budget::Reservation;
use crate::error::{Result, error};

/// What a piece of state belongs to.
#[derive(PartialEq, Eq, Hash)]
pub(super) enum Variable {
    /// A subgraph and one of its tensors.
    Tensor(i32, i32),
    /// A container and a name.
    Resource(String, String),
    /// Whether this subgraph has run.
    Initialized(i32),
}

impl Variable {
    pub fn resource(options: schema::VarHandleOptions) -> Self {
        Self::Resource(options.container().unwrap_or_default().into(), options.shared_name().unwrap_or_default().into())
    }
}

pub(super) struct Variables(HashMap<Variable, usize>);

impl Variables {
    pub fn of(model: schema::Model, memory: &mut Reservation) -> Result<Self> {
        let mut handles = HashMap::new();
        let mut add = |variable: Variable| {
            let text =
                if let Variable::Resource(container, name) = &variable { container.len() + name.len() } else { 0 };
            let next = handles.len();
            handles.entry(variable).or_insert(next);
            memory.grow(text + BYTES_PER_NAME)
        };
        for (index, subgraph) in (0..).zip(model.subgraphs().unwrap_or_default()) {
            for (at, _) in (0..).zip(subgraph.tensors().unwrap_or_default()).filter(|(_, tensor)| tensor.is_variable())
            {
                add(Variable::Tensor(index, at))?;
            }
            for operator in subgraph.operators().unwrap_or_default() {
                if let Some(options) = operator.builtin_options_as_var_handle_options() {
                    add(Variable::resource(options))?;
                } else if let Some(options) = operator.builtin_options_as_call_once_options() {
                    add(Variable::Initialized(options.init_subgraph_index()))?;
                }
            }
        }
        Ok(Self(handles))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn handle(&self, variable: &Variable) -> Result<usize> {
        self.0
            .get(variable)
            .copied()
            .ok_or_else(|| error!(BadModel, "it uses a variable that the file does not declare"))
    }
}
