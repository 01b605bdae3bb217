//! The part of the input that a block of outputs reads, copied with its padding so that tiles meet no edges.

use super::source::Source;
use crate::geometry::Axis;
use crate::isa::Isa;
use std::ops::Range;

/// A window's layout along one axis, in pixels.
#[derive(Clone)]
pub(super) struct Span {
    axis: Axis,
    pub outputs: Range<usize>,
    /// Whether the window is a plain stretch of the input. If strides or dilation would leave that mostly unused,
    /// it lists each output's taps instead.
    stretch: bool,
    pub len: usize,
}

impl Span {
    #[inline(always)]
    pub fn new(axis: Axis, outputs: Range<usize>) -> Self {
        let stretch = axis.source(outputs.end - 1, axis.taps - 1) - axis.source(outputs.start, 0) + 1;
        let listed = outputs.len() * axis.taps;
        Self { axis, outputs, stretch: stretch <= listed as i64, len: stretch.min(listed as i64) as usize }
    }

    /// The input coordinate of the first tap.
    #[inline(always)]
    pub fn start(&self) -> i64 {
        self.axis.source(self.outputs.start, 0)
    }

    #[inline(always)]
    pub fn avoids_padding(&self) -> bool {
        self.start() >= 0 && self.axis.source(self.outputs.end - 1, self.axis.taps - 1) < self.axis.input as i64
    }

    /// The distance between the windows of neighbouring outputs, and between neighbouring taps.
    #[inline(always)]
    pub fn steps(&self) -> [usize; 2] {
        if self.stretch { [self.axis.stride, self.axis.dilation] } else { [self.axis.taps, 1] }
    }

    #[inline(always)]
    fn source(&self, at: usize) -> i64 {
        match self.stretch {
            true => self.start() + at as i64,
            false => self.axis.source(self.outputs.start + at / self.axis.taps, at % self.axis.taps),
        }
    }

    /// How many pixels at a time are neighbours in the input too.
    #[inline(always)]
    fn run(&self) -> usize {
        match (self.stretch, self.axis.dilation) {
            (true, _) => self.len,
            (false, 1) => self.axis.taps,
            (false, _) => 1,
        }
    }
}

/// Fills `window` from the image that starts at position `image`.
#[inline(always)]
pub(super) fn stage<I: Isa, S: Source>(
    isa: I,
    source: &S,
    image: usize,
    channels: usize,
    [vertical, horizontal]: &[Span; 2],
    window: &mut [u8],
) {
    if channels == 0 {
        return;
    }
    let (run, pixel, zero) = (horizontal.run(), channels * S::operand_size::<I>(), source.zero::<I>(image) as u8);
    for (at, line) in window.chunks_exact_mut(horizontal.len * pixel).enumerate() {
        let y = vertical.source(at);
        if !(0..vertical.axis.input as i64).contains(&y) {
            line.fill(zero);
            continue;
        }
        let row = image + y as usize * horizontal.axis.input * channels;
        for (index, pixels) in line.chunks_exact_mut(run * pixel).enumerate() {
            let x = horizontal.source(index * run);
            let inside = horizontal.axis.inside(x, 1, run);
            if inside.len() < run {
                pixels[..inside.start * pixel].fill(zero);
                pixels[inside.end * pixel..].fill(zero);
            }
            if !inside.is_empty() {
                let to = &mut pixels[inside.start * pixel..inside.end * pixel];
                source.stage(isa, row + x.max(0) as usize * channels, to);
            }
        }
    }
}
