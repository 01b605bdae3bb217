//! Functions of a pixel's three channels, by way of hue, saturation and value.

use super::cast::cast;
use super::prelude::*;

/// `(pixels, amount?)`. A hue is a fraction of a turn.
#[derive(Clone, Copy)]
pub(crate) enum Colour {
    RgbToHsv,
    HsvToRgb,
    /// Adds the amount to the hue.
    TurnHue,
    /// Multiplies the saturation by the amount.
    Saturate,
}

/// The hue, the range of the three channels, and the largest.
fn from_rgb([red, green, blue]: [f64; 3]) -> [f64; 3] {
    let value = red.max(green).max(blue);
    let chroma = value - red.min(green).min(blue);
    let sixths = match value {
        _ if chroma == 0.0 => 0.0,
        _ if red == value => (green - blue) / chroma,
        _ if green == value => (blue - red) / chroma + 2.0,
        _ => (red - green) / chroma + 4.0,
    };
    [(sixths / 6.0).rem_euclid(1.0), chroma, value]
}

fn to_rgb([hue, chroma, value]: [f64; 3]) -> [f64; 3] {
    let distance = |sixths: f64| (6.0 * hue - sixths).abs();
    [distance(3.0) - 1.0, 2.0 - distance(2.0), 2.0 - distance(4.0)]
        .map(|share| value - chroma * (1.0 - share.clamp(0.0, 1.0)))
}

impl Colour {
    fn of(self, pixel: [f64; 3], amount: f64) -> [f64; 3] {
        let [hue, chroma, value] = from_rgb(pixel);
        let saturation = if value > 0.0 { chroma / value } else { 0.0 };
        match self {
            Self::RgbToHsv => [hue, saturation, value],
            Self::HsvToRgb => to_rgb([pixel[0], pixel[1] * pixel[2], pixel[2]]),
            Self::TurnHue => to_rgb([(hue + amount).rem_euclid(1.0), chroma, value]),
            Self::Saturate => to_rgb([hue, (saturation * amount).clamp(0.0, 1.0) * value, value]),
        }
    }
}

impl Op for Colour {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let (given, amount) = (inputs.get(0)?, inputs.optional(1).map_or(Ok(0.0), Tensor::number)?);
        ensure!(given.depth()? == 3, "a pixel must have three channels");
        let x = if given.dtype() == DType::F16 { &cast(cx, given, DType::F32)? } else { given };
        let y = with_type!(x.dtype(), T in [f32, f64] => {
            let pixels = x.as_slice::<T>()?.as_chunks::<3>().0.iter();
            generate(cx, x.shape(), pixels.flat_map(|pixel| self.of(pixel.map(T::to_f64), amount)).map(T::from_f64))?
        });
        one(cast(cx, &y, given.dtype())?)
    }
}
