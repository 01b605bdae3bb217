//! Turns a dilated transposed convolution, for which there is no kernel, into a plain dilated one.

use super::Sliding;
use super::prelude::*;

/// `(x, HWOI weights, output shape)`: the pixels a stride apart among zeros. Sliding the mirrored filter over that,
/// with no padding and a stride of one, gives the transposed convolution.
pub(crate) struct SpreadPixels(pub Sliding);

impl Op for SpreadPixels {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let ([x, weights, wanted], Sliding { stride, dilation, .. }) = (inputs.first()?, self.0);
        let ([batch, height, width, channels], [down, across, outputs, _]) = (x.dims()?, weights.dims()?);
        let wanted = wanted.to_shape()?;
        let [_, rows, columns, depth] = wanted[..] else { bail!("{wanted:?} is not the shape of an image") };
        ensure!(depth == outputs, "the filter gives {outputs} channels, not {depth}");
        let (source, padding) = self.0.place([rows, columns], [down, across])?;
        ensure!(source == [height, width], "an output of {wanted:?} needs an input of {source:?} pixels");
        let margins = [(down - 1) * dilation[0], (across - 1) * dilation[1]];
        let mut y = cx.arena.zeros(x.dtype(), &[batch, rows + margins[0], columns + margins[1], channels])?;
        let mut places = Layout::dense(y.shape());
        for axis in 0..2 {
            let end = |start: &usize| start + source[axis].saturating_sub(1) * stride[axis];
            let start = margins[axis].checked_sub(padding[axis]).filter(|start| end(start) < y.shape()[axis + 1]);
            let start = start.ok_or_else(|| error!(Unsupported, "the padding is wider than the dilated filter"))?;
            places = places.narrow(axis + 1, start, source[axis], stride[axis] as isize);
        }
        Layout::dense(x.shape()).copy(x, &places, &mut y)?;
        one(y)
    }
}
