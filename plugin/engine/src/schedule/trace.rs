//! Runs a kernel now, or records it as a step if its operands are placeholders.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use wasmedge_tract_kernels as kernels;

use crate::budget::Reservation;
use crate::error::{Result, ensure, error};
use crate::executor::Context;
use crate::graph::Origin;
use crate::ops::Meter;
use crate::tensor::{Arena, DType, TVec, Tensor, volume};

/// Bounds the memory of an unrolled loop, and the search for offsets, which is quadratic at worst.
const MAX_STEPS: usize = 2048;
/// A larger result is computed in every run even if its operands are known, so that schedules stay small.
pub(super) const MAX_KNOWN_BYTES: usize = 16 << 10;
/// A step with its closure and its share of the lists, and the same for each operand.
const BYTES_PER_STEP: usize = 768;
const BYTES_PER_OPERAND: usize = 192;

/// Fills its output from its operands. All that follows from their types and shapes is already in its closure.
pub(super) type Kernel = dyn Fn(&mut kernels::Context, &dyn Operands, &mut [u8]) -> Result<()> + Send;

type Loop = dyn Fn(&mut Meter, &dyn Operands, &mut [u8]) -> Result<()> + Send;

/// A kernel's inputs, in the order in which it was launched on them.
pub(crate) trait Operands: Sync {
    fn bytes(&self, index: usize) -> &[u8];
}

impl dyn Operands + '_ {
    /// The operator has checked the type.
    #[inline]
    pub fn get<T: Pod>(&self, index: usize) -> &[T] {
        cast_slice(self.bytes(index))
    }
}

impl Operands for &[&Tensor] {
    fn bytes(&self, index: usize) -> &[u8] {
        self[index].bytes()
    }
}

/// Where some bytes lie.
#[derive(Clone)]
pub(super) struct Place {
    pub home: Home,
    pub bytes: Range<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Home {
    /// One of the trace's constants.
    Constant(usize),
    /// While tracing, one of the trace's buffers. Afterwards, one of the tensors that a running part holds.
    Buffer(usize),
    Slab,
}

pub(super) struct Step {
    pub kernel: Box<Kernel>,
    pub operands: TVec<Place>,
    /// What the output must hold when the kernel starts.
    pub base: Option<Place>,
    pub output: Place,
    pub origin: Arc<Origin>,
    /// Whether the step before belongs to the same evaluation of a node.
    pub continues: bool,
}

/// What a placeholder stands for.
#[derive(Clone, Copy)]
pub(super) struct Buffer {
    pub len: usize,
    /// Which of the part's inputs it is. Otherwise a step writes it.
    pub input: Option<usize>,
}

pub(crate) struct Trace {
    pub(super) steps: Vec<Step>,
    pub(super) buffers: Vec<Buffer>,
    pub(super) constants: Vec<Tensor>,
    pub(super) memory: Reservation,
    /// The nodes that have been evaluated, each turn of a loop counted.
    pub(super) visits: usize,
    origin: Arc<Origin>,
    continues: bool,
}

/// How far a trace had got.
pub(super) struct Checkpoint([usize; 3]);

impl Trace {
    pub(super) fn new(memory: Reservation) -> Self {
        let (steps, buffers, constants, origin) = Default::default();
        Self { steps, buffers, constants, memory, visits: 0, origin, continues: false }
    }

    /// The steps that follow belong to this node.
    pub(super) fn enter(&mut self, origin: &Arc<Origin>) {
        (self.origin, self.continues, self.visits) = (origin.clone(), false, self.visits + 1);
    }

    pub(super) fn checkpoint(&self) -> Checkpoint {
        Checkpoint([self.steps.len(), self.buffers.len(), self.constants.len()])
    }

    pub(super) fn roll_back(&mut self, Checkpoint([steps, buffers, constants]): Checkpoint) {
        self.steps.truncate(steps);
        self.buffers.truncate(buffers);
        self.constants.truncate(constants);
    }

    /// A placeholder for a whole new buffer.
    pub(super) fn placeholder(&mut self, dtype: DType, shape: &[usize], input: Option<usize>) -> Result<Tensor> {
        let len = volume(shape)? * dtype.size();
        self.memory.grow(BYTES_PER_OPERAND)?;
        self.buffers.push(Buffer { len, input });
        Ok(Tensor::placeholder(self.buffers.len() - 1, dtype, shape, len))
    }

    pub(super) fn place(&mut self, tensor: &Tensor) -> Place {
        let (home, bytes) =
            tensor.stands_for().map(|(buffer, bytes)| (Home::Buffer(buffer), bytes)).unwrap_or_else(|| {
                self.constants.push(tensor.clone());
                (Home::Constant(self.constants.len() - 1), 0..tensor.byte_len())
            });
        Place { home, bytes }
    }

    fn record(&mut self, launch: &Launch, kernel: Box<Kernel>) -> Result<Tensor> {
        ensure!(self.steps.len() < MAX_STEPS, "a part of a schedule has at most {MAX_STEPS} steps");
        self.memory.grow(BYTES_PER_STEP + launch.operands.len() * BYTES_PER_OPERAND)?;
        let y = self.placeholder(launch.dtype, launch.shape, None)?;
        let step = Step {
            kernel,
            operands: launch.operands.iter().map(|operand| self.place(operand)).collect(),
            base: launch.base.map(|base| self.place(base)),
            output: self.place(&y),
            origin: self.origin.clone(),
            continues: std::mem::replace(&mut self.continues, true),
        };
        self.steps.push(step);
        Ok(y)
    }
}

/// What a kernel reads, and the type and shape of what it writes.
struct Launch<'a> {
    operands: &'a [&'a Tensor],
    base: Option<&'a Tensor>,
    dtype: DType,
    shape: &'a [usize],
}

impl Launch<'_> {
    fn is_deferred(&self, arena: &Arena) -> bool {
        let is_large = || volume(self.shape).is_ok_and(|len| len * self.dtype.size() > MAX_KNOWN_BYTES);
        arena.is_tracing() && (self.operands.iter().chain(&self.base).any(|x| !x.is_known()) || is_large())
    }

    fn defer(&self, arena: &Arena, kernel: Box<Kernel>) -> Result<Tensor> {
        if self.shape.contains(&0) {
            return arena.alloc(self.dtype, self.shape);
        }
        arena.trace().as_mut().ok_or_else(|| error!("nothing is being traced"))?.record(self, kernel)
    }

    fn defer_loop(&self, arena: &Arena, kernel: Box<Loop>) -> Result<Tensor> {
        self.defer(arena, Box::new(move |clock, x, y| kernel(&mut Meter::of(clock), x, y)))
    }

    fn run(&self, arena: &Arena, fill: impl FnOnce(&dyn Operands, &mut [u8]) -> Result<()>) -> Result<Tensor> {
        let mut y = arena.alloc(self.dtype, self.shape)?;
        fill(&self.operands, y.bytes_mut()?).map(|()| y)
    }

    // Kernels come in hundreds of types, so each is called through its table and compiled only once.
    #[inline(never)]
    fn run_kernel(&self, cx: &mut Context, kernel: &Kernel) -> Result<Tensor> {
        self.run(&cx.arena, |x, y| kernel(&mut cx.kernels, x, y))
    }

    #[inline(never)]
    fn run_loop(&self, cx: &Context, kernel: &Loop) -> Result<Tensor> {
        self.run(&cx.arena, |x, y| kernel(&mut Meter::new(cx), x, y))
    }
}

impl Context {
    /// The tensor that `kernel` fills from `operands`, or a placeholder for it.
    pub fn launch<T: Pod>(
        &mut self,
        operands: &[&Tensor],
        dtype: DType,
        shape: &[usize],
        kernel: impl Fn(&mut kernels::Context, &dyn Operands, &mut [T]) -> Result<()> + Send + 'static,
    ) -> Result<Tensor> {
        let (launch, kernel) = (Launch { operands, base: None, dtype, shape }, on_bytes(kernel));
        match launch.is_deferred(&self.arena) {
            true => launch.defer(&self.arena, Box::new(kernel)),
            false => launch.run_kernel(self, &kernel),
        }
    }

    /// The same, for a plain loop on this thread.
    pub fn compute<T: Pod>(
        &self,
        operands: &[&Tensor],
        dtype: DType,
        shape: &[usize],
        kernel: impl Fn(&mut Meter, &dyn Operands, &mut [T]) -> Result<()> + Send + 'static,
    ) -> Result<Tensor> {
        let kernel = move |meter: &mut Meter, x: &dyn Operands, y: &mut [u8]| kernel(meter, x, cast_slice_mut(y));
        let launch = Launch { operands, base: None, dtype, shape };
        match launch.is_deferred(&self.arena) {
            true => launch.defer_loop(&self.arena, Box::new(kernel)),
            false => launch.run_loop(self, &kernel),
        }
    }
}

impl Arena {
    /// Like [`Context::compute`], for a loop that only moves elements, and so needs no deadline.
    pub fn rearrange<T: Pod>(
        &self,
        operands: &[&Tensor],
        dtype: DType,
        shape: &[usize],
        kernel: impl Fn(&dyn Operands, &mut [T]) -> Result<()> + Send + 'static,
    ) -> Result<Tensor> {
        let launch = Launch { operands, base: None, dtype, shape };
        match launch.is_deferred(self) {
            true => launch.defer(self, Box::new(on_bytes(move |_, x, y| kernel(x, y)))),
            false => launch.run(self, |x, y| kernel(x, cast_slice_mut(y))),
        }
    }

    /// `base` as `kernel` changes it: in place if nothing else needs it, and otherwise on a copy.
    pub fn update<T: Pod>(
        &self,
        base: Tensor,
        operands: &[&Tensor],
        kernel: impl Fn(&dyn Operands, &mut [T]) -> Result<()> + Send + 'static,
    ) -> Result<Tensor> {
        let launch = Launch { operands, base: Some(&base), dtype: base.dtype(), shape: base.shape() };
        if launch.is_deferred(self) {
            return launch.defer(self, Box::new(on_bytes(move |_, x, y| kernel(x, y))));
        }
        let mut y = self.unshare(base)?;
        kernel(&operands, cast_slice_mut(y.bytes_mut()?)).map(|()| y)
    }
}

fn on_bytes<T: Pod>(
    kernel: impl Fn(&mut kernels::Context, &dyn Operands, &mut [T]) -> Result<()> + Send + 'static,
) -> impl Fn(&mut kernels::Context, &dyn Operands, &mut [u8]) -> Result<()> + Send + 'static {
    move |threads, x, y| kernel(threads, x, cast_slice_mut(y))
}
