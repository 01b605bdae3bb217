//! From a source's rows to the upright, resized picture.

mod convolve;
mod sample;

use fast_image_resize::FilterType;
use image::{Rgb32FImage, RgbImage};

use crate::Result;
use crate::decode::{Header, Request, Source};
use crate::geometry::Span;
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

/// A reduced JPEG keeps at least this many pixels for each one of the output, which leaves the filter enough to
/// stay within about one level of its full-scale result.
const MIN_OVERSAMPLING: f64 = 1.6;

#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    pub source: Source<'a>,
    pub header: Header,
    /// Along the upright x and y axes.
    pub spans: [Span; 2],
    pub request: Request,
    /// Whether to drop the fractions of interpolated levels.
    pub truncate: bool,
}

pub(crate) fn resize(job: Job, filter: Filter) -> Result<Resized> {
    let Job { source, spans, request, .. } = job;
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
            let fits = |factor: &u32| spans.iter().all(|span| span.reduced(*factor).scale() >= MIN_OVERSAMPLING);
            convolve(Kernel::Smooth, source.reductions().iter().copied().find(fits).unwrap_or(1))
        }
    }
}
