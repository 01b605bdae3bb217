//! How sums become outputs, while they are still in registers.

use crate::context::Disjoint;
use crate::element::{Lanes, Rounding};
use crate::error::check_length;
use crate::isa::{Isa, opaque};
use crate::unary::{hard_swish, prelu};
use crate::{Clamp, Result};
use bytemuck::{Pod, Zeroable};
use std::mem::MaybeUninit;

/// What a float convolution does after adding its bias: it adds the residual, then applies the activation.
#[derive(Clone, Copy, Debug, Default)]
pub struct Epilogue<'a> {
    /// Of the output's shape, or with fewer channels. Those that it lacks at the end count as zeros.
    pub residual: Option<&'a [f32]>,
    pub activation: Activation<'a>,
}

#[derive(Clone, Copy, Debug, Default)]
pub enum Activation<'a> {
    #[default]
    None,
    Clamp(Clamp<f32>),
    /// With one slope for each output channel.
    Prelu(&'a [f32]),
    HardSwish,
}

/// One output pixel.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Row {
    /// The offset in bytes of its window among the operands.
    pub source: usize,
    /// The position of its first channel in the output.
    pub target: usize,
    /// The scale of its inputs.
    pub scale: f32,
    /// Where operands are bytes, their zero point.
    pub zero_point: i32,
}

impl Row {
    #[inline(always)]
    pub fn new(target: usize, scale: f32) -> Self {
        Self { target, scale, ..Self::zeroed() }
    }

    #[inline(always)]
    pub fn reading(self, source: usize) -> Self {
        Self { source, ..self }
    }
}

/// Where a tile of `R` pixels by `V` vectors goes.
#[derive(Clone, Copy)]
pub(super) struct Place<'a, const R: usize, const V: usize> {
    pub rows: &'a [Row; R],
    /// The first channel of each vector.
    pub channels: [usize; V],
    /// The lanes in use: all, unless `V` is one.
    pub width: usize,
}

impl<const R: usize, const V: usize> Place<'_, R, V> {
    #[inline(always)]
    fn is_partial<I: Isa>(&self) -> bool {
        V == 1 && self.width < I::LANES
    }

    /// # Safety
    /// `values` has `width` elements from `at` on.
    #[inline(always)]
    unsafe fn read<I: Isa>(&self, isa: I, values: &[f32], at: usize) -> I::Vector {
        debug_assert!(at + self.width <= values.len());
        // SAFETY: the caller's promise.
        unsafe {
            if self.is_partial::<I>() {
                f32::load(isa, values.get_unchecked(at..at + self.width))
            } else {
                isa.read(values.as_ptr().add(at))
            }
        }
    }
}

pub(super) trait OutputStage: Sync {
    /// Whether `finish` reads [`Row::scale`].
    const SCALES_ROWS: bool = false;

    /// Stores a tile, last row first. So a spare row may repeat the target of an earlier one.
    ///
    /// # Safety
    /// The place lies within the output, and no other thread uses that part of it.
    unsafe fn finish<I: Isa, const R: usize, const V: usize>(&self, isa: I, sums: [[I::Vector; V]; R], at: Place<R, V>);
}

/// Assigns `$value` to each sum of a tile.
macro_rules! update {
    ($sums:ident, |$sum:pat_param, $row:pat_param, $vector:pat_param| $value:expr) => {
        for vector in 0..V {
            for row in 0..R {
                let ($sum, $row, $vector) = ($sums[row][vector], row, vector);
                $sums[row][vector] = $value;
            }
        }
    };
}

pub(super) struct Floats<'a> {
    output: Disjoint<f32>,
    epilogue: Epilogue<'a>,
    narrow: Option<NarrowResidual>,
}

/// Finds a pixel in a residual that has fewer channels than the output.
#[derive(Clone, Copy)]
struct NarrowResidual {
    channels: usize,
    /// A pixel's position is a multiple of the output's channels, so a shift and a product divide it exactly.
    shift: u32,
    inverse: usize,
}

impl NarrowResidual {
    fn new(channels: usize, outputs: usize) -> Self {
        let shift = outputs.trailing_zeros();
        // Newton's iteration for the odd part's inverse modulo 2^64 doubles the correct bits each time.
        let odd = outputs >> shift;
        let inverse =
            (0..5).fold(odd, |inverse, _| inverse.wrapping_mul(2usize.wrapping_sub(odd.wrapping_mul(inverse))));
        Self { channels, shift, inverse }
    }

    /// # Safety
    /// `target` is the position of an output pixel, and the residual has as many pixels as the output.
    #[inline(always)]
    unsafe fn read<I: Isa>(self, isa: I, residual: &[f32], target: usize, channel: usize) -> I::Vector {
        // Hidden, or the compiler would work this out ahead for layers that never need it.
        let start = (opaque(target) >> self.shift).wrapping_mul(self.inverse) * self.channels;
        // SAFETY: the caller's promise.
        f32::load(isa, unsafe { residual.get_unchecked(start + channel.min(self.channels)..start + self.channels) })
    }
}

impl<'a> Floats<'a> {
    pub fn new(output: &'a mut [f32], channels: usize, epilogue: &Epilogue<'a>) -> Result<Self> {
        let mut narrow = None;
        if let Some(residual) = epilogue.residual.filter(|residual| residual.len() != output.len()) {
            let pixels = output.len() / channels.max(1);
            let own = (residual.len() / pixels.max(1)).clamp(1, channels.max(1));
            check_length("residual", residual.len(), &[pixels, own])?;
            narrow = Some(NarrowResidual::new(own, channels));
        }
        if let Activation::Prelu(slopes) = epilogue.activation {
            check_length("list of slopes", slopes.len(), &[channels])?;
        }
        Ok(Self { output: Disjoint::new(output), epilogue: *epilogue, narrow })
    }
}

impl OutputStage for Floats<'_> {
    #[inline(always)]
    unsafe fn finish<I: Isa, const R: usize, const V: usize>(
        &self,
        isa: I,
        mut sums: [[I::Vector; V]; R],
        at: Place<R, V>,
    ) {
        // SAFETY: the place lies within the output. The residual is as long, and each channel has a slope.
        unsafe {
            if let (Some(residual), Some(narrow)) = (self.epilogue.residual, self.narrow) {
                // This loop is too long to be unrolled, and would put whatever it indexes in memory.
                let (mut values, channels) = ([[isa.zero(); V]; R], at.channels);
                let targets: [usize; R] = std::array::from_fn(|row| at.rows[row].target);
                update!(values, |_, r, v| narrow.read(isa, residual, targets[r], channels[v]));
                update!(sums, |sum, r, v| isa.add(sum, values[r][v]));
            } else if let Some(residual) = self.epilogue.residual {
                update!(sums, |sum, r, v| isa.add(sum, at.read(isa, residual, at.rows[r].target + at.channels[v])));
            }
            match self.epilogue.activation {
                Activation::None => {}
                Activation::Clamp(Clamp { min, max }) => {
                    update!(sums, |sum, _, _| isa.clamp(sum, isa.splat(min), isa.splat(max)));
                }
                Activation::Prelu(slopes) => {
                    update!(sums, |sum, _, v| prelu(isa, sum, at.read(isa, slopes, at.channels[v])));
                }
                Activation::HardSwish => update!(sums, |sum, _, _| hard_swish(isa, sum)),
            }
            let output = self.output.at(0);
            for row in (0..R).rev() {
                let pixel = output.add(at.rows[row].target);
                for vector in 0..V {
                    let to = pixel.add(at.channels[vector]);
                    if at.is_partial::<I>() {
                        isa.store_part(std::slice::from_raw_parts_mut(to, at.width), sums[row][vector]);
                    } else {
                        isa.write(to, sums[row][vector]);
                    }
                }
            }
        }
    }
}

/// Floats from integer sums, whose inputs each row quantised for itself.
pub(super) struct Rescaled<'a> {
    /// One for each output channel.
    pub scales: &'a [f32],
    /// One for each output channel.
    pub bias: &'a [f32],
    pub then: Floats<'a>,
}

impl OutputStage for Rescaled<'_> {
    const SCALES_ROWS: bool = true;

    #[inline(always)]
    unsafe fn finish<I: Isa, const R: usize, const V: usize>(
        &self,
        isa: I,
        mut sums: [[I::Vector; V]; R],
        at: Place<R, V>,
    ) {
        // SAFETY: the caller's promise, and each channel has a scale and a bias.
        unsafe {
            update!(sums, |sum, r, v| isa.mul_add(
                isa.mul(sum, isa.splat(at.rows[r].scale)),
                at.read(isa, self.scales, at.channels[v]),
                at.read(isa, self.bias, at.channels[v])
            ));
            self.then.finish(isa, sums, at);
        }
    }
}

/// Bytes from integer sums.
pub(super) struct Requantized<'a> {
    pub output: Disjoint<u8>,
    /// One for each output channel.
    pub scales: &'a [f32],
    pub rounding: Rounding,
    /// Whether a scaled sum can be too large for 32 bits.
    pub may_overflow: bool,
    pub table: Option<&'a [u8; 256]>,
}

impl OutputStage for Requantized<'_> {
    #[inline(always)]
    unsafe fn finish<I: Isa, const R: usize, const V: usize>(
        &self,
        isa: I,
        mut sums: [[I::Vector; V]; R],
        at: Place<R, V>,
    ) {
        // SAFETY: each channel has a scale.
        update!(sums, |sum, _, v| isa.mul(sum, unsafe { at.read(isa, self.scales, at.channels[v]) }));
        if self.may_overflow {
            update!(sums, |sum, _, _| isa.pin(isa.min(isa.splat(Rounding::SATURATES), sum)));
        }
        let (sums, output, rounding) = (sums.as_flattened(), self.output.at(0), &self.rounding);
        let mut quads = [isa.zero(); 6];
        const { assert!(R * V <= 24) };
        for (quad, bytes) in quads.iter_mut().enumerate().take((R * V).div_ceil(4)) {
            let sum = |part: usize| sums[(quad * 4 + part).min(R * V - 1)];
            *bytes = rounding.apply_in_range(isa, [sum(0), sum(1), sum(2), sum(3)]);
        }
        if let Some(table) = self.table {
            for bytes in &mut quads[..(R * V).div_ceil(4)] {
                *bytes = isa.lookup(table, *bytes);
            }
        }
        let mut stored = [MaybeUninit::uninit(); 6];
        for (stored, &bytes) in stored.iter_mut().zip(&quads[..(R * V).div_ceil(4)]) {
            stored.write(bytes);
        }
        // Going through memory costs a load for each store, but extracting eight bytes would occupy the vector units.
        let bytes = if I::LANES == 8 { std::hint::black_box(&stored) } else { &stored }.as_ptr().cast::<I::Quarter>();
        let rows = (0..R).rev().map(|row| (output.wrapping_add(at.rows[row].target), bytes.wrapping_add(row * V)));
        // SAFETY: the place lies within the output, and there is a quarter for each of its vectors.
        unsafe {
            if at.is_partial::<I>() {
                for (pixel, bytes) in rows {
                    isa.store_quarter(std::slice::from_raw_parts_mut(pixel.add(at.channels[0]), at.width), *bytes);
                }
            } else if at.channels[V - 1] - at.channels[0] == (V - 1) * I::LANES {
                for (pixel, bytes) in rows {
                    pixel.add(at.channels[0]).copy_from_nonoverlapping(bytes.cast(), V * I::LANES);
                }
            } else {
                for (pixel, bytes) in rows {
                    for vector in 0..V {
                        pixel.add(at.channels[vector]).cast::<I::Quarter>().write_unaligned(*bytes.add(vector));
                    }
                }
            }
        }
    }
}
