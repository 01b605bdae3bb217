//! Several steps of arithmetic on a table, a few rows at a time, so that what lies between them stays in cache.
//!
//! A layer normalisation is ten such steps, however a converter spells it.

use crate::binary::{Side, floats};
use crate::context::Disjoint;
use crate::error::{check_length, require};
use crate::isa::{Isa, MAX_LANES, enter, with_isa};
use crate::{Binary, Clamp, Context, Reduce, Result, Unary, unary};
use std::ops::Range;
use std::slice;

/// The most steps in a program.
pub const MAX_STEPS: usize = 32;
/// The longest row of a table.
pub const MAX_ROW_LEN: usize = 1 << 14;
/// The elements that go through all steps together.
const GROUP_LEN: usize = 2048;

/// Along which axes of the table a value varies. Along the others it is broadcast.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Extent {
    pub by_row: bool,
    pub by_column: bool,
}

impl Extent {
    fn width(self, row_len: usize) -> usize {
        if self.by_column { row_len } else { 1 }
    }

    /// Where some rows lie among the value's elements.
    fn elements(self, rows: &Range<usize>, row_len: usize) -> Range<usize> {
        let width = self.width(row_len);
        if self.by_row { rows.start * width..rows.end * width } else { 0..width }
    }
}

/// The position of an input, or of an earlier step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    Input(usize),
    Step(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Unary(Unary, Operand),
    Binary(Binary, [Operand; 2], Clamp<f32>),
    /// Of each row.
    Reduce(Reduce, Operand),
    Mean(Operand),
}

impl Step {
    pub fn operands(&self) -> &[Operand] {
        match self {
            Self::Binary(_, operands, _) => operands,
            Self::Unary(_, operand) | Self::Reduce(_, operand) | Self::Mean(operand) => slice::from_ref(operand),
        }
    }

    pub fn reduces(&self) -> bool {
        matches!(self, Self::Reduce(..) | Self::Mean(_))
    }
}

/// Steps for a table of one size. The answers are, bit for bit, those of running the steps in turn.
pub struct RowProgram {
    steps: Vec<Step>,
    inputs: Vec<Extent>,
    rows: usize,
    row_len: usize,
    extents: [Extent; MAX_STEPS],
    /// Which of a thread's buffers holds each step's value. One is used again after its last reader.
    slots: [u8; MAX_STEPS],
}

/// For each step, the output that takes its value.
type Targets = [Option<Disjoint<f32>>; MAX_STEPS];

impl RowProgram {
    pub fn new(steps: &[Step], [rows, row_len]: [usize; 2], inputs: &[Extent]) -> Result<Self> {
        require(steps.len() <= MAX_STEPS, "number of steps", steps.len())?;
        require((1..=MAX_ROW_LEN).contains(&row_len), "length of a table's row", row_len)?;
        let (extents, slots) = ([Extent::default(); _], [0; _]);
        let mut program = Self { steps: steps.into(), inputs: inputs.into(), rows, row_len, extents, slots };
        let mut last_readers = [0; MAX_STEPS];
        for (at, step) in steps.iter().enumerate() {
            for &operand in step.operands() {
                match operand {
                    Operand::Input(input) if input < inputs.len() => {}
                    Operand::Step(earlier) if earlier < at => last_readers[earlier] = at,
                    _ => require(false, "step with a later or missing operand", at)?,
                }
                let Extent { by_row, by_column } = program.extent(operand);
                program.extents[at].by_row |= by_row;
                program.extents[at].by_column |= by_column && !step.reduces();
            }
        }
        let mut busy = 0u64;
        for (at, step) in steps.iter().enumerate() {
            program.slots[at] = busy.trailing_ones() as u8;
            busy |= 1 << program.slots[at];
            for &operand in step.operands() {
                if let Operand::Step(earlier) = operand
                    && last_readers[earlier] == at
                {
                    busy &= !(1 << program.slots[earlier]);
                }
            }
        }
        Ok(program)
    }

    /// The operand is one that `new` has checked, or the position of a step.
    pub fn extent(&self, operand: Operand) -> Extent {
        match operand {
            Operand::Input(input) => self.inputs[input],
            Operand::Step(step) => self.extents[step],
        }
    }

    /// Puts the value of each step in `outputs`, which must vary by row, in its range of `output`. The ranges ascend.
    pub fn run(
        &self,
        context: &mut Context,
        inputs: &[&[f32]],
        outputs: &[(usize, Range<usize>)],
        output: &mut [f32],
    ) -> Result {
        check_length("list of inputs", inputs.len(), &[self.inputs.len()])?;
        for (values, extent) in inputs.iter().zip(&self.inputs) {
            check_length(
                "input",
                values.len(),
                &[if extent.by_row { self.rows } else { 1 }, extent.width(self.row_len)],
            )?;
        }
        let (cpu, mut targets, mut end): (_, Targets, _) = (context.cpu(), Default::default(), 0);
        let mut rest = output;
        for (step, range) in outputs {
            let is_new = *step < self.steps.len() && self.extents[*step].by_row && targets[*step].is_none();
            let fits = end <= range.start && range.start <= range.end && range.end - end <= rest.len();
            require(is_new && fits, "step of an output", *step)?;
            check_length("output", range.len(), &[self.rows, self.extents[*step].width(self.row_len)])?;
            let (own, later) = std::mem::take(&mut rest)[range.start - end..].split_at_mut(range.len());
            (targets[*step], rest, end) = (Some(Disjoint::new(own)), later, range.end);
        }
        let group = (GROUP_LEN / self.row_len).clamp(1, self.rows.max(1));
        let slot_len = (group * self.row_len).next_multiple_of(MAX_LANES);
        let slots = self.slots.iter().max().map_or(0, |&last| usize::from(last) + 1);
        let cycles = self.steps.len() * self.row_len.div_ceil(4);
        context.for_chunks_with_scratch(&mut vec![(); self.rows], 1, cycles, |first, rows, scratch| {
            let (buffers, end) = (Disjoint::new(scratch.window.take(slots * slot_len)?), first + rows.len());
            for top in (first..end).step_by(group) {
                let rows = top..end.min(top + group);
                let place = |step: usize| {
                    let elements = self.extents[step].elements(&rows, self.row_len);
                    let own = buffers.at(usize::from(self.slots[step]) * slot_len);
                    (targets[step].as_ref().map_or(own, |output| output.at(elements.start)), elements.len())
                };
                // SAFETY: an output has these rows, and no other task does. A slot holds a group of rows, and no step
                // shares one with its operands.
                let value = |operand: Operand| unsafe {
                    match operand {
                        Operand::Input(at) => &inputs[at][self.inputs[at].elements(&rows, self.row_len)],
                        Operand::Step(at) => slice::from_raw_parts(place(at).0, place(at).1),
                    }
                };
                for (at, step) in self.steps.iter().enumerate() {
                    // SAFETY: as above.
                    let output = unsafe { slice::from_raw_parts_mut(place(at).0, place(at).1) };
                    with_isa!(cpu, isa => self.apply(isa, step, value, output));
                }
            }
            Ok(())
        })
    }

    fn apply<'b, I: Isa>(&self, isa: I, step: &Step, value: impl Fn(Operand) -> &'b [f32], output: &mut [f32]) {
        match *step {
            Step::Unary(function, x) => unary::apply(isa, function, value(x), output),
            Step::Binary(op, operands, clamp) => {
                let values = operands.map(value);
                if values.iter().all(|values| [1, output.len()].contains(&values.len())) {
                    return floats(isa, op, values.map(Side::flat), clamp, output.len(), output);
                }
                let sides = [0, 1].map(|side| {
                    let extent = self.extent(operands[side]);
                    let row_step = if extent.by_row { extent.width(self.row_len) } else { 0 };
                    Side { values: values[side], row_step, one_for_a_row: !extent.by_column }
                });
                floats(isa, op, sides, clamp, self.row_len, output);
            }
            Step::Reduce(op, x) => enter!(isa, op.rows(isa, self.extent(x).width(self.row_len), value(x), output)),
            Step::Mean(x) => enter!(isa, {
                let len = self.extent(x).width(self.row_len);
                Reduce::Sum.rows(isa, len, value(x), output);
                output.iter_mut().for_each(|sum| *sum /= len as f32);
            }),
        }
    }
}
