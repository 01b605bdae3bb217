//! The shape of a filter, and the way to its weights.

use crate::Result;
use crate::error::{check_length, require};
use crate::geometry::check_extents;

/// The order of the weights' axes: output channels, height, width and input channels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// TFLite's convolutions, transposed or not, and fully connected layers.
    Ohwi,
    /// TensorFlow's convolutions, and the depthwise ones of both formats.
    Hwio,
    /// TensorFlow's transposed convolutions.
    Hwoi,
    /// ONNX's convolutions.
    Oihw,
}

/// All that is known about a convolution before its input is. Pairs are `[vertical, horizontal]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Filter {
    pub order: Order,
    /// Output channels, over all groups.
    pub outputs: usize,
    pub size: [usize; 2],
    /// Input channels of one group. A depthwise filter has one, and as many groups as the input has channels.
    pub inputs: usize,
    pub groups: usize,
    pub stride: [usize; 2],
    pub dilation: [usize; 2],
    /// Input `i` adds to output `i * stride + tap - padding`. The dilation must be one.
    pub transposed: bool,
}

impl Filter {
    /// A 1x1 filter, for use with [`Geometry::rows`](crate::Geometry::rows).
    pub fn fully_connected(order: Order, outputs: usize, inputs: usize) -> Self {
        Self { order, outputs, size: [1, 1], inputs, groups: 1, stride: [1, 1], dilation: [1, 1], transposed: false }
    }

    pub(super) fn check(&self, weights: usize) -> Result {
        check_extents("filter size", self.size, 1)?;
        check_extents("stride", self.stride, 1)?;
        check_extents("dilation", self.dilation, 1)?;
        check_extents("channel counts", [self.inputs, self.outputs], 0)?;
        let divides = (1..=self.outputs.max(1)).contains(&self.groups) && self.outputs.is_multiple_of(self.groups);
        require(divides, "number of groups", self.groups)?;
        require(!self.transposed || self.dilation == [1, 1], "dilation of a transposed convolution", self.dilation)?;
        // A filter without weights could claim any size, and then costs nothing in the file but much at run time.
        let modest = self.size == [1, 1] && self.outputs <= 1 << 12;
        require(weights > 0 || modest, "size of an empty filter", [self.outputs, self.size[0], self.size[1]])?;
        check_length("filter", weights, &[self.outputs, self.size[0], self.size[1], self.inputs])
    }

    pub(super) fn view(&self) -> View {
        let (outputs, inputs, taps) = (self.outputs, self.inputs, self.size[0] * self.size[1]);
        let (output_step, tap, input_step) = match self.order {
            Order::Ohwi => (taps * inputs, inputs, 1),
            Order::Hwio => (1, inputs * outputs, outputs),
            Order::Hwoi => (inputs, inputs * outputs, 1),
            Order::Oihw => (taps * inputs, 1, taps),
        };
        let tap_steps = [(tap * self.size[1]) as isize, tap as isize];
        View { start: 0, size: self.size, inputs, output_step, tap_steps, input_step }
    }
}

/// Some taps of a checked filter, in any direction.
#[derive(Clone, Copy)]
pub(super) struct View {
    pub start: usize,
    pub size: [usize; 2],
    pub inputs: usize,
    pub output_step: usize,
    pub tap_steps: [isize; 2],
    pub input_step: usize,
}

impl View {
    /// The index of the weight for input channel zero.
    pub fn index(&self, output: usize, y: usize, x: usize) -> usize {
        let tap = y as isize * self.tap_steps[0] + x as isize * self.tap_steps[1];
        (self.start + output * self.output_step).wrapping_add_signed(tap)
    }

    /// Every `stride`-th tap from `phase` on, last first: the plain convolution that makes one phase of a transposed
    /// convolution's output.
    pub fn phase(&self, phase: [usize; 2], stride: [usize; 2]) -> Self {
        let size = [0, 1].map(|axis| (self.size[axis] - phase[axis]).div_ceil(stride[axis]));
        let [y, x] = [0, 1].map(|axis| phase[axis] + (size[axis] - 1) * stride[axis]);
        let tap_steps = [0, 1].map(|axis| -self.tap_steps[axis] * stride[axis].min(self.size[axis]) as isize);
        Self { start: self.index(0, y, x), size, tap_steps, ..*self }
    }
}
