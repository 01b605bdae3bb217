//! From a landmark model's outputs to points.

use crate::{Error, Point, Rect, Reserve, Result, Tensor, sigmoid};

/// A heat map is searched this many cells to each side of a point, and trusted if one of them is this likely.
const REACH: usize = 3;
const MIN_CONFIDENCE: f32 = 0.5;

/// Reads `count` points that share a tensor's values equally: `x` and `y`, then perhaps `z`, then perhaps the logit of
/// being in sight. The first two are divided by `sides`, and `z` by the first of those.
pub fn landmarks(tensor: &dyn Tensor, count: usize, sides: [f32; 2], reserve: Reserve) -> Result<Vec<Point>> {
    let len = if tensor.shape().contains(&0) { 0 } else { tensor.shape().iter().product() };
    let Some(stride) = len.checked_div(count).filter(|&stride| stride >= 2 && stride * count == len) else {
        return Err(Error::Shape(format!("{len} values are not {count} points of 2 values or more")));
    };
    reserve(count * size_of::<Point>())?;
    let point = |index| {
        let mut values = [0.0, 0.0, 0.0, f32::INFINITY];
        tensor.read(index * stride, &mut values[..stride.min(4)]);
        let [x, y, z, logit] = values;
        [x / sides[0], y / sides[1], z / sides[0], if stride < 4 { 1.0 } else { sigmoid(logit) }]
    };
    Ok((0..count).map(point).collect())
}

/// Moves each point, from 0 to 1 across the heat map, to the centre of mass of the cells around it. The map has the
/// shape `[1, height, width, points]`, and holds logits.
pub fn refine(points: &mut [Point], heat_map: &dyn Tensor) -> Result<()> {
    let (shape, count) = (heat_map.shape(), points.len());
    let (height, width) = match *shape {
        [1, height, width, layers] if layers == count => (height, width),
        _ => return Err(Error::Shape(format!("the shape {shape:?} is not that of a heat map of {count} points"))),
    };
    let around = |at: f32, cells: usize| {
        let cell = usize::try_from((at * cells as f32) as isize).ok().filter(|&cell| cell < cells)?;
        Some(cell.saturating_sub(REACH)..(cell + REACH + 1).min(cells))
    };
    for (layer, [x, y, ..]) in points.iter_mut().enumerate() {
        let Some((columns, rows)) = around(*x, width).zip(around(*y, height)) else { continue };
        let (mut total, mut best, mut sums, mut logit) = (0.0, 0f32, [0.0; 2], [0.0]);
        for (row, column) in rows.flat_map(|row| columns.clone().map(move |column| (row, column))) {
            heat_map.read((row * width + column) * count + layer, &mut logit);
            let confidence = sigmoid(logit[0]);
            (total, best) = (total + confidence, best.max(confidence));
            sums = [sums[0] + column as f32 * confidence, sums[1] + row as f32 * confidence];
        }
        if best >= MIN_CONFIDENCE && total > 0.0 {
            [*x, *y] = [sums[0] / total / width as f32, sums[1] / total / height as f32];
        }
    }
    Ok(())
}

/// The smallest rectangle around some points.
pub fn bounds(points: &[Point]) -> Rect {
    let [(left, right), (top, bottom)] = [0, 1].map(|axis| {
        let values = points.iter().map(|point| point[axis]);
        values.fold((f32::INFINITY, f32::NEG_INFINITY), |(low, high), at| (low.min(at), high.max(at)))
    });
    [left, top, right - left, bottom - top]
}
