//! Imports the nodes that some tensors depend on, each after its inputs.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::attributes::{self, Attributes};
use super::body::{Body, control_inputs, data_inputs};
use super::checkpoint::Checkpoint;
use super::dataflow::Loops;
use super::operator::Operator;
use super::registry::{self, Import};
use super::{Program, control, describe, strings};
use crate::error::{ErrorKind, Result, bail, ensure, error};
use crate::graph::{Builder, Graph, Origin, Wire};
use crate::import::{Job, TensorId};
use crate::ops::{Forward, ReadVariable, Refused};
use crate::tensor::{TVec, Tensor};

/// A tensor of the TensorFlow graph.
#[derive(Clone)]
pub(super) struct Flow {
    pub wire: Wire,
    /// Sorted. The tensor exists only in runs where all these hold: it lies in a branch of a TF1 conditional.
    pub guards: Vec<Wire>,
    /// The wire holds the handle of a TF1 variable, which is read anew by each node that uses its value.
    pub is_reference: bool,
}

impl Flow {
    pub fn new(wire: Wire, guards: &[Wire]) -> Self {
        Self { wire, guards: guards.into(), is_reference: false }
    }

    /// Its value, under the builder's current guards.
    pub fn value(&self, builder: &mut Builder) -> Wire {
        if self.is_reference { builder.add(ReadVariable, &[self.wire]) } else { self.wire }
    }

    /// Its value on a wire that is absent whenever the tensor does not exist.
    pub fn signal(&self, builder: &mut Builder) -> Wire {
        builder.guards.clone_from(&self.guards);
        let value = self.value(builder);
        if self.guards.is_empty() { value } else { builder.add(Forward, &[value]) }
    }
}

/// A node that has been imported.
#[derive(Clone)]
pub(super) struct Done {
    pub outputs: Vec<Flow>,
    /// Under which it runs.
    pub guards: Vec<Wire>,
    /// Why it cannot run, and what it came from. Its one output then stands for all.
    pub refusal: Option<(crate::Error, Arc<Origin>)>,
}

impl Done {
    pub fn new(wires: &[Wire], guards: &[Wire]) -> Self {
        Self {
            outputs: wires.iter().map(|&wire| Flow::new(wire, guards)).collect(),
            guards: guards.into(),
            refusal: None,
        }
    }

    fn footprint(&self) -> usize {
        let guards = self.guards.len() + self.outputs.iter().map(|flow| flow.guards.len()).sum::<usize>();
        size_of_val(&self.outputs[..]) + guards * size_of::<Wire>()
    }
}

pub(super) struct Importer<'a> {
    pub program: &'a Program,
    pub job: &'a Job<'a>,
    /// Present only while a SavedModel's variables are being restored.
    pub checkpoint: Option<&'a Checkpoint<'a>>,
}

impl<'a> Importer<'a> {
    /// The main graph, which also runs the `targets` for their effects.
    pub fn main(&self, feeds: &[TensorId], fetches: &[TensorId], targets: &[usize]) -> Result<Graph> {
        let (mut builder, mut scope) = (Builder::default(), Scope::new(self, &self.program.main));
        scope.fed = feeds.iter().map(|&id| (id, builder.input())).collect();
        let outputs = scope.import(&mut builder, fetches, targets)?;
        let outputs = outputs.iter().map(|flow| flow.signal(&mut builder)).collect();
        Ok(builder.finish(outputs))
    }

    /// Adds a function's nodes to a graph, and returns its results.
    pub fn inline(&self, builder: &mut Builder, name: &str, arguments: &[Wire]) -> Result<Vec<Flow>> {
        let functions = &self.program.functions;
        let body = functions.get(name).ok_or_else(|| error!("the library has no function {name:?}"))?;
        ensure!(
            arguments.len() == body.arguments,
            "function {name:?} takes {} arguments, not {}",
            body.arguments,
            arguments.len()
        );
        self.job.count_node(arguments.len() + body.results.len())?;
        self.job.charge(2 * arguments.len() * size_of_val(&builder.guards[..]))?;
        let (origin, mut scope) = (builder.origin.clone(), Scope::new(self, body));
        scope.guards.clone_from(&builder.guards);
        scope.done.extend(arguments.iter().map(|&wire| Done::new(&[wire], &builder.guards)).enumerate());
        let results = body.results.iter().map(|name| body.resolve(name, functions)).collect::<Result<Vec<_>>>()?;
        let effects = control::effects(body, functions);
        let flows = self.job.nested(|| scope.import(builder, &results, &effects))?;
        (builder.origin, builder.guards) = (origin, scope.guards);
        Ok(flows)
    }
}

/// One instance of a body: the main graph, a call of a function, or a part of a TF1 loop.
pub(super) struct Scope<'i, 'a> {
    pub importer: &'i Importer<'a>,
    pub body: &'a Body,
    pub done: HashMap<usize, Done>,
    fed: HashMap<TensorId, Wire>,
    /// Those of the call.
    guards: Vec<Wire>,
    pub loops: Loops,
    /// The guards that each condition gives, by its wire and its own guards.
    pub branches: HashMap<(Wire, Vec<Wire>), [Wire; 2]>,
    /// The same pairs, to look up.
    pub opposites: HashSet<[Wire; 2]>,
}

impl<'i, 'a> Scope<'i, 'a> {
    pub fn new(importer: &'i Importer<'a>, body: &'a Body) -> Self {
        Self {
            importer,
            body,
            done: HashMap::new(),
            fed: HashMap::new(),
            guards: Vec::new(),
            loops: Loops::default(),
            branches: HashMap::new(),
            opposites: HashSet::new(),
        }
    }

    fn import(&mut self, builder: &mut Builder, wanted: &[TensorId], targets: &[usize]) -> Result<Vec<Flow>> {
        let roots = wanted.iter().filter(|id| !self.fed.contains_key(id)).map(|id| id.item);
        self.loops = Loops::find(self, roots.chain(targets.iter().copied()).collect())?;
        for &target in targets {
            self.visit(builder, target)?;
            self.insist_on(builder, target)?;
        }
        wanted.iter().map(|&id| self.tensor(builder, id)).collect()
    }

    pub fn tensor(&mut self, builder: &mut Builder, id: TensorId) -> Result<Flow> {
        if !self.fed.contains_key(&id) {
            self.visit(builder, id.item)?;
        }
        self.flow(id)
    }

    fn flow(&self, id: TensorId) -> Result<Flow> {
        if let Some(&wire) = self.fed.get(&id) {
            return Ok(Flow::new(wire, &[]));
        }
        let (node, done) = (&self.body.nodes[id.item], self.done.get(&id.item));
        let found = done.and_then(|done| done.outputs.get(if done.refusal.is_some() { 0 } else { id.output }));
        let name = || describe::name(node, id.output);
        found
            .cloned()
            .ok_or_else(|| error!(UnknownTensor, "there is no tensor {:?}: its {} has no such output", name(), node.op))
    }

    pub fn inputs(&self, at: usize) -> Result<Vec<TensorId>> {
        data_inputs(&self.body.nodes[at])
            .map(|name| self.body.resolve(name, &self.importer.program.functions))
            .collect()
    }

    /// A node that is fed counts as having run.
    fn controls(&self, at: usize) -> Result<Vec<usize>> {
        let mut controls =
            control_inputs(&self.body.nodes[at]).map(|name| self.body.position(name)).collect::<Result<Vec<_>>>()?;
        controls.retain(|&item| !self.fed.contains_key(&TensorId { item, output: 0 }));
        Ok(controls)
    }

    /// The nodes that come before one.
    pub fn dependencies(&self, at: usize) -> Result<Vec<usize>> {
        let inputs = self.inputs(at)?.into_iter().filter(|id| !self.fed.contains_key(id));
        Ok(self.controls(at)?.into_iter().chain(inputs.map(|id| id.item)).collect())
    }

    /// Depth first, on a stack of its own: a graph can be far deeper than the thread's.
    pub fn visit(&mut self, builder: &mut Builder, root: usize) -> Result<()> {
        let (mut stack, mut open) = (vec![(root, false)], HashSet::new());
        while let Some((at, is_ready)) = stack.pop() {
            if is_ready {
                let done = self.add_node(builder, at)?;
                self.importer.job.charge(done.footprint())?;
                self.done.insert(at, done);
            } else if !self.done.contains_key(&at) {
                ensure!(open.insert(at), "the graph has a cycle through node {:?}", self.body.nodes[at].name);
                let before = self.entries_before(at).map_or_else(|| self.dependencies(at), Ok)?;
                self.importer.job.count_node(before.len())?;
                stack.push((at, true));
                stack.extend(before.into_iter().rev().map(|at| (at, false)));
            }
        }
        Ok(())
    }

    /// A node that is run for its effects cannot be pruned, even if we do not know what they are. Restoring is the
    /// exception: what else a checkpoint restores, such as a hash table, is refused when a fetch needs it.
    fn insist_on(&self, builder: &mut Builder, at: usize) -> Result<()> {
        if let (Some(Done { refusal: Some((reason, origin)), guards, .. }), None) =
            (self.done.get(&at), self.importer.checkpoint)
        {
            (builder.origin, builder.guards) = (origin.clone(), guards.clone());
            self.refuse(builder, Refused { reason: reason.clone(), has_effects: true }, &[], 0)?;
        }
        Ok(())
    }

    /// A reason can quote an attribute of any length. It is also held by the node's [`Done`], and by the final message.
    fn refuse(&self, builder: &mut Builder, node: Refused, inputs: &[Wire], outputs: usize) -> Result<TVec<Wire>> {
        let job = self.importer.job;
        job.charge(3 * node.reason.to_string().len())?;
        let mark = job.begin_operator(&builder.graph, 0)?;
        let wires = builder.add_many(node, inputs, outputs);
        job.end_operator(&builder.graph, mark).map(|()| wires)
    }

    fn add_node(&mut self, builder: &mut Builder, at: usize) -> Result<Done> {
        let (node, mut guards) = (&self.body.nodes[at], self.guards.clone());
        let (inputs, controls) = match self.entries_before(at) {
            Some(entries) => (entries.into_iter().map(|item| TensorId { item, output: 0 }).collect(), Vec::new()),
            None => (self.inputs(at)?, self.controls(at)?),
        };
        let inputs = inputs.into_iter().map(|id| self.flow(id)).collect::<Result<Vec<_>>>()?;
        for control in controls {
            self.insist_on(builder, control)?;
            guards.extend(self.done.get(&control).iter().flat_map(|done| &done.guards));
        }
        guards.extend(inputs.iter().flat_map(|flow| &flow.guards));
        self.importer.job.charge(2 * node.name.len() + node.op.len() + 64 * guards.len())?;
        builder.origin = Arc::new(Origin { name: node.name.clone(), operator: node.op.clone() });
        set_guards(builder, guards);

        let (origin, guards) = (builder.origin.clone(), builder.guards.clone());
        let mut operator = Operator { scope: self, builder, node, at, inputs };
        let reason = match translate(&mut operator) {
            Ok(done) => return Ok(done),
            Err(error) if error.kind() == ErrorKind::Limit => return Err(error),
            Err(error) => error.blame_model(),
        };
        // Its inputs stay wired, so that what is unsupported among them is listed too.
        let inputs: Vec<Wire> = operator.inputs.iter().map(|flow| flow.wire).collect();
        (builder.origin, builder.guards) = (origin.clone(), guards);
        let wires = self.refuse(builder, Refused { reason: reason.clone(), has_effects: false }, &inputs, 1)?;
        Ok(Done { refusal: Some((reason, origin)), ..Done::new(&wires, &builder.guards) })
    }
}

/// Many guards become one, which keeps a long chain of conditionals from taking quadratic space.
fn set_guards(builder: &mut Builder, mut guards: Vec<Wire>) {
    const MAX_GUARDS: usize = 32;
    guards.sort_unstable();
    guards.dedup();
    builder.guards = guards;
    if builder.guards.len() > MAX_GUARDS {
        let token = builder.constant(Tensor::flag(true));
        builder.guards = vec![builder.add(Forward, &[token])];
    }
}

fn translate(op: &mut Operator) -> Result<Done> {
    let (node, importer) = (op.node, op.scope.importer);
    let mark = importer.job.begin_operator(&op.graph, op.inputs.len())?;
    let outcome = match registry::find(&node.op) {
        // The nodes of a function are charged as they are added.
        Some(Import::Call) => return control::call(op, node.function("f")?),
        Some(Import::Plumbing(import)) => import(op),
        Some(Import::Compute(import)) if strings::takes_strings(node) => {
            strings::on_strings(op, import).map(|wires| Done::new(&wires, &op.guards))
        }
        Some(Import::Compute(import)) => {
            let typed = node.type_code("T").map_or(Ok(()), |code| attributes::dtype(code).map(drop));
            typed.and_then(|()| import(op)).map(|wires| Done::new(&wires, &op.guards))
        }
        None if importer.program.functions.contains_key(&node.op) => return control::call(op, &node.op),
        None if control::reaches_outside(&node.op) => {
            bail!(Unsupported, "{}, which touches files or calls Python and is never run", node.op)
        }
        None => bail!(Unsupported, "{}", node.op),
    };
    importer.job.end_operator(&op.graph, mark)?;
    outcome.map_err(|error| match error.kind() {
        ErrorKind::Unsupported => error!(Unsupported, "{} with {error}", node.op),
        _ => error,
    })
}
