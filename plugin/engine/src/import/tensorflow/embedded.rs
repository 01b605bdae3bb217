//! A single TensorFlow node within a file of another format, as TensorFlow Lite's Flex operators are.

use std::collections::HashMap;

use super::body::Body;
use super::scope::{Done, Importer, Scope};
use super::{Program, proto, protobuf, registry};
use crate::error::{Result, ensure};
use crate::graph::{Builder, Wire};
use crate::import::{Job, TensorId};
use crate::tensor::TVec;

/// Whether the operator needs nothing but its inputs: no variable, and no function of a library.
pub(in crate::import) fn can_embed(name: &str) -> bool {
    const DEPENDENT: [&str; 8] =
        ["Case", "If", "Random", "ReadVariable", "Resource", "Restore", "While", "Placeholder"];
    let name_within = name.strip_prefix("Stateless").filter(|rest| !rest.starts_with("Random")).unwrap_or(name);
    matches!(registry::find(name), Some(registry::Import::Compute(_)))
        && !DEPENDENT.iter().any(|family| name_within.starts_with(family))
}

/// Adds a serialised `NodeDef` to a graph, and returns so many of its outputs.
pub(in crate::import) fn embed(
    job: &Job,
    builder: &mut Builder,
    node: &[u8],
    inputs: &[Wire],
    outputs: usize,
) -> Result<TVec<Wire>> {
    let (mut node, mut memory) = protobuf::decode::<proto::NodeDef>(node, &protobuf::NODE, "its node", job.arena)?;
    ensure!(can_embed(&node.op), Unsupported, "the operator {:?}", node.op);
    (node.name, node.input) = ("node".into(), (0..inputs.len()).map(|input| input.to_string()).collect());
    let arguments = node.input.iter().map(|name| proto::NodeDef { name: name.clone(), ..Default::default() });
    let nodes = arguments.collect::<Vec<_>>().into_iter().chain([node]).collect();
    let body = Body::new(nodes, job.arena, &mut memory)?;
    let program = Program::new(proto::GraphDef::default(), memory, job.arena)?;
    let importer = Importer { program: &program, job, checkpoint: None };
    let (mut scope, origin, first_new) =
        (Scope::new(&importer, &body), builder.origin.clone(), builder.graph.nodes.len());
    scope.done = inputs.iter().map(|&wire| Done::new(&[wire], &[])).enumerate().collect::<HashMap<_, _>>();
    let wires = (0..outputs).map(|output| Ok(scope.tensor(builder, TensorId { item: inputs.len(), output })?.wire));
    let wires = wires.collect::<Result<_>>()?;
    if outputs == 0 {
        scope.visit(builder, inputs.len())?;
    }
    if let Some((reason, _)) = scope.done.get(&inputs.len()).and_then(|done| done.refusal.as_ref()) {
        return Err(reason.clone());
    }
    builder.graph.nodes[first_new..].iter_mut().for_each(|node| node.origin = origin.clone());
    builder.origin = origin;
    Ok(wires)
}
