//! The last stage of an SSD detector: boxes are decoded against their anchors, then thinned out.

use super::prelude::*;
use super::search::{float_key, keep_top};
use super::suppression::{Corners, Detection, Suppression, boxes, intersection_over_union, suppress_by_class};

/// `(box encodings, class scores, anchors)` to `(boxes, classes, scores, count)`.
pub(crate) struct DecodeDetections {
    pub most: usize,
    pub classes: usize,
    pub classes_per_box: usize,
    /// With a number here, each class is suppressed on its own. Otherwise a box competes with its best score.
    pub most_per_class: Option<usize>,
    pub score_threshold: f32,
    pub overlap_threshold: f32,
    /// What the encodings of y, x, height and width were multiplied by.
    pub scales: [f32; 4],
}

impl DecodeDetections {
    fn decode(&self, encoding: &[f32], &[y, x, height, width]: &Corners) -> Corners {
        let step = |at: usize| f64::from(encoding[at]) / f64::from(self.scales[at]);
        let centre = |at: usize, origin: f32, len: f32| (step(at) * f64::from(len) + f64::from(origin)) as f32;
        let half = |at: usize, len: f32| (0.5 * step(at).exp() * f64::from(len)) as f32;
        let (y, x, dy, dx) = (centre(0, y, height), centre(1, x, width), half(2, height), half(3, width));
        [y - dy, x - dx, y + dy, x + dx]
    }
}

impl Op for DecodeDetections {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [encodings, scores, anchors] = inputs.first()?;
        let ([_, count, encoded], columns) = (encodings.dims()?, scores.depth()?);
        encodings.expect_shape(&[1, count, encoded.max(4)])?;
        scores.expect_shape(&[1, count, columns])?;
        anchors.expect_shape(&[count, 4])?;
        let background = columns.checked_sub(self.classes).filter(|&extra| extra <= 1);
        let background =
            background.ok_or_else(|| error!("{columns} scores a box do not suit {} classes", self.classes))?;
        let room = volume(&[self.most, self.classes_per_box])?;
        let _working = cx.arena.reserve(2 * room * size_of::<Detection>() + columns * size_of::<usize>())?;

        let (encodings, scores, anchors) = (encodings.as_slice::<f32>()?, scores.as_slice::<f32>()?, boxes(anchors)?);
        // Few boxes pass the score threshold, so only those are decoded.
        let corners = |at: usize| self.decode(&encodings[at * encoded..], &anchors[at]);
        let row = |at: usize| &scores[at * columns + background..][..self.classes];
        let rule = Suppression {
            most: self.most_per_class.unwrap_or(self.most),
            score_floor: self.score_threshold.next_down(),
            overlap_ceiling: self.overlap_threshold,
            sigma: 0.0,
        };
        let mut slots = Vec::new();
        let valid = if self.most_per_class.is_some() {
            let sizes = [count, self.classes, self.most];
            slots = suppress_by_class(cx, &rule, sizes, &|at, _| corners(at), &|at, class| row(at)[class])?;
            slots.len()
        } else {
            let best = (0..count).map(|at| row(at).iter().copied().fold(f32::NEG_INFINITY, f32::max));
            let kept = rule.select(cx, best, &|a, b| intersection_over_union(&corners(a), &corners(b)))?;
            for (place, at) in kept.iter().map(|kept| kept.index).enumerate() {
                let mut classes = (0..self.classes).collect();
                cx.check_deadline()?;
                keep_top(cx, &mut classes, self.classes_per_box, |class| float_key(row(at)[class]))?;
                slots.resize(place * self.classes_per_box, Detection { corners: [0.0; 4], class: 0, score: 0.0 });
                slots.extend(classes.into_iter().map(|class| Detection {
                    corners: corners(at),
                    class,
                    score: row(at)[class],
                }));
            }
            kept.len()
        };
        Ok(tvec![
            cx.arena.collect(&[1, room, 4], slots.iter().flat_map(|found| found.corners))?.into(),
            cx.arena.collect(&[1, room], slots.iter().map(|found| found.class as f32))?.into(),
            cx.arena.collect(&[1, room], slots.iter().map(|found| found.score))?.into(),
            cx.arena.filled(&[1], valid as f32)?.into(),
        ])
    }
}
