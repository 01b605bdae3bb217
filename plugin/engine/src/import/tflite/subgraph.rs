//! Walks a subgraph's operators in order, and keeps track of the wire that each tensor is on.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use super::nibbles::Nibbles;
use super::operator::Operator;
use super::spec::{self, Spec};
use super::variables::{Variable, Variables};
use super::{LiteFile, constants, entry, names, position, registry, schema};
use crate::error::{Error, ErrorKind, Result, ensure, error};
use crate::graph::{Builder, Graph, Origin, Wire};
use crate::import::Job;
use crate::ops::{ReadVariable, Refused};
use crate::tensor::{TVec, Tensor};

/// In a list of tensors, one that is left out.
pub(super) const OMITTED: i32 = -1;

pub(super) struct Importer<'a> {
    pub job: &'a Job<'a>,
    file: &'a Tensor,
    model: schema::Model<'a>,
    handles: &'a Variables,
    variables: RefCell<Vec<Option<Tensor>>>,
}

impl<'a> Importer<'a> {
    pub fn new(job: &'a Job<'a>, source: &'a LiteFile) -> Result<Self> {
        let (file, model, handles) = (source.file.borrow_owner(), *source.file.borrow_dependent(), &source.variables);
        job.count_variables(handles.len())?;
        Ok(Self { job, file, model, handles, variables: vec![None; handles.len()].into() })
    }

    pub fn into_variables(self) -> Vec<Option<Tensor>> {
        self.variables.into_inner()
    }

    /// A subgraph, from and to its own inputs and outputs, or the given tensors.
    pub fn import(&self, index: i32, ends: Option<[Vec<i32>; 2]>) -> Result<Graph> {
        let subgraph = entry(self.model.subgraphs(), index, "subgraph")?;
        let own = [subgraph.inputs(), subgraph.outputs()].map(Option::unwrap_or_default);
        let [inputs, outputs] = ends.unwrap_or_else(|| own.map(|list| list.iter().collect()));
        self.job.count_node(inputs.len() + outputs.len())?;
        let count = subgraph.tensors().unwrap_or_default().len();
        let _slots = self.job.arena.reserve(count * size_of::<Slot>())?;
        let slots = vec![Slot::default(); count];
        let mut scope = Scope { importer: self, index, subgraph, builder: Builder::default(), slots };
        for tensor in inputs {
            let wire = scope.builder.input();
            scope.write(tensor, wire)?;
        }
        for operator in subgraph.operators().unwrap_or_default() {
            scope.add_operator(operator)?;
        }
        let outputs = outputs.into_iter().map(|tensor| scope.read(tensor)).collect::<Result<_>>()?;
        Ok(scope.builder.finish(outputs))
    }
}

pub(super) struct Scope<'i, 'a> {
    pub importer: &'i Importer<'a>,
    index: i32,
    subgraph: schema::SubGraph<'a>,
    pub builder: Builder,
    slots: Vec<Slot>,
}

/// What is known so far about one tensor of the subgraph.
#[derive(Clone, Default)]
struct Slot {
    spec: Option<Rc<Spec>>,
    wire: Option<Wire>,
}

impl<'a> Scope<'_, 'a> {
    fn tensor(&self, index: i32) -> Result<schema::Tensor<'a>> {
        entry(self.subgraph.tensors(), index, "tensor")
    }

    fn slot(&mut self, index: i32) -> Result<&mut Slot> {
        position(index.into(), self.slots.len(), "tensor").map(|at| &mut self.slots[at])
    }

    pub fn spec(&mut self, index: i32) -> Result<Rc<Spec>> {
        if let Some(spec) = &self.slot(index)?.spec {
            return Ok(spec.clone());
        }
        let tensor = self.tensor(index)?;
        self.importer.job.charge(spec::footprint(tensor))?;
        Ok(self.slot(index)?.spec.insert(Rc::new(Spec::of(tensor)?)).clone())
    }

    pub fn handle(&mut self, variable: Variable, initial: impl FnOnce() -> Result<Option<Tensor>>) -> Result<Wire> {
        let (handle, mut variables) = (self.importer.handles.handle(&variable)?, self.importer.variables.borrow_mut());
        if variables[handle].is_none() {
            variables[handle] = initial()?;
        }
        Ok(self.builder.integer(handle as i64))
    }

    /// The handle of a tensor that keeps its value from run to run.
    pub fn state(&mut self, index: i32) -> Result<Wire> {
        let (tensor, arena) = (self.tensor(index)?, self.importer.job.arena);
        ensure!(
            tensor.is_variable(),
            "tensor {:?} holds state, but is not a variable",
            tensor.name().unwrap_or_default()
        );
        let spec = self.spec(index)?;
        self.handle(Variable::Tensor(self.index, index), || constants::initial_state(arena, &spec).map(Some))
    }

    pub fn read(&mut self, index: i32) -> Result<Wire> {
        if let Some(wire) = self.slot(index)?.wire {
            return Ok(wire);
        }
        if self.tensor(index)?.is_variable() {
            let handle = self.state(index)?;
            return Ok(self.builder.add(ReadVariable, &[handle]));
        }
        let mut value = self.stored(index)?;
        if let Some(blocks) = self.spec(index)?.blocks {
            value = blocks.dequantize(self.importer.job.arena, &value, &self.stored(blocks.scales)?)?;
        }
        let wire = self.builder.constant(value);
        self.write(index, wire).map(|()| wire)
    }

    /// The tensor as it lies in the file, if it is a constant, symmetric matrix of 4-bit weights.
    pub fn nibbles(&mut self, index: i32) -> Result<Option<Nibbles>> {
        let (tensor, spec, Importer { job, file, model, .. }) = (self.tensor(index)?, self.spec(index)?, self.importer);
        let Some(values) = constants::nibbles(job.arena, file, *model, tensor, &spec)? else { return Ok(None) };
        let block_scales = spec.blocks.map(|blocks| self.stored(blocks.scales)).transpose()?;
        Nibbles::new(&spec, values, block_scales)
    }

    fn write(&mut self, index: i32, wire: Wire) -> Result<()> {
        if index != OMITTED {
            self.slot(index)?.wire = Some(wire);
        }
        Ok(())
    }

    fn stored(&mut self, index: i32) -> Result<Tensor> {
        let (tensor, spec, Importer { job, file, model, .. }) = (self.tensor(index)?, self.spec(index)?, self.importer);
        job.check_deadline()?;
        constants::read(job.arena, file, *model, tensor, &spec)?
            .ok_or_else(|| error!("tensor {:?} is read before anything writes it", tensor.name().unwrap_or_default()))
    }

    fn add_operator(&mut self, raw: schema::Operator<'a>) -> Result<()> {
        let Importer { job, model, .. } = self.importer;
        let kind = names::of(entry(model.operator_codes(), raw.opcode_index(), "operator code")?);
        let [inputs, outputs] = [raw.inputs(), raw.outputs()].map(Option::unwrap_or_default);
        job.count_node(inputs.len() + outputs.len())?;
        // An operator may keep copies of its tensors' scales, and has the name of its first output.
        for index in inputs.iter().chain(outputs).filter(|&index| index != OMITTED) {
            job.charge(spec::footprint(self.tensor(index)?))?;
        }
        let name = outputs.iter().next().and_then(|first| self.tensor(first).ok()?.name()).unwrap_or_default();
        let mark = job.begin_operator(&self.builder.graph, inputs.len())?;
        self.builder.origin = Arc::new(Origin { name: name.into(), operator: kind.to_string() });
        let results = match self.translate(&kind, raw) {
            Ok(results) => results,
            // The rest is still read, so that one message can list all that is unsupported.
            Err(reason) if reason.kind() == ErrorKind::Unsupported => {
                self.builder.add_many(Refused { reason, has_effects: true }, &[], outputs.len())
            }
            Err(error) => return Err(error.within(&self.builder.origin)),
        };
        ensure!(results.len() >= outputs.len(), "{} cannot have {} outputs", self.builder.origin, outputs.len());
        outputs.iter().zip(results).try_for_each(|(index, wire)| self.write(index, wire))?;
        job.end_operator(&self.builder.graph, mark)
    }

    fn translate(&mut self, kind: &str, raw: schema::Operator<'a>) -> Result<TVec<Wire>> {
        let import =
            registry::find(kind).ok_or_else(|| Error::new(ErrorKind::Unsupported, names::explain_unsupported(kind)))?;
        Operator::new(self, raw).and_then(|mut operator| import(&mut operator)).map_err(|error| match error.kind() {
            ErrorKind::Unsupported => error!(Unsupported, "{kind} with {error}"),
            _ => error,
        })
    }
}
