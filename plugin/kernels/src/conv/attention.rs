//! Scaled dot-product attention, a block of queries at a time, so that no whole table of scores exists.

use super::matrix::{Matrix, MatrixProduct};
use super::output_stage::Floats;
use crate::context::Scratch;
use crate::element::Lanes;
use crate::error::{check_length, require, volume};
use crate::isa::{Isa, inlined, vectorized};
use crate::reduce::softmax_rows;
use crate::{Context, Epilogue, Error, Result};

/// Keeps a thread's scores and panels small.
const MAX_LEN: usize = 1 << 14;
/// The scores of one task.
const BLOCK_LEN: usize = 32_000;

/// Matrices as `[image, head, row, column]`, with the distance in elements between neighbours along each axis.
#[derive(Clone, Copy, Debug)]
pub struct Heads<'a> {
    pub values: &'a [f32],
    pub steps: [usize; 4],
}

impl<'a> Heads<'a> {
    fn check(&self, what: &'static str, shape: [usize; 4]) -> Result {
        let last = |end: usize, (len, step): (usize, usize)| end.checked_add((len - 1).checked_mul(step)?);
        let expected = shape.into_iter().zip(self.steps).try_fold(1, last).ok_or(Error::Overflow { what })?;
        let actual = self.values.len();
        if actual >= expected { Ok(()) } else { Err(Error::Length { what, actual, expected }) }
    }

    #[inline(always)]
    fn starting_at(&self, [image, head, row]: [usize; 3]) -> &'a [f32] {
        &self.values[image * self.steps[0] + head * self.steps[1] + row * self.steps[2]..]
    }

    #[inline(always)]
    fn matrix(&self, image: usize, head: usize) -> Matrix<'a> {
        match (self.starting_at([image, head, 0]), self.steps) {
            (values, [.., step, 1]) => Matrix::Rows { values, step },
            (values, [.., step]) => Matrix::Columns { values, step },
        }
    }
}

/// `softmax(scale * queries x keys + mask) x values`, for each head of each image.
#[derive(Clone, Copy, Debug)]
pub struct Attention<'a> {
    /// The output's `[images, heads, queries, channels]`.
    pub shape: [usize; 4],
    /// The columns of the queries and the rows of the keys.
    pub depth: usize,
    /// The columns of the keys and the mask, and the rows of the values.
    pub len: usize,
    pub queries: Heads<'a>,
    pub keys: Heads<'a>,
    pub values: Heads<'a>,
    pub scale: f32,
    pub mask: Option<Heads<'a>>,
    /// Whether the output's second and third axes are swapped, which joins the heads of each query.
    pub joins_heads: bool,
}

impl Attention<'_> {
    /// Whether `run` takes these sizes and steps: nothing is empty or very long, each row of the queries and the mask
    /// is in one piece, and so is each row or each column of the keys and the values.
    pub fn is_supported(&self) -> bool {
        let sized = [self.depth, self.len, self.shape[3]].iter().all(|len| (1..=MAX_LEN).contains(len));
        let by_rows = [Some(self.queries), self.mask].iter().flatten().all(|heads| heads.steps[3] == 1);
        let by_either = [self.keys, self.values].iter().all(|heads| heads.steps[2..].contains(&1));
        sized && !self.shape.contains(&0) && by_rows && by_either
    }

    pub fn run(&self, context: &mut Context, output: &mut [f32]) -> Result {
        let Self { shape: [images, heads, queries, channels], depth, len, .. } = *self;
        require(self.is_supported(), "sizes of an attention", [images, heads, queries, channels, depth, len])?;
        check_length("output", output.len(), &self.shape)?;
        self.queries.check("queries", [images, heads, queries, depth])?;
        self.keys.check("keys", [images, heads, depth, len])?;
        self.values.check("values", [images, heads, len, channels])?;
        self.mask.map_or(Ok(()), |mask| mask.check("mask", [images, heads, queries, len]))?;

        let cycles = (images * heads * queries).saturating_mul(len * ((depth + channels) / 12 + 2));
        let (cpu, threads) = (context.cpu(), context.threads_for(cycles));
        let most = (BLOCK_LEN / len.max(depth).max(channels)).clamp(12, 192);
        let block = queries.div_ceil(queries.div_ceil(most).max(threads.div_ceil(images * heads)));
        let (blocks, out) = (queries.div_ceil(block), Floats::new(output, channels, &Epilogue::default())?);
        context.for_tasks(threads, volume("attention", &[images, heads, blocks])?, &|task, scratch| {
            let at = [task / blocks / heads, task / blocks % heads, task % blocks * block];
            vectorized!(cpu, isa => self.task(isa, at, block.min(queries - at[2]), &out, scratch))
        })
    }

    #[inline(always)]
    fn task<I: Isa>(&self, isa: I, at: [usize; 3], rows: usize, out: &Floats, scratch: &mut Scratch) -> Result {
        let (Self { shape: [_, heads, queries, channels], depth, len, .. }, [image, head, top]) = (*self, at);
        let (scores, weights) = scratch.window.take::<f32>(2 * rows * len)?.split_at_mut(rows * len);
        let (a, a_step, b) = (self.queries.starting_at(at), self.queries.steps[2], self.keys.matrix(image, head));
        let product = MatrixProduct { rows, depth, columns: len, a, a_step, b, target: 0, target_step: len };
        let table = Floats::new(scores, len, &Epilogue::default())?;
        // SAFETY: the scores are this thread's, and have just those rows.
        unsafe { product.run(isa, 0..len.div_ceil(I::LANES), &table, [&mut scratch.rows, &mut scratch.panel])? };

        let a = if let Some(mask) = self.mask {
            for (row, (scores, masked)) in scores.chunks_exact(len).zip(weights.chunks_exact_mut(len)).enumerate() {
                let mask = &mask.starting_at([image, head, top + row])[..len];
                let value = inlined!(|at: usize, len: usize| {
                    let scaled = isa.mul(f32::load(isa, &scores[at..at + len]), isa.splat(self.scale));
                    isa.add(scaled, f32::load(isa, &mask[at..at + len]))
                });
                f32::fill(isa, masked, value);
            }
            softmax_rows(isa, len, 1.0, weights, scores);
            scores
        } else {
            softmax_rows(isa, len, self.scale, scores, weights);
            weights
        };

        let (row, target_step) = match self.joins_heads {
            true => ((image * queries + top) * heads + head, heads * channels),
            false => ((image * heads + head) * queries + top, channels),
        };
        let (b, target) = (self.values.matrix(image, head), row * channels);
        let product = MatrixProduct { rows, depth: len, columns: channels, a, a_step: len, b, target, target_step };
        // SAFETY: these are rows of the output, and no other task has them.
        unsafe { product.run(isa, 0..channels.div_ceil(I::LANES), out, [&mut scratch.rows, &mut scratch.panel]) }
    }
}
