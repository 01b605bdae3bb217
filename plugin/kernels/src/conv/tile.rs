//! The matrix product's tiles: a few pixels by a few panels, summed in registers.

use super::output_stage::{OutputStage, Place, Row};
use super::panels::first_channel;
use super::product::{MAX_SCALED_STEPS, Product, accumulate};
use crate::Result;
use crate::buffer::Buffer;
use crate::element::Lanes;
use crate::isa::{Isa, MAX_LANES, enter, inlined, opaque_address};
use std::ops::Range;

/// A tile may read this many rows past the last real one. They must repeat it.
pub(super) const SPARE_ROWS: usize = 7;

/// With an even spacing, tiles read at most this many real rows, which are the last.
pub(super) const UNEVEN_ROWS: usize = 8;

/// The pixels in a whole tile of two panels. Its sums take most of the registers.
pub(super) const fn tile_height<I: Isa>() -> usize {
    if I::REGISTERS >= 32 { 8 } else { 6 }
}

/// Some pixels to multiply by some neighbouring panels of one group.
#[derive(Clone, Copy)]
pub(super) struct Tiles<'a, I: Isa> {
    pub operands: *const u8,
    /// The pixels, and then [`SPARE_ROWS`].
    pub rows: &'a [Row],
    /// If there is one segment and each row is this far on from the one before, as sources and as targets.
    /// Most tiles then need only the first row, which saves a sixth of the time where sums are short.
    pub spacing: Option<[usize; 2]>,
    /// The offset in bytes of each segment within a pixel's window.
    pub segments: &'a [usize],
    pub steps_per_segment: usize,
    /// Of equal length, which may be more than the segments take.
    pub panels: &'a [I::Vector],
    /// Where operands are bytes, each panel's sum.
    pub panel_sums: &'a [I::Vector],
    /// Where operands are bytes and weights have a zero point, its product with the sum of each row's operands.
    pub excess: &'a [i32],
    /// The index of the first panel within its group.
    pub first_panel: usize,
    /// The group's first output channel.
    pub first_output: usize,
    /// The group's number of output channels.
    pub outputs: usize,
    /// The bits that each output channel's sum starts from, and a vector of spare ones.
    pub bias: &'a [f32],
}

impl<I: Isa> Tiles<'_, I> {
    pub fn pixels(&self) -> usize {
        self.rows.len() - SPARE_ROWS
    }

    /// Multiplies every pixel by the one or two panels, or three if the operands are not shorts.
    ///
    /// # Safety
    /// Every step of every segment of every row lies within the operands, and the output stage may be given each place.
    #[inline(always)]
    pub unsafe fn by_pair<P: Product>(&self, isa: I, count: usize, product: P, out: &impl OutputStage) {
        let pixels = self.pixels();
        // SAFETY: the caller's promise.
        unsafe {
            if count == 1 {
                self.run_all::<8, 1>(isa, pixels, product, out);
            } else if const { !P::INTEGER || I::DOTS_BYTES } && count == 3 {
                if const { I::REGISTERS >= 32 } {
                    self.run_all::<8, 3>(isa, pixels, product, out);
                } else {
                    self.run_all::<3, 3>(isa, pixels, product, out);
                }
            } else {
                // Tiles of four rows finish the job, unless one more whole tile wastes less.
                let height = tile_height::<I>();
                let whole = match pixels % height {
                    1 | 2 if height == 6 => (pixels / height).saturating_sub(1),
                    5.. => pixels / height + 1,
                    _ => pixels / height,
                } * height;
                if const { I::REGISTERS >= 32 } {
                    self.run_all::<8, 2>(isa, whole.min(pixels), product, out);
                } else {
                    self.run_all::<6, 2>(isa, whole.min(pixels), product, out);
                }
                self.run::<4, 2>(isa, whole..pixels, product, out);
            }
        }
    }

    /// Multiplies one pixel at a time by the one, two, four or eight panels.
    ///
    /// # Safety
    /// As for `by_pair`.
    #[inline(always)]
    pub unsafe fn by_row(&self, isa: I, count: usize, product: impl Product, out: &impl OutputStage) {
        // SAFETY: the caller's promise.
        unsafe {
            match count {
                8 => self.run::<1, 8>(isa, 0..self.pixels(), product, out),
                4 => self.run::<1, 4>(isa, 0..self.pixels(), product, out),
                2 => self.run::<1, 2>(isa, 0..self.pixels(), product, out),
                _ => self.run::<1, 1>(isa, 0..self.pixels(), product, out),
            }
        }
    }

    /// # Safety
    /// As for `by_pair`.
    #[inline(always)]
    unsafe fn run_all<const R: usize, const V: usize>(
        &self,
        isa: I,
        pixels: usize,
        product: impl Product,
        out: &impl OutputStage,
    ) {
        // SAFETY: the caller's promise.
        unsafe { self.run::<R, V>(isa, self.run_evenly::<R, V, _, _>(isa, pixels, product, out)..pixels, product, out) }
    }

    /// # Safety
    /// As for `by_pair`.
    #[inline(always)]
    unsafe fn run<const R: usize, const V: usize>(
        &self,
        isa: I,
        pixels: Range<usize>,
        product: impl Product,
        out: &impl OutputStage,
    ) {
        if pixels.is_empty() {
            return;
        }
        enter!(isa, {
            let (this, channels, mut product) = (*self, self.channels(), product);
            let start = this.start(isa, channels, &product, out);
            let tiles = this.rows[pixels.start..][..pixels.len().next_multiple_of(R)].as_chunks::<R>().0;
            for (index, rows) in tiles.iter().enumerate() {
                let place = Place::<R, V> { rows, channels, width: this.outputs.min(I::LANES) };
                // SAFETY: the caller's promise, and what `channels` asserts.
                unsafe { this.tile(isa, &mut product, start, pixels.start + index * R, place, out) }
            }
        })
    }

    /// Does as many whole tiles as lie within the first `pixels`, if the spacing is even. Returns the pixels done.
    ///
    /// # Safety
    /// As for `by_pair`.
    #[inline(always)]
    unsafe fn run_evenly<const R: usize, const V: usize, P: Product, K: OutputStage>(
        &self,
        isa: I,
        pixels: usize,
        product: P,
        out: &K,
    ) -> usize {
        if K::SCALES_ROWS {
            return 0;
        }
        let Some(spacing) = self.spacing else { return 0 };
        enter!(isa, {
            let (mut this, channels, mut target) =
                (Self { segments: &[0], ..*self }, self.channels(), self.rows[0].target);
            let (start, mut product) = (this.start(isa, channels, &product, out), product);
            for index in 0..pixels / R {
                let rows =
                    std::array::from_fn(|row| Row::new(target + row * spacing[1], 1.0).reading(row * spacing[0]));
                let place = Place::<R, V> { rows: &rows, channels, width: this.outputs.min(I::LANES) };
                // SAFETY: the caller's promise, and what `channels` asserts.
                unsafe { this.tile(isa, &mut product, start, index * R, place, out) }
                (this.operands, target) = (this.operands.wrapping_add(R * spacing[0]), target + R * spacing[1]);
            }
        });
        pixels / R * R
    }

    /// The first channel of each of the `V` panels.
    #[inline(always)]
    fn channels<const V: usize>(&self) -> [usize; V] {
        assert!(self.panels.len() >= V * self.segments.len() * self.steps_per_segment);
        let channels =
            std::array::from_fn(|v| self.first_output + first_channel(self.first_panel + v, self.outputs, I::LANES));
        assert!(channels[V - 1] + I::LANES <= self.bias.len());
        channels
    }

    /// What the sums of every row start from. Bytes keep their zero point, so that is lower by what it will add.
    #[inline(always)]
    fn start<P: Product, K: OutputStage, const V: usize>(
        &self,
        isa: I,
        channels: [usize; V],
        _: &P,
        _: &K,
    ) -> [I::Vector; V] {
        let mut start = [isa.zero(); V];
        for vector in 0..V {
            start[vector] = f32::load(isa, &self.bias[channels[vector]..][..I::LANES]);
            if P::INTEGER && I::DOTS_BYTES && !K::SCALES_ROWS {
                let excess = isa.int_mul(isa.int_splat(self.rows[0].zero_point), self.panel_sums[vector]);
                start[vector] = isa.int_sub(start[vector], excess);
            }
        }
        start
    }

    /// Computes and stores the tile of the pixels from `first` on.
    ///
    /// # Safety
    /// As for `by_pair`. There are `V` panels.
    #[inline(always)]
    unsafe fn tile<P: Product, K: OutputStage, const R: usize, const V: usize>(
        &self,
        isa: I,
        product: &mut P,
        start: [I::Vector; V],
        first: usize,
        place: Place<R, V>,
        out: &K,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            let mut sums = [start; R];
            let mut windows = [self.operands; R];
            for row in 0..R {
                // Knowing that rows are evenly spaced, the compiler would add them up again at every step.
                windows[row] = opaque_address(self.operands.add(place.rows[row].source));
            }
            if P::INTEGER && I::DOTS_BYTES && K::SCALES_ROWS {
                for (sums, row) in sums.iter_mut().zip(place.rows) {
                    for (sum, &weights) in sums.iter_mut().zip(&self.panel_sums[..V]) {
                        *sum = isa.int_sub(*sum, isa.int_mul(isa.int_splat(row.zero_point), weights));
                    }
                }
            }
            if P::INTEGER && I::DOTS_BYTES && !self.excess.is_empty() {
                for (sums, &excess) in sums.iter_mut().zip(&self.excess[first..][..R]) {
                    for sum in sums {
                        *sum = isa.int_sub(*sum, isa.int_splat(excess));
                    }
                }
            }
            let (mut step, panel_len) = (self.panels.as_ptr(), self.panels.len() / V);
            if let Some(live) = product.live() {
                for at in live.iter().map(|&at| at as usize) {
                    let step = step.byte_add(at * I::LANES);
                    accumulate(isa, &mut { *product }, &windows, at..at + 4, step, panel_len, &mut sums);
                }
            } else if P::SCALED && I::WIDENING_SHIFT > 0 {
                for &segment in self.segments {
                    let (end, stretch) =
                        (segment + self.steps_per_segment * 4 * P::WORDS, MAX_SCALED_STEPS * 4 * P::WORDS);
                    for start in (segment..end).step_by(stretch) {
                        let mut scaled = [[isa.zero(); V]; R];
                        step = accumulate(
                            isa,
                            product,
                            &windows,
                            start..end.min(start + stretch),
                            step,
                            panel_len,
                            &mut scaled,
                        );
                        for (sum, &scaled) in sums.as_flattened_mut().iter_mut().zip(scaled.as_flattened()) {
                            *sum = isa.int_add(*sum, isa.int_shift_right(scaled, I::WIDENING_SHIFT));
                        }
                    }
                }
            } else {
                for &segment in self.segments {
                    let bytes = segment..segment + self.steps_per_segment * 4 * P::WORDS;
                    step = accumulate(isa, product, &windows, bytes, step, panel_len, &mut sums);
                }
            }
            if P::INTEGER {
                for sum in sums.as_flattened_mut() {
                    *sum = isa.int_to_float(*sum);
                }
            }
            out.finish(isa, sums, place);
        }
    }
}

/// Fills [`Tiles::excess`] for weights with this zero point. It stays empty if there is none.
///
/// # Safety
/// Each row's segments of `steps` steps are readable, and so is a vector after them.
#[inline(always)]
pub(super) unsafe fn excess<'a, I: Isa>(
    isa: I,
    (operands, segments, steps): (*const u8, &[usize], usize),
    sources: impl ExactSizeIterator<Item = usize>,
    zero_point: i16,
    buffer: &'a mut Buffer,
) -> Result<&'a [i32]> {
    if zero_point == 0 {
        return Ok(&[]);
    }
    let vectors = buffer.take::<I::Vector>(sources.len().div_ceil(I::LANES))?;
    enter!(isa, {
        let (mut sources, weights) = (sources, isa.byte_splat(zero_point as u8));
        let whole = steps.saturating_sub(1) / I::LANES;
        let last = isa.and(weights, isa.first_lanes(steps - whole * I::LANES));
        for totals in vectors.iter_mut() {
            let mut sums = [isa.zero(); MAX_LANES];
            for sum in &mut sums[..I::LANES] {
                let window = operands.wrapping_add(sources.next().unwrap_or(0));
                for &segment in segments {
                    // SAFETY: the caller's promise.
                    let read = inlined!(|index: usize| unsafe { isa.read(window.add(segment + 4 * I::LANES * index)) });
                    for index in 0..whole {
                        *sum = isa.dot(read(index), weights, *sum);
                    }
                    *sum = isa.dot(read(whole), last, *sum);
                }
            }
            *totals = isa.totals(&mut sums[..I::LANES], inlined!(|a, b| isa.int_add(a, b)));
        }
    });
    Ok(bytemuck::cast_slice(vectors))
}
