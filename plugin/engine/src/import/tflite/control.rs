//! Branches, loops and resource variables.

use super::flat::Table;
use super::operator::{Operator, Wires, required};
use super::variables::Variable;
use crate::error::{Result, ensure};
use crate::graph::{Graph, Wire};
use crate::ops::{AssignVariable, Case, ReadVariable, While};
use crate::tensor::{Tensor, tvec};

fn body(op: &Operator, index: i32, [inputs, outputs]: [usize; 2]) -> Result<Graph> {
    let importer = op.scope.importer;
    let graph = importer.job.nested(|| importer.import(index, None))?;
    let found = [graph.inputs.len(), graph.outputs.len()];
    ensure!(
        found == [inputs, outputs],
        "subgraph {index} has {found:?} inputs and outputs, not {:?}",
        [inputs, outputs]
    );
    Ok(graph)
}

pub(super) fn branch(op: &mut Operator) -> Wires {
    let options = required(op.raw.builtin_options_as_if_options())?;
    let ends = [op.input_count().saturating_sub(1), op.output_count()];
    let branches = vec![body(op, options.else_subgraph_index(), ends)?, body(op, options.then_subgraph_index(), ends)?];
    op.direct(Case { branches, by_truth: true })
}

pub(super) fn repeat(op: &mut Operator) -> Wires {
    let (options, count) = (required(op.raw.builtin_options_as_while_options())?, op.input_count());
    let graphs =
        [body(op, options.cond_subgraph_index(), [count, 1])?, body(op, options.body_subgraph_index(), [count; 2])?];
    op.direct(While(graphs))
}

/// A named operation, such as attention, that comes with a subgraph of simpler ones. Those take its place, and
/// the rewrites recognise what they can.
pub(super) fn composite(op: &mut Operator) -> Wires {
    const NEWER_OPTIONS: usize = 12;
    const DECOMPOSITION: usize = 1;
    let index = required(Table::from(op.raw._tab).table(NEWER_OPTIONS)?)?.scalar(DECOMPOSITION)?;
    let (decomposition, inputs) = (body(op, index, [op.input_count(), op.output_count()])?, op.all_inputs()?);
    Ok(op.inline(decomposition, &inputs))
}

pub(super) fn call_once(op: &mut Operator) -> Wires {
    let index = required(op.raw.builtin_options_as_call_once_options())?.init_subgraph_index();
    let branches = vec![body(op, index, [0, 0])?, Graph::default()];
    let handle = op.scope.handle(Variable::Initialized(index), || Ok(Some(Tensor::flag(false))))?;
    let (done, yes): (Wire, Wire) = (op.add(ReadVariable, &[handle]), op.constant(Tensor::flag(true)));
    op.add_many(Case { branches, by_truth: true }, &[done], 0);
    Ok(op.add_many(AssignVariable, &[handle, yes], 0))
}

pub(super) fn variable_handle(op: &mut Operator) -> Wires {
    let options = required(op.raw.builtin_options_as_var_handle_options())?;
    Ok(tvec![op.scope.handle(Variable::resource(options), || Ok(None))?])
}
