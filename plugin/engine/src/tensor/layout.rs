//! Strided views of a tensor. Slicing, transposing, reversing, tiling and padding are all one copy between two of them.

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::{Arena, DType, Shape, TVec, Tensor, owned, volume};
use crate::error::{Result, ensure};

/// Where each element of a view lies in a tensor, counted in elements.
#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub offset: isize,
    pub shape: Shape,
    pub strides: TVec<isize>,
}

impl Layout {
    pub fn dense(shape: &[usize]) -> Self {
        let mut strides = TVec::from_elem(1, shape.len());
        for axis in (1..shape.len()).rev() {
            strides[axis - 1] = strides[axis] * shape[axis] as isize;
        }
        Self { offset: 0, shape: owned(shape), strides }
    }

    /// Keeps `len` positions of an axis, from `start` in steps of `step`. The caller has checked that they exist.
    pub fn narrow(mut self, axis: usize, start: usize, len: usize, step: isize) -> Self {
        self.offset += self.strides[axis] * start as isize;
        self.strides[axis] *= if len > 1 { step } else { 1 };
        self.shape[axis] = len;
        self
    }

    pub fn permute(&self, order: &[usize]) -> Self {
        Self {
            offset: self.offset,
            shape: order.iter().map(|&axis| self.shape[axis]).collect(),
            strides: order.iter().map(|&axis| self.strides[axis]).collect(),
        }
    }

    /// A dense tensor of shape `from`, repeated to fill `to` by NumPy's rules.
    pub fn broadcast(from: &[usize], to: &[usize]) -> Result<Self> {
        let fits = from.len() <= to.len() && from.iter().rev().zip(to.iter().rev()).all(|(a, b)| a == b || *a == 1);
        ensure!(fits, "shape {from:?} cannot be broadcast to {to:?}");
        let mut strides = TVec::from_elem(0, to.len() - from.len());
        strides.extend(Self::dense(from).strides.iter().zip(from).map(|(&step, &len)| if len == 1 { 0 } else { step }));
        Ok(Self { offset: 0, shape: to.into(), strides })
    }

    /// The elements of this view as a tensor, which shares the source's memory if they lie side by side.
    pub fn read(&self, arena: &Arena, source: &Tensor) -> Result<Tensor> {
        let (len, mut span) = (volume(&self.shape)?, 1);
        let adjacent = |(&len, &stride): (&usize, &isize)| {
            let before = span;
            span *= len;
            len == 1 || stride == before as isize
        };
        if len > 0 && self.shape.iter().zip(&self.strides).rev().all(adjacent) {
            return source.part(self.offset as usize, &self.shape);
        }
        let (walk, size) = (Walk::new(self, &Self::dense(&self.shape)), source.dtype().size());
        arena.rearrange(&[source], source.dtype(), &self.shape, move |x, y| {
            walk.copy(size, x.bytes(0), y);
            Ok(())
        })
    }

    /// Copies this view of `source` into the view `to` of `target`.
    pub fn copy(&self, source: &Tensor, to: &Layout, target: &mut Tensor) -> Result<()> {
        self.walk_to(to, source, target.dtype())?.copy(source.dtype().size(), source.data()?, target.bytes_mut()?);
        Ok(())
    }

    /// `target`, with this view of `source` in its view `to`. It is changed in place if nothing else needs it.
    pub fn write(&self, arena: &Arena, source: &Tensor, to: &Layout, target: Tensor) -> Result<Tensor> {
        let (walk, size) = (self.walk_to(to, source, target.dtype())?, source.dtype().size());
        arena.update(target, &[source], move |x, y| {
            walk.copy(size, x.bytes(0), y);
            Ok(())
        })
    }

    fn walk_to(&self, to: &Layout, source: &Tensor, dtype: DType) -> Result<Walk> {
        ensure!(source.dtype() == dtype, WrongType, "expected {dtype}, got {}", source.dtype());
        ensure!(self.shape == to.shape, "expected shape {:?}, got {:?}", to.shape, self.shape);
        Ok(Walk::new(self, to))
    }
}

/// One loop of a [`Walk`]: how often it turns, and how far each of the two views moves per turn.
#[derive(Clone, Copy)]
pub(crate) struct Loop {
    pub len: usize,
    pub steps: [isize; 2],
}

impl Loop {
    pub fn at(&self, base: [usize; 2], turn: usize) -> [usize; 2] {
        [0, 1].map(|side| base[side].wrapping_add_signed(self.steps[side] * turn as isize))
    }
}

/// The fewest nested loops that visit two views of one shape together, in row-major order.
pub(crate) struct Walk {
    base: [usize; 2],
    outer: TVec<Loop>,
    pub rows: Loop,
    pub run: Loop,
}

impl Walk {
    pub fn new(a: &Layout, b: &Layout) -> Self {
        let mut loops = TVec::<Loop>::new();
        for (axis, &len) in a.shape.iter().enumerate().filter(|(_, len)| **len != 1) {
            let steps = [a.strides[axis], b.strides[axis]];
            match loops.last_mut() {
                Some(last) if last.steps == steps.map(|step| step * len as isize) => {
                    *last = Loop { len: last.len * len, steps };
                }
                _ => loops.push(Loop { len, steps }),
            }
        }
        let mut innermost = || loops.pop().unwrap_or(Loop { len: 1, steps: [0, 0] });
        let (run, rows) = (innermost(), innermost());
        Self { base: [a.offset as usize, b.offset as usize], outer: loops, rows, run }
    }

    /// Copies elements of `size` bytes from the first view to the second.
    pub fn copy(&self, size: usize, source: &[u8], target: &mut [u8]) {
        let copy = match size {
            1 => copy_elements::<u8>,
            2 => copy_elements::<u16>,
            4 => copy_elements::<u32>,
            _ => copy_elements::<u64>,
        };
        copy(self, source, target);
    }

    /// Calls `visit` with the start, in both views, of each block of `rows` by `run` elements.
    pub fn blocks(&self, visit: &mut dyn FnMut([usize; 2])) {
        fn descend(loops: &[Loop], base: [usize; 2], visit: &mut dyn FnMut([usize; 2])) {
            match loops.split_first() {
                Some((first, rest)) => (0..first.len).for_each(|turn| descend(rest, first.at(base, turn), visit)),
                None => visit(base),
            }
        }
        if self.outer.iter().chain([&self.rows, &self.run]).all(|level| level.len > 0) {
            descend(&self.outer, self.base, visit);
        }
    }
}

fn copy_elements<T: Pod>(walk: &Walk, source: &[u8], target: &mut [u8]) {
    let (source, target): (&[T], &mut [T]) = (cast_slice(source), cast_slice_mut(target));
    let Walk { rows, run, .. } = walk;
    walk.blocks(&mut |block| {
        if let ([1, 1], Ok(from_step), Ok(to_step)) =
            (run.steps, usize::try_from(rows.steps[0]), usize::try_from(rows.steps[1]))
        {
            let (source, target) = (cast_slice(&source[block[0]..]), cast_slice_mut(&mut target[block[1]..]));
            let [len, from_step, to_step] = [run.len, from_step, to_step].map(|len| len * size_of::<T>());
            return copy_rows([rows.len, len], source, from_step, target, to_step);
        }
        // Planes that become pixels are copied a column at a time, in stretches that stay in cache.
        if let (1, ..=8, Ok(step @ 1..)) = (rows.steps[0], run.len, usize::try_from(rows.steps[1])) {
            const STRETCH: usize = 1024;
            for (top, column) in (0..rows.len).step_by(STRETCH).flat_map(|top| (0..run.len).map(move |x| (top, x))) {
                let [from, to] = run.at(rows.at(block, top), column);
                let values = &source[from..][..STRETCH.min(rows.len - top)];
                target[to..].chunks_mut(step).zip(values).for_each(|(to, value)| to[0] = *value);
            }
            return;
        }
        for row in 0..rows.len {
            let [from, to] = rows.at(block, row);
            match run.steps {
                [1, 1] => target[to..][..run.len].copy_from_slice(&source[from..][..run.len]),
                [0, 1] => target[to..][..run.len].fill(source[from]),
                [step @ (2..), 1] => {
                    let values = source[from..].iter().step_by(step as usize);
                    target[to..][..run.len].iter_mut().zip(values).for_each(|(to, value)| *to = *value);
                }
                _ => (0..run.len).map(|turn| run.at([from, to], turn)).for_each(|[from, to]| target[to] = source[from]),
            }
        }
    });
}

/// Copies `rows` runs of `len` bytes. A short run moves as two pieces of a fixed size, which beats a call to `memcpy`.
pub(crate) fn copy_rows([rows, len]: [usize; 2], source: &[u8], from_step: usize, target: &mut [u8], to_step: usize) {
    fn ends<const N: usize>(from: &[u8], to: &mut [u8]) {
        let last = to.len() - N;
        to[..N].copy_from_slice(&from[..N]);
        to[last..].copy_from_slice(&from[last..]);
    }
    macro_rules! each_row {
        ($copy:expr) => {
            (0..rows).for_each(|row| $copy(&source[row * from_step..][..len], &mut target[row * to_step..][..len]))
        };
    }
    match len {
        0 => {}
        1 => each_row!(ends::<1>),
        2..4 => each_row!(ends::<2>),
        4..8 => each_row!(ends::<4>),
        8..16 => each_row!(ends::<8>),
        16..=32 => each_row!(ends::<16>),
        33..=64 => each_row!(ends::<32>),
        _ => each_row!(|from, to: &mut [u8]| to.copy_from_slice(from)),
    }
}
