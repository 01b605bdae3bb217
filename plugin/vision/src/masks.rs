//! An object's mask, as a mix of the prototypes that all objects share.

use std::ops::Range;

use crate::{Error, Object, Rect, Reserve, Result, Table, Tensor, sigmoid};

/// Masks may take this many products in one call, which is a second or two of work.
const MAX_PRODUCTS: usize = 1 << 31;

/// The cells of the prototypes' grid that an object's box touches.
#[derive(Clone, Debug, PartialEq)]
pub struct Mask {
    /// From 0 to 1 across the model's input.
    pub area: Rect,
    pub width: usize,
    pub height: usize,
    pub probabilities: Vec<f32>,
}

pub struct Prototypes<'a> {
    tensor: &'a dyn Tensor,
    width: usize,
    height: usize,
    count: usize,
    is_planar: bool,
}

impl<'a> Prototypes<'a> {
    /// The tensor is `[1, height, width, count]`, or if it is planar, `[1, count, height, width]`.
    pub fn new(tensor: &'a dyn Tensor, is_planar: bool) -> Result<Self> {
        match (tensor.shape(), is_planar) {
            (&[1, height, width, count], false) | (&[1, count, height, width], true)
                if !tensor.shape().contains(&0) =>
            {
                Ok(Self { tensor, width, height, count, is_planar })
            }
            (shape, _) => Err(Error::Shape(format!("the shape {shape:?} is not that of one image's mask prototypes"))),
        }
    }

    /// The mask of each object, whose last values in `boxes` are the prototypes' weights.
    pub fn masks(&self, boxes: Table, objects: &[Object], reserve: Reserve) -> Result<Vec<Mask>> {
        let columns = boxes.span("the masks' weights", boxes.columns.saturating_sub(self.count), self.count)?;
        let windows = objects.iter().map(|object| self.window(object.rect));
        let cells = windows.map(|[across, down]| across.len() * down.len()).fold(0, usize::saturating_add);
        if cells.saturating_mul(self.count) > MAX_PRODUCTS {
            let count = self.count;
            return Err(Error::Limit(format!("masks of {cells} cells from {count} prototypes are too much work")));
        }
        // The cells, and the reply that they are copied to, which doubles as it grows.
        reserve(4 * (4 * cells + (self.width + 1) * self.count))?;
        let mut weights = vec![0.0; self.count];
        let mask = |object: &Object| {
            boxes.read(object.candidate, columns.start, &mut weights);
            self.mix(&weights, self.window(object.rect))
        };
        Ok(objects.iter().map(mask).collect())
    }

    /// One cell or more along each axis.
    fn window(&self, [x, y, width, height]: Rect) -> [Range<usize>; 2] {
        [(x, width, self.width), (y, height, self.height)].map(|(start, length, cells)| {
            let first = ((start * cells as f32) as usize).min(cells - 1);
            first..(((start + length) * cells as f32).ceil() as usize).clamp(first + 1, cells)
        })
    }

    fn mix(&self, weights: &[f32], [across, down]: [Range<usize>; 2]) -> Mask {
        let (width, height) = (across.len(), down.len());
        let mut logits = vec![0.0; width * height];
        let mut line = vec![0.0; if self.is_planar { width } else { width * self.count }];
        for (row, logits) in down.clone().zip(logits.chunks_exact_mut(width)) {
            let first = row * self.width + across.start;
            if self.is_planar {
                for (plane, weight) in weights.iter().enumerate() {
                    self.tensor.read(plane * self.width * self.height + first, &mut line);
                    logits.iter_mut().zip(&line).for_each(|(logit, value)| *logit += weight * value);
                }
            } else {
                self.tensor.read(first * self.count, &mut line);
                for (logit, values) in logits.iter_mut().zip(line.chunks_exact(self.count)) {
                    *logit = values.iter().zip(weights).map(|(value, weight)| value * weight).sum();
                }
            }
        }
        let [columns, rows] = [self.width as f32, self.height as f32];
        let area =
            [across.start as f32 / columns, down.start as f32 / rows, width as f32 / columns, height as f32 / rows];
        Mask { area, width, height, probabilities: logits.into_iter().map(sigmoid).collect() }
    }
}
