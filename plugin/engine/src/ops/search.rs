//! Operators that find the positions of elements.

use std::cmp::{Ordering, Reverse};
use std::collections::{BTreeMap, BinaryHeap, HashMap, HashSet};

use super::cast::{cast, map};
use super::prelude::*;
use super::spectral::ComplexPart;

/// Gives `int64` positions among `len` the type that the model asks for.
fn narrowed(cx: &Context, positions: &Tensor, len: usize, dtype: DType) -> Result<Tensor> {
    let highest = with_type!(dtype, T in [i16, u16, i32, i64] => T::HIGHEST.to_f64());
    ensure!(len as f64 <= highest + 1.0, "{dtype} cannot number {len} positions");
    cast(cx, positions, dtype)
}

/// `(x, axis)`: the position of the first largest or smallest element, leaving NaN out.
pub(crate) struct ArgExtreme {
    pub largest: bool,
    pub dtype: DType,
}

impl Op for ArgExtreme {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [x, along] = inputs.first()?;
        let along = axis(along.integer()?, x.rank())?;
        let [_, len, inner] = x.around(along);
        ensure!(len > 0, "axis {along} is empty");
        let x = match x.dtype() {
            DType::Bool | DType::F16 => cast(cx, x, DType::F32)?,
            _ => x.clone(),
        };
        let shape = joined(&[&x.shape()[..along], &x.shape()[along + 1..]]);
        if let (true, 1, DType::F32 | DType::U8 | DType::I8, DType::I32 | DType::I64) =
            (self.largest, inner, x.dtype(), self.dtype)
        {
            let mut y = cx.arena.alloc(self.dtype, &shape)?;
            with_type!(x.dtype(), T in [f32, u8, i8] => with_type!(self.dtype, O in [i32, i64] => {
                kernels::argmax::<T, O>(&mut cx.kernels, len, x.as_slice()?, y.as_mut_slice()?)?
            }));
            return one(y);
        }
        let mut y = cx.arena.alloc(DType::I64, &shape)?;
        let wanted = if self.largest { Ordering::Greater } else { Ordering::Less };
        with_type!(x.dtype(), T => extremes(cx, x.as_slice::<T>()?, [len, inner], wanted, y.as_mut_slice()?)?);
        one(narrowed(cx, &y, len, self.dtype)?)
    }
}

fn extremes<T: Element>(
    cx: &Context,
    x: &[T],
    [len, inner]: [usize; 2],
    wanted: Ordering,
    positions: &mut [i64],
) -> Result<()> {
    let mut meter = Meter::new(cx);
    for (at, position) in positions.iter_mut().enumerate() {
        let line = x[at / inner * len * inner + at % inner..].iter().step_by(inner).take(len);
        let numbers = line.enumerate().skip_while(|(_, value)| value.partial_cmp(value).is_none());
        let best = numbers.reduce(|best, next| if next.1.partial_cmp(best.1) == Some(wanted) { next } else { best });
        *position = best.map_or(0, |best| best.0 as i64);
        meter.spend(len)?;
    }
    Ok(())
}

/// The key of NaN, which is below that of every number.
const NAN_KEY: u64 = 0;

/// An integer that orders as the float does. The two zeros share one.
pub(super) fn float_key(value: impl Into<f64>) -> u64 {
    match value.into() + 0.0 {
        value if value.is_nan() => NAN_KEY,
        value if value < 0.0 => !value.to_bits(),
        value => value.to_bits() | 1 << 63,
    }
}

/// For each element, a `uint64` that orders as it does. One sort and one hash table then serve every type, exactly.
fn keys(cx: &Context, x: &Tensor) -> Result<Tensor> {
    match x.dtype() {
        DType::F16 => keys(cx, &cast(cx, x, DType::F32)?),
        DType::F32 => map(cx, x, |value: f32| float_key(value)),
        DType::F64 => map(cx, x, |value: f64| float_key(value)),
        DType::Bool | DType::U8 | DType::U16 | DType::U32 | DType::U64 => cast(cx, x, DType::U64),
        dtype => {
            with_type!(dtype, T in [i8, i16, i32, i64] => map(cx, x, |value: T| i128::from(value) as u64 ^ 1 << 63))
        }
    }
}

/// Leaves the `k` positions with the largest keys, largest first, and of equal ones the earliest.
pub(super) fn keep_top(cx: &Context, positions: &mut Vec<usize>, k: usize, key: impl Fn(usize) -> u64) -> Result<()> {
    let (order, mut meter) = (|&at: &usize| (Reverse(key(at)), at), Meter::new(cx));
    // A sort cannot be interrupted, so a long list is sorted in blocks, which are then merged.
    for block in positions.chunks_mut(BLOCK) {
        let top = if k < block.len() { block.select_nth_unstable_by_key(k, order).0 } else { &mut *block };
        top.sort_unstable_by_key(order);
        meter.spend(block.len())?;
    }
    if positions.len() > BLOCK {
        let (k, head) = (k.min(positions.len()), |index: usize| Reverse((order(&positions[index]), index)));
        let _working = cx.arena.reserve(k * size_of::<usize>())?;
        let mut heads: BinaryHeap<_> = (0..positions.len()).step_by(BLOCK).map(head).collect();
        let mut merged = Vec::with_capacity(k);
        while merged.len() < k
            && let Some(Reverse(((_, at), index))) = heads.pop()
        {
            merged.push(at);
            heads.extend(Some(index + 1).filter(|&next| next % BLOCK != 0 && next < positions.len()).map(head));
            meter.spend(1)?;
        }
        positions[..k].copy_from_slice(&merged);
    }
    positions.truncate(k);
    Ok(())
}

/// The elements at the given positions, as a tensor of `shape`.
fn pick(cx: &Context, x: &Tensor, shape: &[usize], positions: impl Iterator<Item = usize>) -> Result<Tensor> {
    let (width, mut y, mut meter) = (x.dtype().size(), cx.arena.alloc(x.dtype(), shape)?, Meter::new(cx));
    for (target, at) in y.bytes_mut()?.chunks_exact_mut(width).zip(positions) {
        target.copy_from_slice(&x.bytes()[at * width..][..width]);
        meter.spend(1)?;
    }
    Ok(y)
}

/// `(x, k)` to `(values, indices)`, along the last axis. NaN comes last.
pub(crate) struct TopK {
    pub index_type: DType,
}

impl Op for TopK {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [x, k] = inputs.first()?;
        let (len, k) = (x.depth()?, size(k.integer()?)?);
        ensure!(k <= len, "k = {k} is more than the {len} elements of the last axis");
        let shape = resized(x.shape(), x.rank() - 1, k);
        let (keys, mut found) = (keys(cx, x)?, cx.arena.alloc(DType::I64, &shape)?);
        let _working = cx.arena.reserve(len.min(x.len()) * size_of::<usize>())?;
        let (mut top, mut meter) = (Vec::new(), Meter::new(cx));
        let rows = keys.as_slice::<u64>()?.chunks_exact(len.max(1));
        for (keys, found) in rows.zip(found.as_mut_slice::<i64>()?.chunks_exact_mut(k.max(1))) {
            top.clear();
            top.extend(0..len);
            keep_top(cx, &mut top, k, |at| keys[at])?;
            found.iter_mut().zip(&top).for_each(|(found, &at)| *found = at as i64);
            meter.spend(len)?;
        }
        let flat = found.as_slice::<i64>()?.iter().enumerate().map(|(nth, &at)| nth / k * len + at as usize);
        Ok(tvec![pick(cx, x, &shape, flat)?.into(), narrowed(cx, &found, len, self.index_type)?.into()])
    }
}

/// `(predictions, targets, k)`: whether fewer than `k` of its row are greater than each target's prediction. That is
/// never so for a target that the row lacks, or in a row that is not finite throughout.
pub(crate) struct InTopK;

impl Op for InTopK {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [x, targets, k] = inputs.first()?;
        let ([rows, len], k, values) = (x.dims()?, k.integer()?, x.as_slice::<f32>()?);
        targets.expect_shape(&[rows])?;
        let (mut y, mut meter) = (cx.arena.zeros(DType::Bool, &[rows])?, Meter::new(cx));
        for ((y, row), target) in
            y.bytes_mut()?.iter_mut().zip(values.chunks_exact(len.max(1))).zip(targets.integers()?)
        {
            let own = usize::try_from(target).ok().and_then(|target| row.get(target));
            let is_among = own.is_some_and(|own| (row.iter().filter(|&other| other > own).count() as i64) < k);
            *y = u8::from(is_among && row.iter().all(|value| value.is_finite()));
            meter.spend(len)?;
        }
        one(y)
    }
}

/// The coordinates of the elements that are not zero, one to a row.
pub(crate) struct NonZero;

impl Op for NonZero {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let x = inputs.get(0)?;
        let x = if x.dtype() == DType::Complex64 { &ComplexPart::Magnitude.of(cx, x)? } else { x };
        let x = cast(cx, x, DType::Bool)?;
        let (strides, shape) = (Layout::dense(x.shape()).strides, x.shape());
        let found = x.bytes().iter().enumerate().filter(|(_, set)| **set != 0).map(|(at, _)| at);
        let coordinates =
            |at: usize| strides.iter().zip(shape).map(move |(&stride, len)| (at / stride as usize % len) as i64);
        one(generate(cx, &[found.clone().count(), x.rank()], found.flat_map(coordinates))?)
    }
}

/// A vector to `(distinct values, their index for each element, counts)`, in order of first appearance. No NaN is
/// the same as another.
pub(crate) struct Unique {
    pub index_type: DType,
}

impl Op for Unique {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        const BYTES_PER_ENTRY: usize = 96;
        let x = inputs.get(0)?;
        let ([len], keys) = (x.dims()?, keys(cx, x)?);
        let _working = cx.arena.reserve(len * BYTES_PER_ENTRY)?;
        let (mut seen, mut firsts, mut counts) = (HashMap::new(), Vec::new(), Vec::<i64>::new());
        let places = keys.as_slice::<u64>()?.iter().enumerate().map(|(at, &key)| {
            let is_nan = x.dtype().is_float() && key == NAN_KEY;
            let place = if is_nan { firsts.len() } else { *seen.entry(key).or_insert(firsts.len()) };
            if place == firsts.len() {
                firsts.push(at);
                counts.push(0);
            }
            counts[place] += 1;
            place as i64
        });
        let places = narrowed(cx, &generate(cx, &[len], places)?, len, self.index_type)?;
        let counts = cast(cx, &generate(cx, &[counts.len()], counts)?, self.index_type)?;
        Ok(tvec![pick(cx, x, &[firsts.len()], firsts.into_iter())?.into(), places.into(), counts.into()])
    }
}

/// To `(first position of each distinct slice along an axis, which of those each slice is, counts)`. They come in
/// ascending order, or in that of their first appearance.
pub(crate) struct UniqueSlices {
    pub axis: i64,
    pub sorted: bool,
}

impl Op for UniqueSlices {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        const BYTES_PER_SLICE: usize = 128;
        let x = inputs.get(0)?;
        let [outer, len, inner] = x.around(axis(self.axis, x.rank())?);
        let keys = super::transpose(cx, &keys(cx, x)?.reshape(&[outer, len, inner])?, &[1, 0, 2])?;
        let (keys, _working) = (keys.as_slice::<u64>()?, cx.arena.reserve(len * BYTES_PER_SLICE)?);
        let (slice, mut meter) = (|at: usize| &keys[at * outer * inner..][..outer * inner], Meter::new(cx));
        // For each distinct slice: its first position, its count, and its place in the result.
        let mut seen = BTreeMap::new();
        for at in 0..len {
            let appearance = seen.len();
            seen.entry(slice(at)).or_insert([at, 0, appearance])[1] += 1;
            meter.spend(16 * outer * inner)?;
        }
        let mut ordered = vec![[0; 2]; seen.len()];
        for (rank, [first, count, place]) in seen.values_mut().enumerate() {
            *place = if self.sorted { rank } else { *place };
            ordered[*place] = [*first as i64, *count as i64];
        }
        let column = |at: usize| generate(cx, &[ordered.len()], ordered.iter().map(|row| row[at]));
        let places = generate(cx, &[len], (0..len).map(|at| seen[slice(at)][2] as i64))?;
        Ok(tvec![column(0)?.into(), places.into(), column(1)?.into()])
    }
}

/// `(x, others)` to the elements of one vector that the other lacks, and their positions.
pub(crate) struct Difference {
    pub index_type: DType,
}

impl Op for Difference {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        const BYTES_PER_OTHER: usize = 24;
        let [x, others] = inputs.first()?;
        let ([len], [count]) = (x.dims()?, others.dims()?);
        others.expect_type(x.dtype())?;
        let _working = cx.arena.reserve(count * BYTES_PER_OTHER)?;
        let (mut present, mut meter) = (HashSet::with_capacity(count), Meter::new(cx));
        for &key in keys(cx, others)?.as_slice::<u64>()? {
            present.insert(key);
            meter.spend(1)?;
        }
        if x.dtype().is_float() {
            present.remove(&NAN_KEY);
        }
        let lacking = map(cx, &keys(cx, x)?, move |key: u64| u8::from(!present.contains(&key)))?;
        let found = (0..len).zip(lacking.bytes()).filter(|(_, lacking)| **lacking != 0).map(|(at, _)| at);
        let shape = [found.clone().count()];
        let positions = generate(cx, &shape, found.clone().map(|at| at as i64))?;
        Ok(tvec![pick(cx, x, &shape, found)?.into(), narrowed(cx, &positions, len, self.index_type)?.into()])
    }
}

/// `(sorted rows, values)`: where each value would go in its row. A single row serves all values.
pub(crate) struct SearchSorted {
    pub after_equals: bool,
    pub dtype: DType,
}

impl Op for SearchSorted {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [sorted, x] = inputs.first()?;
        let len = sorted.depth()?;
        let per_row = if sorted.rank() == 1 { x.len() } else { x.depth()? };
        ensure!(sorted.rank() == 1 || sorted.dims::<2>()?[0] == x.dims::<2>()?[0], "the numbers of rows differ");
        // As in C, an integer meets a float as that float, and two floats meet as the wider.
        let common = match x.dtype() {
            DType::F16 => DType::F32,
            DType::F64 => DType::F64,
            _ => sorted.dtype(),
        };
        let (sorted, values) = (cast(cx, sorted, common)?, cast(cx, x, common)?);
        let places = with_type!(common, T => {
            let sorted = sorted.as_slice::<T>()?;
            generate(cx, x.shape(), values.as_slice::<T>()?.iter().enumerate().map(|(at, value)| {
                let precedes = |bound: &T| match bound.partial_cmp(value) {
                    Some(Ordering::Less) => true,
                    Some(Ordering::Greater) => false,
                    Some(Ordering::Equal) | None => self.after_equals,
                };
                sorted[at / per_row * len..][..len].partition_point(precedes) as i64
            }))?
        });
        one(narrowed(cx, &places, len + 1, self.dtype)?)
    }
}
