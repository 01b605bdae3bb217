//! The matrix product's tiles: a few pixels by a few panels, summed in registers.

use super::output_stage::{OutputStage, Place, Row};
use super::panels::{Step, first_channel};
use super::product::{MAX_SCALED_STEPS, Product, accumulate};
use crate::isa::{Isa, LANES, enter, opaque_address};
use std::ops::Range;

/// A tile may read this many rows past the last real one. They must repeat it.
pub(super) const SPARE_ROWS: usize = 7;

/// With an even spacing, tiles read at most this many real rows, which are the last.
pub(super) const UNEVEN_ROWS: usize = 8;

/// Some pixels to multiply by some neighbouring panels of one group.
#[derive(Clone, Copy)]
pub(super) struct Tiles<'a> {
    pub operands: *const u8,
    /// The pixels, and then [`SPARE_ROWS`].
    pub rows: &'a [Row],
    /// If there is one segment and each row is this far on from the one before, as sources and as targets.
    /// Most tiles then need only the first row, which saves a sixth of the time where sums are short.
    pub spacing: Option<[usize; 2]>,
    /// The offset in bytes of each segment within a pixel's window.
    pub segments: &'a [usize],
    pub steps_per_segment: usize,
    pub panels: &'a [Step],
    /// Where operands are bytes, each panel's sum.
    pub panel_sums: &'a [Step],
    /// The index of the first panel within its group.
    pub first_panel: usize,
    /// The group's first output channel.
    pub first_output: usize,
    /// The group's number of output channels.
    pub outputs: usize,
    /// The bits that each output channel's sum starts from, and eight spare ones.
    pub bias: &'a [f32],
}

impl Tiles<'_> {
    pub fn pixels(&self) -> usize {
        self.rows.len() - SPARE_ROWS
    }

    /// Multiplies every pixel by the one or two panels, or three of floats.
    ///
    /// # Safety
    /// Every step of every segment of every row lies within the operands, and the output stage may be given each place.
    #[inline(always)]
    pub unsafe fn by_pair<I: Isa, P: Product>(&self, isa: I, count: usize, product: P, out: &impl OutputStage) {
        // Tiles of four rows finish the job, unless one more of six wastes less.
        let pixels = self.pixels();
        let sixes = match pixels % 6 {
            1 | 2 => (pixels / 6).saturating_sub(1),
            5 => pixels / 6 + 1,
            _ => pixels / 6,
        };
        // SAFETY: the caller's promise.
        unsafe {
            match count {
                1 => self.run::<I, 8, 1>(
                    isa,
                    self.run_evenly::<I, 8, 1>(isa, pixels, product, out)..pixels,
                    product,
                    out,
                ),
                3 if !P::INTEGER => self.run::<I, 3, 3>(
                    isa,
                    self.run_evenly::<I, 3, 3>(isa, pixels, product, out)..pixels,
                    product,
                    out,
                ),
                _ => {
                    let done = self.run_evenly::<I, 6, 2>(isa, pixels.min(sixes * 6), product, out);
                    self.run::<I, 6, 2>(isa, done..sixes * 6, product, out);
                    self.run::<I, 4, 2>(isa, sixes * 6..pixels, product, out);
                }
            }
        }
    }

    /// Multiplies one pixel at a time by the one, two, four or eight panels.
    ///
    /// # Safety
    /// As for `by_pair`.
    #[inline(always)]
    pub unsafe fn by_row<I: Isa>(&self, isa: I, count: usize, product: impl Product, out: &impl OutputStage) {
        // SAFETY: the caller's promise.
        unsafe {
            match count {
                8 => self.run::<I, 1, 8>(isa, 0..self.pixels(), product, out),
                4 => self.run::<I, 1, 4>(isa, 0..self.pixels(), product, out),
                2 => self.run::<I, 1, 2>(isa, 0..self.pixels(), product, out),
                _ => self.run::<I, 1, 1>(isa, 0..self.pixels(), product, out),
            }
        }
    }

    /// # Safety
    /// As for `by_pair`.
    #[inline(always)]
    unsafe fn run<I: Isa, const R: usize, const V: usize>(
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
            for rows in this.rows[pixels.start..][..pixels.len().next_multiple_of(R)].as_chunks::<R>().0 {
                let place = Place::<R, V> { rows, channels, width: this.outputs.min(LANES) };
                // SAFETY: the caller's promise, and what `channels` asserts.
                unsafe { out.finish(isa, this.sums(isa, &mut product, &place), place) }
            }
        })
    }

    /// Does as many whole tiles as lie within the first `pixels`, if the spacing is even. Returns the pixels done.
    ///
    /// # Safety
    /// As for `by_pair`.
    #[inline(always)]
    unsafe fn run_evenly<I: Isa, const R: usize, const V: usize>(
        &self,
        isa: I,
        pixels: usize,
        product: impl Product,
        out: &impl OutputStage,
    ) -> usize {
        let Some(spacing) = self.spacing else { return 0 };
        enter!(isa, {
            let (mut this, channels, mut target) =
                (Self { segments: &[0], ..*self }, self.channels(), self.rows[0].target);
            let mut product = product;
            for _ in 0..pixels / R {
                let rows =
                    std::array::from_fn(|row| Row::new(target + row * spacing[1], 1.0).reading(row * spacing[0]));
                let place = Place::<R, V> { rows: &rows, channels, width: this.outputs.min(LANES) };
                // SAFETY: the caller's promise, and what `channels` asserts.
                unsafe { out.finish(isa, this.sums(isa, &mut product, &place), place) }
                (this.operands, target) = (this.operands.wrapping_add(R * spacing[0]), target + R * spacing[1]);
            }
        });
        pixels / R * R
    }

    /// The first channel of each of the `V` panels.
    #[inline(always)]
    fn channels<const V: usize>(&self) -> [usize; V] {
        assert_eq!(self.panels.len(), V * self.segments.len() * self.steps_per_segment);
        let channels = std::array::from_fn(|v| self.first_output + first_channel(self.first_panel + v, self.outputs));
        assert!(channels[V - 1] + LANES <= self.bias.len());
        channels
    }

    /// # Safety
    /// As for `by_pair`. There are `V` panels, and the bias has eight lanes for each.
    #[inline(always)]
    unsafe fn sums<I: Isa, P: Product, const R: usize, const V: usize>(
        &self,
        isa: I,
        product: &mut P,
        place: &Place<R, V>,
    ) -> [[I::Vector; V]; R] {
        // SAFETY: the caller's promise.
        unsafe {
            let mut weights = [isa.splat(0.0); V];
            for vector in 0..V {
                weights[vector] = isa.read(self.bias.as_ptr().add(place.channels[vector]));
            }
            let mut sums = [weights; R];
            let mut windows = [self.operands; R];
            for row in 0..R {
                // Knowing that rows are evenly spaced, the compiler would add them up again at every step.
                windows[row] = opaque_address(self.operands.add(place.rows[row].source));
            }
            if P::INTEGER && I::DOTS_BYTES {
                // Bytes keep their zero points, so the sums start lower by what those will add.
                for (sums, row) in sums.iter_mut().zip(place.rows) {
                    for (sum, &weights) in sums.iter_mut().zip(&self.panel_sums[..V]) {
                        let excess = isa.int_mul(isa.int_splat(row.zero_point), bytemuck::cast(weights));
                        *sum = isa.int_sub(*sum, isa.int_add(excess, isa.int_splat(row.excess)));
                    }
                }
            }
            let (mut step, panel_len) = (self.panels.as_ptr(), self.panels.len() / V);
            if let Some(live) = product.live() {
                for at in live.iter().map(|&at| at as usize) {
                    let step = step.byte_add(at * LANES);
                    accumulate(isa, &mut { *product }, &windows, at..at + 4, step, panel_len, &mut sums);
                }
            } else if P::SCALED && I::WIDENING_SHIFT > 0 {
                for &segment in self.segments {
                    let (end, stretch) =
                        (segment + self.steps_per_segment * 4 * P::WORDS, MAX_SCALED_STEPS * 4 * P::WORDS);
                    for start in (segment..end).step_by(stretch) {
                        let mut scaled = [[isa.splat(0.0); V]; R];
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
            sums
        }
    }
}
