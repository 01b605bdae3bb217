//! Reading a run's results. Loops over whole tensors are here because an interpreted guest is slow at them.

use std::cmp::{Ordering, Reverse};

use wasmedge_tract_engine::{DType, Session};

use super::RAW;
use super::describe::dtype_code;
use super::values::RealValues;
use crate::error::{Result, error};
use crate::function::Call;
use crate::memory::{Memory, Pointer, Reply, Span};
use crate::model::shape::dtype;
use crate::record::Record;

/// In place of a type: a tensor's real values, as `f32`.
const DEQUANTIZED: u32 = 256;

pub fn shape(Call { memory, vm }: &mut Call, session: u32, name: Span, reply: Reply) -> Result<()> {
    let tensor = vm.session(session)?.output(memory.name(name)?)?;
    let mut record = Record::default();
    record.u32(dtype_code(Some(tensor.dtype()))).u64(tensor.bytes().len() as u64);
    memory.reply(reply, record.list(tensor.shape(), |record, &size| record.u64(size as u64)).bytes())
}

pub fn read(Call { memory, vm }: &mut Call, session: u32, name: Span, code: u32, to: Span) -> Result<()> {
    copy(memory, vm.session(session)?, name, code, to)
}

/// Fills a buffer, which must have exactly the size of the output as `code` asks for it.
pub fn copy(memory: &mut Memory, session: &Session, name: Span, code: u32, to: Span) -> Result<()> {
    memory.bytes(to)?;
    let name = memory.name(name)?;
    let tensor = session.output(name)?;
    let wanted = match code {
        RAW => tensor.dtype(),
        DEQUANTIZED => DType::F32,
        _ if dtype(code)? == tensor.dtype() => tensor.dtype(),
        _ => return Err(error!(WrongType, "output {name:?} is {}, not {}", tensor.dtype(), dtype(code)?)),
    };
    let needed = tensor.len().saturating_mul(wanted.size());
    if needed != to.len as usize {
        let shape = tensor.shape();
        return Err(error!(WrongSize, "output {name:?} as {wanted}{shape:?} takes {needed} bytes, not {}", to.len));
    }

    if wanted != tensor.dtype() {
        let values = RealValues::of(session, name)?;
        let (buffer, _) = memory.bytes_mut(to)?.as_chunks_mut();
        values.visit(|index, value| buffer[index] = value.to_le_bytes());
        return Ok(());
    }
    let buffer = memory.bytes_mut(to)?;
    buffer.copy_from_slice(tensor.bytes());
    if code != RAW && wanted == DType::Bool {
        // A model can pass through whatever bytes it was fed, and a guest's `bool` may only be 0 or 1.
        buffer.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
    }
    Ok(())
}

/// A row of scores lies along the last axis that is longer than 1, other than the first of several, which is a batch.
pub fn top_k(Call { memory, vm }: &mut Call, session: u32, name: Span, k: u32, reply: Reply) -> Result<()> {
    let budget = vm.budget.clone();
    let values = RealValues::of(vm.session(session)?, memory.name(name)?)?;
    let (shape, len) = (values.tensor.shape(), values.tensor.len());
    let classes = shape.iter().skip(usize::from(shape.len() > 1)).rfind(|&&size| size > 1).map_or(1, |&size| size);
    let class_count = u32::try_from(classes).map_err(|_| error!(Limit, "{classes} classes are too many to number"))?;
    // The scores, and an answer that is at most three words for each, with room to grow.
    let _memory = budget.reserve(len.saturating_mul(32))?;

    let mut scores = Vec::with_capacity(len);
    values.visit(|index, score| scores.push(((index % classes) as u32, score)));
    let mut record = Record::default();
    record.u32(class_count).u32((len / classes) as u32);
    for row in scores.chunks_exact_mut(classes) {
        record.list(best(row, k as usize), |record, &(class, score)| record.u32(class).f32(score));
    }
    memory.reply(reply, record.bytes())
}

/// The `k` highest scores, highest first. Ties go to the lower class, and NaN comes last.
fn best(row: &mut [(u32, f32)], k: usize) -> &[(u32, f32)] {
    let order = |a: &(u32, f32), b: &(u32, f32)| -> Ordering {
        b.1.partial_cmp(&a.1).unwrap_or(a.1.is_nan().cmp(&b.1.is_nan())).then(a.0.cmp(&b.0))
    };
    let best = if k < row.len() { row.select_nth_unstable_by(k, order).0 } else { row };
    best.sort_unstable_by(order);
    best
}

/// Writes a class for each run of `scores` values: the place of the highest, or the value rounded if it is alone.
/// The reply counts the classes that occur, commonest first.
pub fn arg_max(
    Call { memory, vm }: &mut Call,
    session: u32,
    name: Span,
    scores: u32,
    (to, count): (Pointer, u32),
    reply: Reply,
) -> Result<()> {
    let (session, to) = (vm.session(session)?, to.span(2 * count as usize)?);
    memory.bytes(to)?;
    let values = RealValues::of(session, memory.name(name)?)?;
    let len = values.tensor.len();
    let last = scores.checked_sub(1).and_then(|last| u16::try_from(last).ok());
    let Some(last) = last.filter(|_| u64::from(scores) * u64::from(count) == len as u64) else {
        return Err(error!(
            WrongSize,
            "the output's {len} values are not {count} runs of {scores}, with 1 to 65536 in each"
        ));
    };

    let mut slots = memory.bytes_mut(to)?.as_chunks_mut().0.iter_mut();
    let mut counts = Vec::new();
    classify(&values, last, |class| {
        counts.resize(counts.len().max(usize::from(class) + 1), 0u32);
        counts[usize::from(class)] += 1;
        if let Some(slot) = slots.next() {
            *slot = class.to_le_bytes();
        }
    });
    let mut counts: Vec<(u32, u32)> = (0..).zip(counts).filter(|&(_, count)| count > 0).collect();
    counts.sort_by_key(|&(_, count)| Reverse(count));
    memory.reply(reply, Record::default().list(counts, |record, (class, count)| record.u32(class).u32(count)).bytes())
}

fn classify(values: &RealValues, last_class: u16, mut emit: impl FnMut(u16)) {
    if last_class == 0 {
        return values.visit(|_, value| emit(value.round() as u16));
    }
    const NO_LEADER: (u16, f32) = (0, f32::NEG_INFINITY);
    let (mut class, mut leader) = (0, NO_LEADER);
    values.visit(|_, score| {
        if score > leader.1 {
            leader = (class, score);
        }
        if class < last_class {
            class += 1;
        } else {
            emit(leader.0);
            (class, leader) = (0, NO_LEADER);
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ties_go_to_the_lower_class_and_nan_comes_last() {
        let ranking = |k| {
            let mut row: Vec<_> = (0..).zip([f32::NAN, 0.5, -1.0, 0.9, 0.5, f32::NAN]).collect();
            best(&mut row, k).iter().map(|&(class, _)| class).collect::<Vec<_>>()
        };
        assert!(ranking(0).is_empty());
        assert_eq!(ranking(2), [3, 1]);
        assert_eq!(ranking(99), [3, 1, 4, 2, 0, 5]);
    }
}
