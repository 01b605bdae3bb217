//! Where a sliding window lies on an image.

use crate::Result;
use crate::error::{check_length, require};
use std::ops::Range;

/// Sizes, strides, dilations and paddings stay below this, so that coordinates fit an `i64` with room to spare.
const MAX_EXTENT: usize = 1 << 30;

/// The run-time sizes of a convolution or a pooling. Pairs are `[vertical, horizontal]`.
///
/// Any output size is allowed: whatever a window covers beyond the input, on any side, is padding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    pub batch: usize,
    pub input: [usize; 2],
    pub output: [usize; 2],
    /// Top and left. A transposed convolution crops this much from its output.
    pub padding: [usize; 2],
}

impl Geometry {
    /// The rows of a fully connected layer: a batch of one-pixel images.
    pub fn rows(batch: usize) -> Self {
        Self { batch, input: [1, 1], output: [1, 1], padding: [0, 0] }
    }

    /// Checks the lengths of an input and an output, each given with its channel count.
    pub(crate) fn check(&self, input: (usize, usize), output: (usize, usize)) -> Result {
        check_extents("input size", self.input, 0)?;
        check_extents("output size", self.output, 0)?;
        check_extents("padding", self.padding, 0)?;
        check_length("input", input.0, &[self.batch, self.input[0], self.input[1], input.1])?;
        check_length("output", output.0, &[self.batch, self.output[0], self.output[1], output.1])
    }

    pub(crate) fn axes(&self, taps: [usize; 2], stride: [usize; 2], dilation: [usize; 2]) -> [Axis; 2] {
        [0, 1].map(|axis| Axis {
            input: self.input[axis],
            output: self.output[axis],
            taps: taps[axis],
            stride: stride[axis],
            dilation: dilation[axis],
            padding: self.padding[axis] as i64,
        })
    }
}

pub(crate) fn check_extents(what: &'static str, pair: [usize; 2], min: usize) -> Result {
    require(pair.iter().all(|extent| (min..=MAX_EXTENT).contains(extent)), what, pair)
}

/// A window's path along one axis.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Axis {
    pub input: usize,
    pub output: usize,
    pub taps: usize,
    pub stride: usize,
    pub dilation: usize,
    pub padding: i64,
}

impl Axis {
    /// Each output reads the input at its own position.
    pub fn identity(len: usize) -> Self {
        Self { input: len, output: len, taps: 1, stride: 1, dilation: 1, padding: 0 }
    }

    pub fn is_identity(&self) -> bool {
        self.taps == 1 && self.padding == 0 && self.input == self.output && (self.stride == 1 || self.input == 1)
    }

    /// The input coordinate under one tap of one output's window. It may lie in the padding.
    #[inline(always)]
    pub fn source(&self, output: usize, tap: usize) -> i64 {
        output as i64 * self.stride as i64 + tap as i64 * self.dilation as i64 - self.padding
    }

    /// Of `count` coordinates `step` apart from `start` on, those that lie within the input.
    #[inline(always)]
    pub fn inside(&self, start: i64, step: usize, count: usize) -> Range<usize> {
        let below = |limit: i64| {
            let distance = (limit - start).max(0) as u64;
            (if step == 1 { distance } else { distance.div_ceil(step as u64) }).min(count as u64) as usize
        };
        below(0)..below(self.input as i64)
    }

    /// The taps of one output's window that lie within the input.
    #[inline(always)]
    pub fn taps_inside(&self, output: usize) -> Range<usize> {
        self.inside(self.source(output, 0), self.dilation, self.taps)
    }
}
