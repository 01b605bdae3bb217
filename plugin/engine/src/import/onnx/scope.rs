//! Walks the nodes of a graph, of a function, or of a loop or branch.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use super::facts::Fact;
use super::file::{Attribute, Body, File, Function, Node};
use super::operator::Draft;
use super::prelude::*;
use super::registry::{self, NEWEST_OPSET};
use crate::error::{Error, ErrorKind};
use crate::executor::Context;
use crate::graph::{Graph, Origin, Value};
use crate::import::Job;
use crate::info::TensorInfo;

/// Lists of axes and lengths are computed while importing, because they decide what the next node means.
const MAX_FOLDED_LEN: usize = 64;
const MAX_FOLDED_BYTES: usize = 64 << 10;

struct Importer<'a> {
    file: &'a File,
    job: &'a Job<'a>,
    /// For folding. Its own budget is so small that nothing large is computed.
    folder: RefCell<Context>,
}

pub(super) struct Scope<'a> {
    importer: &'a Importer<'a>,
    opset: Option<i64>,
    /// Within a function: the attributes of its caller, and then its defaults.
    bindings: [&'a [(String, Arc<Attribute>)]; 2],
    names: RefCell<HashMap<&'a str, Wire>>,
}

pub(super) fn import(file: &File, job: &Job, feeds: &[&TensorInfo], fetches: &[&TensorInfo]) -> Result<Graph> {
    let importer = Importer { file, job, folder: job.side_context(MAX_FOLDED_BYTES).into() };
    let scope = Scope { importer: &importer, opset: file.opset, bindings: [&[]; 2], names: RefCell::default() };
    let draft = Draft::default();
    let inputs: HashMap<_, _> = file.graph.inputs.iter().map(|input| (&input.name, input)).collect();
    for feed in feeds {
        job.count_node(4)?;
        set_origin(&draft, &feed.name, "input");
        let mut wire = draft.build(|builder| builder.input());
        // What a file says of its inner tensors is often out of date. Its inputs are checked, as its runtime does.
        let shape = inputs.get(&feed.name).and_then(|input| input.shape.as_deref());
        if let Some(shape) = shape {
            wire =
                draft.apply(ExpectShape(shape.iter().map(|len| len.map_or(-1, |len| len as i64)).collect()), &[wire]);
        }
        draft.note(wire, Fact::new(feed.dtype, shape.map(Into::into)));
        scope.names.borrow_mut().insert(&feed.name, draft.widened(wire));
    }
    scope.define_constants(&draft, &file.graph)?;
    for input in file.graph.inputs.iter().filter(|input| scope.find(&input.name).is_err()) {
        job.count_node(1)?;
        set_origin(&draft, &input.name, "input");
        let reason = match input.dtype {
            Some(dtype) => error!(MissingInput, "this input ({dtype}) is needed for the fetches, but has not been fed"),
            None => error!(Unsupported, "an input that is not a tensor of a supported type"),
        };
        let wire = draft.note(refuse(&draft, reason, &[], 1)[0], Fact::new(input.dtype, None));
        scope.names.borrow_mut().insert(&input.name, wire);
    }
    file.graph.nodes.iter().try_for_each(|node| scope.add(&draft, node))?;
    let output = |fetch: &&TensorInfo| {
        let wire = scope.find(&fetch.name)?;
        set_origin(&draft, &fetch.name, "output");
        Ok(if fetch.dtype == Some(DType::F16) { draft.apply(Cast(DType::F16), &[wire]) } else { wire })
    };
    let outputs = fetches.iter().map(output).collect::<Result<_>>()?;
    Ok(draft.builder.into_inner().finish(outputs))
}

fn set_origin(draft: &Draft, name: &str, operator: &str) {
    /// A function's node is imported for each call, and would be charged too little for a longer name.
    const MAX_LEN: usize = 256;
    let [name, operator] = [name, operator].map(|text| text[..text.floor_char_boundary(MAX_LEN)].into());
    draft.builder.borrow_mut().origin = Arc::new(Origin { name, operator });
}

fn refuse(draft: &Draft, reason: Error, inputs: &[Wire], outputs: usize) -> TVec<Wire> {
    draft.apply_many(Refused { reason, has_effects: false }, inputs, outputs)
}

impl<'a> Scope<'a> {
    pub fn find(&self, name: &str) -> Result<Wire> {
        let wire = if name.is_empty() { Some(Wire::ABSENT) } else { self.names.borrow().get(name).copied() };
        wire.ok_or_else(|| error!("the graph is corrupt: nothing gives the tensor {name:?}"))
    }

    /// Accounts for memory that an operator holds.
    pub fn charge(&self, bytes: usize) -> Result<()> {
        self.importer.job.charge(bytes)
    }

    /// Adds a nested graph's nodes to `draft`, which has the wires of its inputs, and of what it captures.
    pub fn inline(&self, draft: &Draft, body: &Body, inputs: &[Wire], captured: &[(&str, Wire)]) -> Wires {
        ensure!(
            inputs.len() == body.inputs.len(),
            "its graph takes {} inputs, not {}",
            body.inputs.len(),
            inputs.len()
        );
        let Self { importer, opset, bindings, .. } = *self;
        Scope { importer, opset, bindings, names: RefCell::new(captured.iter().copied().collect()) }
            .run(draft, body, inputs)
    }

    fn run(&self, draft: &Draft, body: &'a Body, inputs: &[Wire]) -> Wires {
        let (job, origin) = (self.importer.job, draft.origin());
        job.count_node(body.inputs.len() + body.outputs.len() + body.captures.len())?;
        let inputs = inputs.iter().copied().chain(std::iter::repeat(Wire::ABSENT));
        self.names.borrow_mut().extend(body.inputs.iter().map(|input| input.name.as_str()).zip(inputs));
        job.nested(|| {
            self.define_constants(draft, body)?;
            body.nodes.iter().try_for_each(|node| self.add(draft, node))
        })?;
        draft.builder.borrow_mut().origin = origin;
        body.outputs.iter().map(|output| self.find(&output.name)).collect()
    }

    /// An input comes before a constant of its name, which is its default.
    fn define_constants(&self, draft: &Draft, body: &'a Body) -> Result<()> {
        for (name, value) in &body.constants {
            self.importer.job.count_node(3)?;
            let start = draft.builder.borrow().graph.nodes.len();
            if !value.as_ref().is_ok_and(|value| value.dtype() != DType::F16) {
                set_origin(draft, name, "constant");
            }
            let wire = match value {
                Ok(tensor) => draft.widened(draft.constant(tensor.clone())),
                Err(reason) => refuse(draft, reason.clone(), &[], 1)[0],
            };
            self.fold(draft, start)?;
            self.names.borrow_mut().entry(name).or_insert(wire);
        }
        Ok(())
    }

    fn add(&self, draft: &Draft, node: &'a Arc<Node>) -> Result<()> {
        let job = self.importer.job;
        job.count_node(node.outputs.len())?;
        let start = draft.builder.borrow().graph.nodes.len();
        let mark = job.begin_operator(&draft.builder.borrow().graph, node.inputs.len() + node.outputs.len())?;
        set_origin(draft, node.outputs.first().filter(|_| node.name.is_empty()).unwrap_or(&node.name), &node.operator);
        let inputs = node.inputs.iter().map(|name| self.find(name)).collect::<Wires>()?;
        let (bound, wanted) =
            (self.bound(node)?, node.outputs.iter().rposition(|name| !name.is_empty()).map_or(0, |at| at + 1));
        let function = self.importer.file.functions.get(&node.operator);
        let outputs = match function {
            Some(function) => self.call(draft, &bound, function, &inputs),
            None => self.translate(draft, &bound, &inputs, wanted),
        };
        let outputs = match outputs {
            Ok(outputs) if outputs.len() >= wanted => outputs,
            Ok(outputs) => {
                let reason = error!(Unsupported, "{} with more than {} outputs", node.operator, outputs.len());
                refuse(draft, reason, &inputs, wanted)
            }
            Err(error) if error.kind() == ErrorKind::Limit => return Err(error),
            Err(error) => refuse(draft, error, &inputs, wanted),
        };
        job.end_operator(&draft.builder.borrow().graph, mark)?;
        if function.is_none() {
            self.fold(draft, start)?;
        }
        // A tensor that is fed has its wire already.
        let mut names = self.names.borrow_mut();
        node.outputs.iter().zip(outputs).for_each(|(name, wire)| _ = names.entry(name).or_insert(wire));
        Ok(())
    }

    /// The node with the caller's attributes in place of its references to them.
    fn bound(&self, node: &Arc<Node>) -> Result<Arc<Node>> {
        if node.attributes.iter().all(|(_, value)| value.reference.is_none()) {
            return Ok(node.clone());
        }
        // A node that is put off keeps this copy.
        let names = node.inputs.iter().chain(&node.outputs).chain(node.attributes.iter().map(|(name, _)| name));
        let bytes = names.chain([&node.name, &node.operator]).map(|name| name.len() + 4 * size_of::<String>());
        self.importer.job.charge(bytes.sum())?;
        let resolve = |(name, value): &(String, Arc<Attribute>)| {
            let given =
                |wanted| self.bindings.into_iter().flatten().find(|(name, _)| name == wanted).map(|(_, value)| value);
            Some((name.clone(), value.reference.as_ref().map_or(Some(value), given)?.clone()))
        };
        Ok(Arc::new(Node { attributes: node.attributes.iter().filter_map(resolve).collect(), ..Node::clone(node) }))
    }

    fn call(&self, draft: &Draft, caller: &Node, function: &Function, inputs: &[Wire]) -> Wires {
        let (opset, bindings) = (function.opset.or(self.opset), [&caller.attributes[..], &function.defaults]);
        Scope { importer: self.importer, opset, bindings, names: RefCell::default() }.run(draft, &function.body, inputs)
    }

    fn translate(&self, draft: &Draft, node: &Arc<Node>, inputs: &[Wire], outputs: usize) -> Wires {
        let name = &node.operator;
        let (infer, import) = registry::find(name).ok_or_else(|| error!(Unsupported, "{}", name.escape_debug()))?;
        let opset = self.opset.or(name.contains('.').then_some(NEWEST_OPSET));
        let opset = opset.ok_or_else(|| error!("the model names no opset for it"))?;
        ensure!(opset <= NEWEST_OPSET, Unsupported, "opset {opset}, which is newer than {NEWEST_OPSET}");
        let job = self.importer.job;
        let op = Operator { draft, node, opset, inputs: inputs.into(), scope: Some(self), arena: job.arena };
        // Before opset 7, arithmetic had a broadcasting of its own.
        let wires = op.without(&["broadcast"]).and_then(|()| op.on(inputs, outputs, import));
        let wires = wires.map_err(|error| match error.kind() {
            ErrorKind::Unsupported => error!(Unsupported, "{name} with {error}"),
            _ => error,
        })?;
        if let Some(&first) = wires.first() {
            draft.note(first, infer(&op));
        }
        Ok(wires)
    }

    /// Computes those of the nodes from `start` on that read and write only small constants.
    fn fold(&self, draft: &Draft, start: usize) -> Result<()> {
        let (graph, cx) = (&mut draft.builder.borrow_mut().graph, &mut *self.importer.folder.borrow_mut());
        let is_small =
            |value: &Value| value.tensor().map_or(value.is_absent(), |tensor| tensor.len() <= MAX_FOLDED_LEN);
        for node in graph.nodes.split_off(start) {
            let is_ready = node.inputs.iter().all(|wire| graph.constants[wire.0].as_ref().is_some_and(is_small));
            // Dequantised weights must still be seen for what they are.
            let results = (is_ready && node.op.is_foldable() && node.op::<Dequantize>().is_none())
                .then(|| node.op.eval(cx, &mut Inputs::new(&node, &graph.constants, &mut [])).ok())
                .flatten()
                .filter(|results| results.len() >= node.outputs.len() && results.iter().all(is_small));
            let Some(results) = results else {
                graph.nodes.push(node);
                continue;
            };
            for (wire, result) in node.outputs.iter().zip(&results) {
                let copy = result.tensor().map(|x| self.importer.job.arena.copy(x.dtype(), x.shape(), x.bytes()));
                graph.constants[wire.0] = Some(copy.transpose()?.into());
            }
        }
        Ok(())
    }
}
