//! Antialiased filters, one axis at a time on fast_image_resize's SIMD kernels.
//! The first pass takes the source in bands that stay in the cache.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::{U8x3, U16x3};
use fast_image_resize::{Filter, FilterType, PixelTrait, ResizeAlg, ResizeOptions, Resizer};
use image::RgbImage;

use super::Job;
use crate::decode::Rows;
use crate::geometry::Span;
use crate::{Error, Result, Size};

/// Source rows in a band, besides those that the filter reaches above and below it.
const BAND: usize = 64;
/// A band whose [`clipped_contrast`] is higher is resized again in 16 bits. Below it, clipping costs less than rounding.
const MAX_CLIPPED_CONTRAST: f64 = 4.0;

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
    let size = header.size.reduced(request.reduction);
    // Going down first is faster. Pillow goes across first, and its rounding between the passes depends on that.
    let across_first = matches!(kernel, Kernel::Pillow(_)) && !header.orientation.transposes;
    let between =
        if across_first { Size::new(across.span.count, size.height) } else { Size::new(size.width, down.span.count) };
    between.check("the image, half resized,", request.limits.max_pixels)?;
    let band_rows = if across_first { BAND.min(size.height as usize) } else { down.band(size.height).1 };
    let pixels = Size::new(across.span.count, down.span.count).pixels();
    let buffers = 3 * (between.pixels() + band_rows as u64 * u64::from(size.width));
    job.reserve(job.upright_bytes(pixels) + buffers + across.weight_bytes() + down.weight_bytes())?;

    let output = source.decode(header, request, |stream| {
        let mut output = RgbImage::new(across.span.count, down.span.count);
        if across_first {
            let rows = down.reach(size.height);
            let narrowed = across_in_bands(stream, size, across, rows.clone())?;
            down.skipping(rows.start).down::<U8x3>(&narrowed, narrowed.width(), &mut output)?;
        } else {
            // Pillow clips between the passes too.
            let may_clip = matches!(kernel, Kernel::Pillow(_));
            down_then_across(job, stream, size, [across, down], may_clip, &mut output)?;
        }
        Ok(output)
    })?;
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
        pass.across::<U8x3>(&band, size.width, output)?;
    }
    Ok(output)
}

fn down_then_across(
    job: Job,
    stream: &mut dyn Rows,
    size: Size,
    [across, down]: [Pass; 2],
    may_clip: bool,
    output: &mut [u8],
) -> Result<()> {
    let (row_bytes, output_row_bytes) = (size.width as usize * 3, across.span.count as usize * 3);
    let (count, scale, (output_rows, max_rows)) = (down.span.count as usize, down.span.scale(), down.band(size.height));
    // Rows that have been through the first pass. They gather, so that the second works out its weights once.
    let mut shortened = Vec::with_capacity(count * row_bytes);
    let flush = |shortened: &mut Vec<u8>, output: &mut [u8]| {
        let start = output.len() - shortened.len() / row_bytes * output_row_bytes;
        across.across::<U8x3>(shortened, size.width, &mut output[start..]).map(|()| shortened.clear())
    };
    // Growing the band would touch fresh pages, and each of those costs more than filtering it does.
    let (mut band, mut held) = (Vec::with_capacity(max_rows * row_bytes), 0..0usize);
    let mut wide = None;
    for first in (0..count).step_by(output_rows) {
        let (start, rows) = (down.span.start + first as f64 * scale, output_rows.min(count - first));
        let part = Pass { span: Span { start, length: rows as f64 * scale, count: rows as u32, offset: 0 }, ..down };
        let wanted = part.reach(size.height);
        let shared = held.end.saturating_sub(wanted.start);
        band.copy_within((held.len() - shared) * row_bytes.., 0);
        band.resize(wanted.len() * row_bytes, 0);
        stream.skip(wanted.start.saturating_sub(held.end))?;
        stream.read(&mut band[shared * row_bytes..])?;
        let (part, done) = (part.skipping(wanted.start), shortened.len());
        held = wanted;

        shortened.resize(done + rows * row_bytes, 0);
        part.down::<U8x3>(&band, size.width, &mut shortened[done..])?;
        let step = scale.recip().ceil() as usize * row_bytes;
        if may_clip || clipped_contrast(&shortened[done.saturating_sub(step)..], step) <= MAX_CLIPPED_CONTRAST {
            continue;
        }
        shortened.truncate(done);
        let (above, below) = output.split_at_mut(first * output_row_bytes);
        flush(&mut shortened, above)?;
        let wide = match &mut wide {
            Some(wide) => wide,
            None => wide.insert(Wide::new(
                job,
                [max_rows * row_bytes, output_rows * row_bytes, output_rows * output_row_bytes],
            )?),
        };
        wide.resize(&band, size.width, [across, part], &mut below[..rows * output_row_bytes])?;
    }
    flush(&mut shortened, output)
}

/// A cubic overshoots at an edge, in proportion to its contrast. Next to black or white, 8 bits cut the overshoot off
/// before the second pass can average it with its neighbours. This is the mean contrast between levels `step` apart
/// of which either is black or white: next to nothing in a photo, and high in dithering and line art.
fn clipped_contrast(levels: &[u8], step: usize) -> f64 {
    let is_extreme = |level: u8| level.wrapping_add(1) <= 1;
    let contrast = |(&a, &b): (&u8, &u8)| u16::from(if is_extreme(a) | is_extreme(b) { a.abs_diff(b) } else { 0 });
    let below = levels.get(step..).unwrap_or_default();
    // Short runs keep the sums in 16 bits, which vectorises well. Of a wide band, a sample of them will do.
    let runs = levels.chunks(256).zip(below.chunks(256)).step_by((below.len() >> 12).min(7) | 1);
    let (total, count) = runs.fold((0, 0), |(total, count), (a, b)| {
        (total + u64::from(a.iter().zip(b).map(contrast).sum::<u16>()), count + b.len())
    });
    total as f64 / count.max(1) as f64
}

/// Buffers for a band before, between and after the passes, in 16 bits with room below black and above white.
struct Wide([Vec<u16>; 3]);

impl Wide {
    const STEP: u16 = 128;
    const BLACK: u16 = 128 * Self::STEP;

    fn new(job: Job, lengths: [usize; 3]) -> Result<Self> {
        job.reserve(2 * lengths.iter().sum::<usize>() as u64)?;
        Ok(Self(lengths.map(|length| vec![0; length])))
    }

    fn resize(&mut self, band: &[u8], width: u32, [across, down]: [Pass; 2], output: &mut [u8]) -> Result<()> {
        let [before, between, after] = &mut self.0;
        let (before, after) = (&mut before[..band.len()], &mut after[..output.len()]);
        let between = &mut between[..down.span.count as usize * width as usize * 3];
        before.iter_mut().zip(band).for_each(|(wide, &level)| *wide = Self::BLACK + u16::from(level) * Self::STEP);
        down.down::<U16x3>(cast_slice(before), width, cast_slice_mut(between))?;
        across.across::<U16x3>(cast_slice(between), width, cast_slice_mut(after))?;
        let narrow = |wide: u16| (wide.saturating_sub(Self::BLACK - Self::STEP / 2) / Self::STEP).min(255) as u8;
        output.iter_mut().zip(after).for_each(|(level, wide)| *level = narrow(*wide));
        Ok(())
    }
}

impl Pass {
    /// The rows of output that one band gives, and the most rows that it holds of a source `height` rows tall.
    fn band(self, height: u32) -> (usize, usize) {
        let scale = self.span.scale();
        let output_rows = ((BAND as f64 / scale) as usize).clamp(1, self.span.count as usize);
        (output_rows, ((output_rows as f64 * scale + 2.0 * self.radius()) as usize + 3).min(height as usize))
    }

    /// The resizer holds each weight as a float and as an integer, in a vector for each pixel of output.
    fn weight_bytes(self) -> u64 {
        u64::from(self.span.count) * ((2 * self.radius() as u64 + 3) * 16 + 64)
    }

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

    fn across<P: PixelTrait>(self, source: &[u8], width: u32, output: &mut [u8]) -> Result<()> {
        let height = (source.len() / size_of::<P>() / width as usize) as u32;
        let crop = ResizeOptions::new().crop(self.span.start, 0.0, self.length_within(width), height.into());
        self.run::<P>(source, Size::new(width, height), output, Size::new(self.span.count, height), crop)
    }

    fn down<P: PixelTrait>(self, source: &[u8], width: u32, output: &mut [u8]) -> Result<()> {
        let height = (source.len() / size_of::<P>() / width as usize) as u32;
        let crop = ResizeOptions::new().crop(0.0, self.span.start, width.into(), self.length_within(height));
        self.run::<P>(source, Size::new(width, height), output, Size::new(width, self.span.count), crop)
    }

    /// The resizer refuses a span that rounding has pushed the least bit over the edge.
    fn length_within(self, side: u32) -> f64 {
        if self.span.end() > side.into() { f64::from(side) - self.span.start - 1e-9 } else { self.span.length }
    }

    fn run<P: PixelTrait>(
        self,
        source: &[u8],
        from: Size,
        output: &mut [u8],
        to: Size,
        crop: ResizeOptions,
    ) -> Result<()> {
        let failed = |error: &dyn std::error::Error| Error::Resizing(error.to_string());
        let source = TypedImageRef::<P>::from_buffer(from.width, from.height, source).map_err(|e| failed(&e))?;
        let mut output = TypedImage::<P>::from_buffer(to.width, to.height, output).map_err(|e| failed(&e))?;
        let options = crop.resize_alg(ResizeAlg::Convolution(self.filter)).use_alpha(false);
        Resizer::new().resize_typed(&source, &mut output, &options).map_err(|e| failed(&e))
    }
}
