//! Antialiased filters, one axis at a time on fast_image_resize's SIMD kernels.
//! The first pass takes the source in bands that stay in the cache.

use std::ops::Range;

use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::U8x3;
use fast_image_resize::{Filter, FilterType, ResizeAlg, ResizeOptions, Resizer};
use image::RgbImage;

use super::Job;
use crate::decode::Rows;
use crate::geometry::Span;
use crate::{Error, Result, Size};

/// Source rows in a band, besides those that the filter reaches above and below it.
const BAND: usize = 64;

#[derive(Clone, Copy)]
pub(super) enum Kernel {
    Smooth,
    Pillow(FilterType),
}

/// The resize of one axis.
#[derive(Clone, Copy)]
struct Pass {
    span: Span,
    filter: FilterType,
}

pub(super) fn resize(job: Job, kernel: Kernel) -> Result<RgbImage> {
    let Job { source, header, spans, request, .. } = job;
    let sides = [header.size.width, header.size.height];
    let [across, down] = header.orientation.to_stored(spans, |span, axis| span.mirrored(sides[axis])).map(|span| {
        let filter = match kernel {
            Kernel::Pillow(filter) => filter,
            Kernel::Smooth if request.reduction > 1 && span.reduced(request.reduction).scale() < 2.25 => {
                crisper_mitchell()
            }
            Kernel::Smooth if span.scale() > 1.0 => FilterType::Mitchell,
            Kernel::Smooth => FilterType::CatmullRom,
        };
        Pass { span: span.reduced(request.reduction), filter }
    });
    let size = Size::new(sides[0].div_ceil(request.reduction), sides[1].div_ceil(request.reduction));
    // Going down first is faster. Pillow goes across first, and its rounding between the passes depends on that.
    let across_first = matches!(kernel, Kernel::Pillow(_)) && !header.orientation.transposes;
    let between =
        if across_first { Size::new(across.span.count, size.height) } else { Size::new(size.width, down.span.count) };
    between.check("the image, half resized,", request.max_pixels)?;

    let mut output = RgbImage::new(across.span.count, down.span.count);
    if across_first {
        let rows = down.reach(size.height);
        let narrowed = source.decode(request, |stream| across_in_bands(stream, size, across, rows.clone()))?;
        down.skipping(rows.start).down(&narrowed, narrowed.width(), &mut output)?;
    } else {
        let shortened = source.decode(request, |stream| down_in_bands(stream, size, down))?;
        across.across(&shortened, size.width, &mut output)?;
    }
    Ok(header.orientation.apply(output))
}

/// Decoding at a reduced scale blurs, as a box filter would. Where that shows, this cubic and the box together come
/// closest to Mitchell's: its variance, B / 3, is less by that of a box about two thirds of a pixel wide.
fn crisper_mitchell() -> FilterType {
    const B: f64 = 0.22;
    const C: f64 = 0.36;
    let cubic = |x: f64| match x.abs() {
        x @ ..1.0 => ((12.0 - 9.0 * B - 6.0 * C) * x + 12.0 * B + 6.0 * C - 18.0) * x * x + 6.0 - 2.0 * B,
        x @ ..2.0 => (((-B - 6.0 * C) * x + 6.0 * B + 30.0 * C) * x - 12.0 * B - 48.0 * C) * x + 8.0 * B + 24.0 * C,
        _ => 0.0,
    };
    Filter::new("crisper Mitchell", cubic, 2.0).map_or(FilterType::Mitchell, FilterType::Custom)
}

fn across_in_bands(stream: &mut dyn Rows, size: Size, pass: Pass, rows: Range<usize>) -> Result<RgbImage> {
    let (row_bytes, output_row_bytes) = (size.width as usize * 3, pass.span.count as usize * 3);
    let mut output = RgbImage::new(pass.span.count, rows.len() as u32);
    let mut band = Vec::new();
    stream.skip(rows.start)?;
    for output in output.chunks_mut(BAND * output_row_bytes) {
        band.resize(output.len() / output_row_bytes * row_bytes, 0);
        stream.read(&mut band)?;
        pass.across(&band, size.width, output)?;
    }
    Ok(output)
}

fn down_in_bands(stream: &mut dyn Rows, size: Size, pass: Pass) -> Result<RgbImage> {
    let (row_bytes, scale) = (size.width as usize * 3, pass.span.scale());
    let output_rows = ((BAND as f64 / scale) as usize).clamp(1, pass.span.count as usize);
    let mut output = RgbImage::new(size.width, pass.span.count);
    // Growing the band would touch fresh pages, and each of those costs more than filtering it does.
    let most_rows = ((output_rows as f64 * scale + 2.0 * pass.radius()) as usize + 2).min(size.height as usize);
    let (mut band, mut held) = (Vec::with_capacity(most_rows * row_bytes), 0..0usize);
    for (index, output) in output.chunks_mut(output_rows * row_bytes).enumerate() {
        let (start, count) = (pass.span.start + (index * output_rows) as f64 * scale, output.len() / row_bytes);
        let part = Pass { span: Span { start, length: count as f64 * scale, count: count as u32, offset: 0 }, ..pass };
        let wanted = part.reach(size.height);
        let shared = held.end.saturating_sub(wanted.start);
        band.copy_within((held.len() - shared) * row_bytes.., 0);
        band.resize(wanted.len() * row_bytes, 0);
        stream.skip(wanted.start.saturating_sub(held.end))?;
        stream.read(&mut band[shared * row_bytes..])?;
        part.skipping(wanted.start).down(&band, size.width, output)?;
        held = wanted;
    }
    Ok(output)
}

impl Pass {
    /// In source pixels.
    fn radius(self) -> f64 {
        self.span.scale().max(1.0) * if self.filter == FilterType::Lanczos3 { 3.0 } else { 2.0 }
    }

    /// The pixels that the filter may read, of a source `side` pixels long.
    fn reach(self, side: u32) -> Range<usize> {
        let radius = self.radius();
        (self.span.start - radius).floor() as usize..((self.span.end() + radius).ceil() as usize).min(side as usize)
    }

    /// The same pass over a source that lacks its first `pixels`.
    fn skipping(self, pixels: usize) -> Self {
        Self { span: Span { start: self.span.start - pixels as f64, ..self.span }, ..self }
    }

    fn across(self, source: &[u8], width: u32, output: &mut [u8]) -> Result<()> {
        let height = (source.len() / 3 / width as usize) as u32;
        let crop = ResizeOptions::new().crop(self.span.start, 0.0, self.length_within(width), height.into());
        self.run(source, Size::new(width, height), output, Size::new(self.span.count, height), crop)
    }

    fn down(self, source: &[u8], width: u32, output: &mut [u8]) -> Result<()> {
        let height = (source.len() / 3 / width as usize) as u32;
        let crop = ResizeOptions::new().crop(0.0, self.span.start, width.into(), self.length_within(height));
        self.run(source, Size::new(width, height), output, Size::new(width, self.span.count), crop)
    }

    /// The resizer refuses a span that rounding has pushed the least bit over the edge.
    fn length_within(self, side: u32) -> f64 {
        if self.span.end() > side.into() { f64::from(side) - self.span.start - 1e-9 } else { self.span.length }
    }

    fn run(self, source: &[u8], from: Size, output: &mut [u8], to: Size, crop: ResizeOptions) -> Result<()> {
        let failed = |error: &dyn std::error::Error| Error::Resizing(error.to_string());
        let source = TypedImageRef::<U8x3>::from_buffer(from.width, from.height, source).map_err(|e| failed(&e))?;
        let mut output = TypedImage::<U8x3>::from_buffer(to.width, to.height, output).map_err(|e| failed(&e))?;
        let options = crop.resize_alg(ResizeAlg::Convolution(self.filter)).use_alpha(false);
        Resizer::new().resize_typed(&source, &mut output, &options).map_err(|e| failed(&e))
    }
}
