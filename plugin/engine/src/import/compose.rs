//! Shorthands for importers, and the operators that several formats define in terms of simpler ones.

use crate::graph::{Builder, Wire};
use crate::ops::*;

impl Builder {
    pub fn unary(&mut self, op: Unary, x: Wire) -> Wire {
        self.add(op, &[x])
    }

    pub fn binary(&mut self, op: Binary, a: Wire, b: Wire) -> Wire {
        self.add(Arithmetic { op, clamp: None }, &[a, b])
    }

    /// `x op value`, for a `float32` tensor.
    pub fn with_float(&mut self, op: Binary, x: Wire, value: f32) -> Wire {
        let value = self.float(value);
        self.binary(op, x, value)
    }

    pub fn reshape(&mut self, x: Wire, shape: &[i64]) -> Wire {
        let shape = self.integers(shape);
        self.add(Reshape, &[x, shape])
    }

    pub fn transpose(&mut self, x: Wire, order: &[i64]) -> Wire {
        let order = self.integers(order);
        self.add(Transpose, &[x, order])
    }

    pub fn slice(&mut self, x: Wire, begin: &[i64], sizes: &[i64]) -> Wire {
        let inputs = [x, self.integers(begin), self.integers(sizes)];
        self.add(Slice, &inputs)
    }

    pub fn concat(&mut self, parts: &[Wire], axis: i64) -> Wire {
        let inputs = [&[self.integer(axis)], parts].concat();
        self.add(Concat, &inputs)
    }

    /// Reduces along these axes, which stay with length one.
    pub fn reduce(&mut self, how: Reduction, x: Wire, axes: &[i64]) -> Wire {
        let axes = self.integers(axes);
        self.add(Reduce { how, keep_axes: true }, &[x, axes])
    }

    pub fn sum(&mut self, terms: &[Wire]) -> Wire {
        terms.iter().copied().reduce(|sum, term| self.binary(Binary::Add, sum, term)).unwrap_or(Wire::ABSENT)
    }

    /// A convolution of NDHWC by DHWIO.
    pub fn conv_3d(&mut self, operands: [Wire; 2], bias: Wire, plane: Sliding, depth: Depth) -> Wire {
        let unfolded = self.add_many(UnfoldDepth(depth), &operands, 3);
        let conv = Conv::new(Layer::Image { groups: Some(1) }, Order::Hwio, plane);
        let images = self.add(conv, &[unfolded[0], unfolded[1], bias]);
        self.add(FoldDepth, &[images, unfolded[2]])
    }

    /// The transpose of a convolution, from `[x, weights, output shape]`. The weights are HWOI.
    pub fn transposed_conv(&mut self, [x, weights, shape]: [Wire; 3], bias: Wire, sliding: Sliding) -> Wire {
        if sliding.dilation == [1; 2] {
            let conv = Conv::new(Layer::Transposed, Order::Hwoi, sliding);
            return self.add(conv, &[x, weights, bias, Wire::ABSENT, shape]);
        }
        let (spread, plane) = (self.add(SpreadPixels(sliding), &[x, weights, shape]), self.integers(&[0, 1]));
        let mirrored = self.add(Reverse, &[weights, plane]);
        let sliding = Sliding { dilation: sliding.dilation, ..Sliding::POINTWISE };
        self.add(Conv::new(Layer::Image { groups: Some(1) }, Order::Hwoi, sliding), &[spread, mirrored, bias])
    }

    /// The transpose of [`Self::conv_3d`], from `[x, weights, output shape]`. The weights are DHWOI.
    pub fn transposed_conv_3d(&mut self, operands: [Wire; 3], bias: Wire, plane: Sliding, depth: Depth) -> Wire {
        let spread = self.add_many(SpreadDepth(depth), &operands, 4);
        let images = self.transposed_conv([spread[0], spread[1], spread[3]], bias, plane);
        self.add(FoldDepth, &[images, spread[2]])
    }

    pub fn log_softmax(&mut self, x: Wire) -> Wire {
        let largest = self.reduce(Reduction::Max, x, &[-1]);
        let shifted = self.binary(Binary::Sub, x, largest);
        let powers = self.unary(Unary::Exp, shifted);
        let total = self.reduce(Reduction::Sum, powers, &[-1]);
        let logarithm = self.unary(Unary::Log, total);
        self.binary(Binary::Sub, shifted, logarithm)
    }
}
