//! How a filter slides over an image.

use super::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Padding {
    /// As much as it takes for a stride of one to keep the size, with the odd one at the end.
    Same,
    /// Before and after, for height and width.
    Explicit([[usize; 2]; 2]),
}

impl Padding {
    pub const VALID: Self = Self::Explicit([[0; 2]; 2]);
}

/// For height and width.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Sliding {
    pub stride: [usize; 2],
    pub dilation: [usize; 2],
    pub padding: Padding,
    /// Whether a filter that is too large for the image gives an empty result, instead of an error.
    pub may_overhang: bool,
}

impl Sliding {
    /// Visits every pixel once.
    pub const POINTWISE: Self = Self { stride: [1; 2], dilation: [1; 2], padding: Padding::VALID, may_overhang: false };

    /// The output's height and width, and the padding above and to the left.
    pub fn place(&self, input: [usize; 2], filter: [usize; 2]) -> Result<([usize; 2], [usize; 2])> {
        let along = |axis: usize| {
            let margins = match self.padding {
                Padding::Same => None,
                Padding::Explicit(margins) => Some(margins[axis]),
            };
            let window = [filter[axis], self.stride[axis], self.dilation[axis]];
            match place(input[axis], window, margins) {
                Err(_) if self.may_overhang => place(0, window, None),
                placed => placed,
            }
        };
        let ((height, top), (width, left)) = (along(0)?, along(1)?);
        Ok(([height, width], [top, left]))
    }
}

/// The output's length and the leading padding along one axis. Without margins, the padding is "same".
pub(super) fn place(len: usize, window: [usize; 3], margins: Option<[usize; 2]>) -> Result<(usize, usize)> {
    let [taps, stride, dilation] = window;
    let sane = window.iter().all(|value| (1..=i32::MAX as usize).contains(value));
    ensure!(sane, "a filter of {taps} with stride {stride} and dilation {dilation} is not valid");
    let reach = (taps - 1) * dilation + 1;
    Ok(match margins {
        Some([before, after]) => {
            let room = (before + len + after + stride).checked_sub(reach);
            (room.ok_or_else(|| error!("a filter that spans {reach} does not fit a length of {len}"))? / stride, before)
        }
        None => {
            let count = len.div_ceil(stride);
            (count, (count.saturating_sub(1) * stride + reach).saturating_sub(len) / 2)
        }
    })
}
