//! Maximum and average pooling.

use crate::element::load_ints;
use crate::error::require;
use crate::geometry::{Axis, check_extents};
use crate::isa::{Isa, inlined, vectorized};
use crate::{Clamp, Context, Element, Geometry, Result};
use std::ops::Range;

/// A pooling window. Pairs are `[vertical, horizontal]`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pool<T> {
    pub size: [usize; 2],
    pub stride: [usize; 2],
    pub channels: usize,
    pub clamp: Clamp<T>,
}

/// The part of one output's window that is not padding.
struct Window<'a, T> {
    /// From the window's first pixel to its last.
    input: &'a [T],
    rows: usize,
    columns: usize,
    row_len: usize,
    channels: usize,
}

impl<T> Window<'_, T> {
    /// Folds the same `channels` of each pixel.
    #[inline(always)]
    fn fold<S>(&self, channels: Range<usize>, mut state: S, step: impl Fn(S, &[T]) -> S) -> S {
        assert!(channels.start <= channels.end && channels.end <= self.channels);
        for row in 0..self.rows {
            for column in 0..self.columns {
                let at = row * self.row_len + column * self.channels;
                // SAFETY: `Windows` makes `input` end with the window's last pixel, and the channels exist.
                state = step(state, unsafe { self.input.get_unchecked(at + channels.start..at + channels.end) });
            }
        }
        state
    }
}

/// The largest value in each window, or the clamp's minimum where there is only padding.
pub fn max_pool<T: Element>(
    context: &mut Context,
    pool: &Pool<T>,
    geometry: &Geometry,
    input: &[T],
    output: &mut [T],
) -> Result {
    let cpu = context.cpu().for_width(pool.channels);
    for_windows(context, pool, geometry, input, output, |windows, output| {
        vectorized!(cpu, isa => {
            let (min, max) = (isa.splat(pool.clamp.min.to_f32()), isa.splat(pool.clamp.max.to_f32()));
            let larger = inlined!(|best, values: &[T]| isa.max(T::load(isa, values), best));
            windows.fill(isa, output, inlined!(|window: &Window<T>, at| isa.min(max, window.fold(at, min, larger))));
        })
    })
}

/// The mean of each window, without its padding. Bytes round halves away from zero.
pub fn average_pool<T: Element>(
    context: &mut Context,
    pool: &Pool<T>,
    geometry: &Geometry,
    input: &[T],
    output: &mut [T],
) -> Result {
    let area = pool.size[0].min(geometry.input[0]).saturating_mul(pool.size[1].min(geometry.input[1]));
    require(size_of::<T>() > 1 || area <= 1 << 23, "area of an 8-bit pooling window", area)?;
    let cpu = context.cpu().for_width(pool.channels);
    for_windows(context, pool, geometry, input, output, |windows, output| {
        vectorized!(cpu, isa => {
            let (min, max) = (isa.splat(pool.clamp.min.to_f32()), isa.splat(pool.clamp.max.to_f32()));
            windows.fill(isa, output, inlined!(|window: &Window<T>, at| isa.clamp(mean(isa, window, at), min, max)));
        })
    })
}

#[inline(always)]
fn mean<I: Isa, T: Element>(isa: I, window: &Window<T>, channels: Range<usize>) -> I::Vector {
    let (zero, count) = (isa.splat(0.0), (window.rows * window.columns).max(1) as f32);
    if size_of::<T>() > 1 {
        let sum = window.fold(channels, zero, inlined!(|sum, values: &[T]| isa.add(sum, T::load(isa, values))));
        return isa.div(sum, isa.splat(count));
    }
    let add = inlined!(|sum, values: &[T]| match T::FLIP {
        0 => isa.int_add(sum, load_ints::<I, i8>(isa, bytemuck::cast_slice(values))),
        _ => isa.int_add(sum, load_ints::<I, u8>(isa, bytemuck::cast_slice(values))),
    });
    let sum = isa.int_to_float(window.fold(channels, zero, add));
    // A quarter moves a tie away from zero, and carries no other sum across one.
    isa.div(isa.add(sum, isa.select(sum, isa.splat(-0.25), isa.splat(0.25))), isa.splat(count))
}

/// The windows of neighbouring pixels in one output row.
struct Windows<'a, T> {
    /// The input rows under them.
    input: &'a [T],
    rows: usize,
    horizontal: Axis,
    channels: usize,
    first: usize,
}

impl<T: Element> Windows<'_, T> {
    /// `value` gives the results for up to a vector's channels of a window.
    #[inline(always)]
    fn fill<I: Isa>(&self, isa: I, output: &mut [T], value: impl Fn(&Window<T>, Range<usize>) -> I::Vector) {
        let Self { input, rows, horizontal, channels, first } = *self;
        let (row_len, pixels) = (horizontal.input * channels, output.len() / channels);
        let fill = inlined!(|pixel: &mut [T], left: usize, rows: usize, columns: usize| {
            let len = if rows == 0 { 0 } else { (rows - 1) * row_len + columns * channels };
            let input = if rows == 0 { &[] } else { &input[left * channels..][..len] };
            let window = Window { input, rows, columns, row_len, channels };
            T::fill(isa, pixel, inlined!(|at: usize, len: usize| value(&window, at..at + len)));
        });
        let [start, end] = [first, first + pixels - 1].map(|x| horizontal.source(x, 0));
        if [rows, horizontal.taps] == [2, 2] && start >= 0 && end + 2 <= horizontal.input as i64 {
            // The usual window is so small that its loops would cost more than its arithmetic.
            for (x, pixel) in output.chunks_exact_mut(channels).enumerate() {
                fill(pixel, start as usize + x * horizontal.stride, 2, 2);
            }
            return;
        }
        for (x, pixel) in (first..).zip(output.chunks_exact_mut(channels)) {
            let left = horizontal.source(x, 0);
            let [left, right] =
                [left, left + horizontal.taps as i64].map(|x| x.clamp(0, horizontal.input as i64) as usize);
            fill(pixel, left, rows, right - left);
        }
    }
}

fn for_windows<T: Element>(
    context: &mut Context,
    pool: &Pool<T>,
    geometry: &Geometry,
    input: &[T],
    output: &mut [T],
    run: impl Fn(Windows<T>, &mut [T]) + Sync,
) -> Result {
    check_extents("pooling window", pool.size, 1)?;
    check_extents("stride", pool.stride, 1)?;
    geometry.check((input.len(), pool.channels), (output.len(), pool.channels))?;
    let (axes, [height, width]) = (geometry.axes(pool.size, pool.stride, [1, 1]), geometry.output);
    let cycles = pool.size[0].saturating_mul(pool.size[1]).saturating_mul(pool.channels.div_ceil(4)).saturating_add(8);
    context.for_chunks(output, pool.channels, cycles, |first, mut output| {
        let (mut line, mut x, [vertical, horizontal]) = (first / width, first % width, axes);
        while !output.is_empty() {
            let (now, later) = output.split_at_mut(((width - x) * pool.channels).min(output.len()));
            let rows = vertical.taps_inside(line % height).len();
            let top = line / height * vertical.input
                + vertical.source(line % height, 0).clamp(0, vertical.input as i64) as usize;
            let input = &input[top * horizontal.input * pool.channels..];
            run(Windows { input, rows, horizontal, channels: pool.channels, first: x }, now);
            (output, line, x) = (later, line + 1, 0);
        }
    })
}
