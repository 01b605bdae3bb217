//! From a source's rows to the upright, resized picture.

mod convolve;
mod sample;

use fast_image_resize::FilterType;
use image::{Rgb32FImage, RgbImage};

use crate::decode::{Header, Orientation, Request, Source};
use crate::geometry::Span;
use crate::{Result, Size};
use convolve::Kernel;
use sample::Grid;

/// How pixels are resampled. A model does best with the filter that it was trained with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Filter {
    /// Antialiased and cubic: Mitchell to shrink, Catmull-Rom to enlarge. A large JPEG is decoded at a reduced scale.
    #[default]
    Smooth,
    /// `tf.image.resize(method="nearest")` and Pillow's `NEAREST`.
    Nearest,
    /// `tf.compat.v1.image.resize_bilinear`.
    Tf1Bilinear,
    /// The same with `align_corners=True`.
    Tf1AlignCorners,
    /// `tf.image.resize` and OpenCV's `INTER_LINEAR`.
    Tf2Bilinear,
    PillowBilinear,
    PillowBicubic,
    PillowLanczos,
}

/// Levels run from 0 to 255. TensorFlow keeps the fractions that interpolation gives, and Pillow rounds them.
pub(crate) enum Resized {
    Whole(RgbImage),
    Fractional(Rgb32FImage),
}

/// A reduced JPEG keeps at least this many samples of each component for each pixel of the output, which leaves the
/// filter enough to stay within about one level of its full-scale result.
const MIN_OVERSAMPLING: f64 = 1.6;

#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    pub source: Source<'a>,
    pub header: Header,
    /// Along the upright x and y axes.
    pub spans: [Span; 2],
    pub request: Request<'a>,
    /// Whether to drop the fractions of interpolated levels.
    pub truncate: bool,
}

impl Job<'_> {
    fn reserve(self, bytes: u64) -> Result<()> {
        let size = Size::new(self.spans[0].count, self.spans[1].count);
        self.request.limits.take(bytes, format_args!("resize the {} to {size}", self.header))
    }

    /// The memory for an RGB image as it is stored, and for its upright copy.
    fn upright_bytes(self, pixels: u64) -> u64 {
        pixels * if self.header.orientation == Orientation::UPRIGHT { 3 } else { 6 }
    }
}

pub(crate) fn resize(job: Job, filter: Filter) -> Result<Resized> {
    let Job { header, spans, request, .. } = job;
    let sample = |grid| sample::resize(job, grid);
    let convolve = |kernel, reduction| {
        convolve::resize(Job { request: Request { reduction, ..request }, ..job }, kernel).map(Resized::Whole)
    };
    if spans.iter().all(|span| span.scale() == 1.0 && span.start.fract() == 0.0) {
        return sample(Grid::Nearest);
    }
    match filter {
        Filter::Nearest => sample(Grid::Nearest),
        Filter::Tf1Bilinear => sample(Grid::TopLeft),
        Filter::Tf1AlignCorners => sample(Grid::Corners),
        Filter::Tf2Bilinear => sample(Grid::Centers),
        Filter::PillowBilinear => convolve(Kernel::Pillow(FilterType::Bilinear), 1),
        Filter::PillowBicubic => convolve(Kernel::Pillow(FilterType::CatmullRom), 1),
        Filter::PillowLanczos => convolve(Kernel::Pillow(FilterType::Lanczos3), 1),
        Filter::Smooth => {
            let fits =
                |sample: &[u32; 2]| (0..2).all(|axis| spans[axis].reduced(sample[axis]).scale() >= MIN_OVERSAMPLING);
            convolve(
                Kernel::Smooth,
                header.reductions().find(|(_, sample)| fits(sample)).map_or(1, |(factor, _)| factor),
            )
        }
    }
}
