//! Filters that read at most two source pixels along each axis, however much they shrink.
//! Only the rows and columns that they touch are kept.

use image::{ImageBuffer, Pixel, Primitive, Rgb, RgbImage};

use super::{Job, Resized};
use crate::Result;
use crate::decode::Rows;
use crate::geometry::Span;

/// Where the output's pixels fall among the source's.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Grid {
    Nearest,
    TopLeft,
    Corners,
    Centers,
}

/// An output pixel, as a mix of two pixels.
#[derive(Clone, Copy)]
struct Tap {
    pixels: [usize; 2],
    second_share: f32,
}

pub(super) fn resize(job: Job, grid: Grid) -> Result<Resized> {
    let Job { source, header, spans, request, truncate } = job;
    // The taps, the lists of pixels and the buffers for a row.
    let per_axis = |span: Span| 128 * u64::from(span.count) + 32 * (span.length as u64 + 2);
    job.reserve(per_axis(spans[0]) + per_axis(spans[1]) + 3 * u64::from(header.size.width))?;
    let [(columns, across), (rows, down)] = spans.map(|span| taps(span, grid));
    let (is_copy, is_whole) = (is_identity(&across) && is_identity(&down), truncate || grid == Grid::Nearest);
    let interpolated =
        if is_copy { 0 } else { across.len() as u64 * down.len() as u64 * if is_whole { 3 } else { 12 } };
    job.reserve(job.upright_bytes(columns.len() as u64 * rows.len() as u64) + interpolated)?;
    let sides = [header.size.width as usize, header.size.height as usize];
    let [columns, rows] = header
        .orientation
        .to_stored([columns, rows], |pixels, axis| pixels.iter().rev().map(|pixel| sides[axis] - 1 - pixel).collect());
    let kept =
        header.orientation.apply(source.decode(header, request, |stream| gather(stream, sides[0], &columns, &rows))?);

    Ok(if is_copy {
        Resized::Whole(kept)
    } else if is_whole {
        Resized::Whole(interpolate(&kept, &across, &down, whole_part))
    } else {
        Resized::Fractional(interpolate(&kept, &across, &down, |level| level))
    })
}

fn is_identity(taps: &[Tap]) -> bool {
    taps.iter().enumerate().all(|(index, tap)| tap.pixels == [index; 2])
}

/// Floats this large have no bits for a fraction, so the sum is rounded. Unlike a cast, this vectorises.
fn whole_part(level: f32) -> u8 {
    // A shade under a half, so that a level which is whole in exact arithmetic does not drop to the one below.
    (level - 0.4999 + 12_582_912.0).to_bits() as u8
}

/// The source pixels that a span reads, in order, and its taps as indices into that list.
fn taps(span: Span, grid: Grid) -> (Vec<usize>, Vec<Tap>) {
    // Staying inside the span gives what cropping and then resizing would.
    let (first, last) = (span.start.floor(), (span.end() - 1e-6).ceil() - 1.0);
    let position = |index: f64| match grid {
        Grid::Nearest => (span.start + (index + 0.5) * span.length / f64::from(span.count)).floor(),
        Grid::TopLeft => span.start + index * span.scale(),
        Grid::Corners => span.start + index * (span.length - 1.0).max(0.0) / f64::from((span.count - 1).max(1)),
        Grid::Centers => span.start + (index + 0.5) * span.scale() - 0.5,
    };
    let positions: Vec<f64> = (0..span.count).map(|index| position(index.into()).min(last).max(first)).collect();
    let neighbours = |position: &f64| [position.floor() as usize, position.ceil() as usize];
    let mut pixels: Vec<usize> = positions.iter().flat_map(neighbours).collect();
    pixels.sort_unstable();
    pixels.dedup();
    // Keeping a whole row is quicker than picking most of its pixels.
    if grid != Grid::Nearest && pixels.len() * 4 > span.length as usize * 3 {
        pixels = (first as usize..=last as usize).collect();
    }
    let tap = |position: &f64| Tap {
        pixels: neighbours(position).map(|pixel| pixels.partition_point(|&kept| kept < pixel)),
        second_share: position.fract() as f32,
    };
    let taps = positions.iter().map(tap).collect();
    (pixels, taps)
}

fn gather(stream: &mut dyn Rows, width: usize, columns: &[usize], rows: &[usize]) -> Result<RgbImage> {
    let mut kept = RgbImage::new(columns.len() as u32, rows.len() as u32);
    let mut line = vec![[0; 3]; width];
    let mut next_row = 0;
    for (&row, kept) in rows.iter().zip(kept.chunks_exact_mut(columns.len() * 3)) {
        stream.skip(row - next_row)?;
        next_row = row + 1;
        if columns.len() == width {
            stream.read(kept)?;
            continue;
        }
        stream.read(line.as_flattened_mut())?;
        for (pixel, &column) in kept.as_chunks_mut().0.iter_mut().zip(columns) {
            *pixel = line[column];
        }
    }
    Ok(kept)
}

fn interpolate<L: Primitive>(
    kept: &RgbImage,
    across: &[Tap],
    down: &[Tap],
    finish: impl Fn(f32) -> L,
) -> ImageBuffer<Rgb<L>, Vec<L>>
where
    Rgb<L>: Pixel<Subpixel = L>,
{
    // This form, unlike a weighted sum, leaves a flat colour exactly as it is.
    let mix = |first: f32, second: f32, share: f32| first + (second - first) * share;
    let rows: Vec<&[u8]> = kept.chunks_exact(kept.width() as usize * 3).collect();
    let mut output = ImageBuffer::new(across.len() as u32, down.len() as u32);
    let (mut wide, mut narrow) = (vec![[0.0; 3]; kept.width() as usize], vec![[0.0; 3]; across.len()]);
    for (tap, output) in down.iter().zip(output.chunks_exact_mut(across.len() * 3)) {
        let [top, bottom] = tap.pixels.map(|row| rows[row]);
        for ((level, &top), &bottom) in wide.as_flattened_mut().iter_mut().zip(top).zip(bottom) {
            *level = mix(top.into(), bottom.into(), tap.second_share);
        }
        for (pixel, tap) in narrow.iter_mut().zip(across) {
            let (left, right) = (wide[tap.pixels[0]], wide[tap.pixels[1]]);
            *pixel = std::array::from_fn(|c| mix(left[c], right[c], tap.second_share));
        }
        output.iter_mut().zip(narrow.as_flattened()).for_each(|(output, &level)| *output = finish(level));
    }
    output
}
