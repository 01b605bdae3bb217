//! From a detector's raw outputs to candidates.

use std::ops::Range;

use crate::{Error, MAX_CANDIDATES, Object, Reserve, Result, Table, sigmoid};

/// Positions from 0 to 1 stay below this, even where they reach past the input. Positions in pixels do not.
const MAX_NORMALIZED: f32 = 4.0;

/// What the first four values of a candidate are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BoxOrder {
    /// The centre, then the size.
    Xywh,
    /// The same with `y` first, also in the keypoints.
    Yxhw,
    /// Left, top, right, bottom.
    Xyxy,
}

/// What makes a score a probability.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activation {
    None,
    Sigmoid,
    /// A sigmoid, if any candidate's best score is negative. Most of a detector's logits are.
    Unknown,
}

/// How a candidate's class is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Classes {
    /// A score for each of so many classes.
    Scores(usize),
    /// The same, each to be multiplied by the value before them.
    WithObjectness(usize),
    /// One score, and then the class's number.
    Numbered,
}

/// How a detector's outputs are laid out. Positions come out from 0 to 1 across the model's input.
#[derive(Clone, Copy, Debug)]
pub struct Head<'a> {
    pub order: BoxOrder,
    /// What `x`, `y`, the width and the height are divided by.
    pub scale: [f32; 4],
    /// Whether the boxes, or the keypoints, may turn out to run from 0 to 1 already, and so need no scale.
    pub may_be_normalized: bool,
    /// Whether the width and height are logarithms.
    pub has_log_sizes: bool,
    /// For each candidate, the centre and the size that its values are relative to, as little-endian `f32`. Or none.
    pub anchors: &'a [[[u8; 4]; 4]],
    pub first_score: usize,
    pub classes: Classes,
    pub activation: Activation,
    pub first_keypoint: usize,
    pub keypoints: usize,
    /// A third value is the keypoint's visibility.
    pub values_per_keypoint: usize,
}

impl Head<'_> {
    /// The candidates that score `threshold` or more, or the best [`MAX_CANDIDATES`] of them. Each takes its best class.
    pub fn candidates(&self, boxes: Table, scores: Table, threshold: f32, reserve: Reserve) -> Result<Vec<Object>> {
        let keypoints = self.check(boxes, scores, threshold)?;
        let count = match self.classes {
            Classes::Scores(count) | Classes::WithObjectness(count) => count,
            Classes::Numbered => 1,
        };
        let classes = scores.span("the scores", self.first_score, count)?;
        reserve(scores.rows.saturating_mul(64).saturating_add(8 * (classes.len() + keypoints.len())))?;
        let chosen = self.choose(scores, classes.clone(), threshold)?;
        reserve(Object::memory(chosen.len(), self.keypoints))?;

        let (mut line, mut values) = (vec![0.0; classes.len()], vec![0.0; keypoints.len()]);
        let read = |(candidate, score)| {
            let class = if self.classes == Classes::Numbered {
                scores.get(candidate, classes.end) as u32
            } else {
                scores.read(candidate, classes.start, &mut line);
                arg_max(&line)
            };
            let mut rect = [0.0; 4];
            boxes.read(candidate, 0, &mut rect);
            boxes.read(candidate, keypoints.start, &mut values);
            let point = |values: &[f32]| [values[0], values[1], 0.0, values.get(2).copied().unwrap_or(1.0)];
            let keypoints = values.chunks_exact(self.values_per_keypoint.max(2)).map(point).collect();
            Object { candidate, class, score, rect, keypoints }
        };
        let mut objects: Vec<Object> = chosen.into_iter().map(read).collect();

        let box_scale = self.scale_of(objects.iter().flat_map(|object| object.rect));
        let points = objects.iter().flat_map(|object| &object.keypoints);
        let point_scale = self.scale_of(points.flat_map(|&[x, y, ..]| [x, y]));
        objects.iter_mut().for_each(|object| self.place(object, box_scale, point_scale));
        objects.retain(|Object { rect, .. }| rect.iter().all(|at| at.is_finite()) && rect[2] >= 0.0 && rect[3] >= 0.0);
        Ok(objects)
    }

    /// Gives the columns of the keypoints.
    fn check(&self, boxes: Table, scores: Table, threshold: f32) -> Result<Range<usize>> {
        let (rows, anchors) = (boxes.rows, self.anchors.len());
        if scores.rows != rows {
            return Err(Error::Shape(format!("there are {rows} boxes, but scores for {}", scores.rows)));
        }
        if anchors != 0 && anchors != rows {
            return Err(Error::Shape(format!("there are {rows} boxes, but {anchors} anchors")));
        }
        if threshold.is_nan() || !self.scale.iter().all(|scale| scale.is_normal()) {
            let scale = self.scale;
            return Err(Error::Argument(format!("cannot decode with the threshold {threshold} and scales {scale:?}")));
        }
        if self.keypoints > 0 && self.values_per_keypoint < 2 {
            return Err(Error::Argument(format!("a keypoint has 2 values or more, not {}", self.values_per_keypoint)));
        }
        boxes.span("a box", 0, 4)?;
        boxes.span("the keypoints", self.first_keypoint, self.keypoints.saturating_mul(self.values_per_keypoint))
    }

    /// The rows that pass, with their scores.
    fn choose(&self, scores: Table, classes: Range<usize>, threshold: f32) -> Result<Vec<(usize, f32)>> {
        let objectness = match (self.classes, classes.start.checked_sub(1)) {
            _ if classes.is_empty() => return Err(Error::Argument("a detector has 1 class or more, not 0".into())),
            (Classes::WithObjectness(_), None) => {
                return Err(Error::Argument(
                    "the objectness comes before the scores, so they cannot start at 0".into(),
                ));
            }
            (Classes::WithObjectness(_), column) => column,
            (Classes::Numbered, _) => scores.span("the class", classes.end, 1).map(|_| None)?,
            (Classes::Scores(_), _) => None,
        };
        let best = scores.maxima(classes);
        let is_negative = |score: &f32| score.is_finite() && *score < 0.0;
        let are_logits = self.activation == Activation::Sigmoid
            || self.activation == Activation::Unknown && best.iter().any(is_negative);
        let probability = |score| if are_logits { sigmoid(score) } else { score };
        let score = |(row, best): (usize, f32)| {
            (row, probability(best) * objectness.map_or(1.0, |column| probability(scores.get(row, column))))
        };
        let mut chosen: Vec<_> =
            best.into_iter().enumerate().map(score).filter(|&(_, score)| score >= threshold).collect();
        if chosen.len() > MAX_CANDIDATES {
            chosen.select_nth_unstable_by(MAX_CANDIDATES, |a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
            chosen.truncate(MAX_CANDIDATES);
        }
        Ok(chosen)
    }

    fn scale_of(&self, mut positions: impl Iterator<Item = f32>) -> [f32; 4] {
        let is_in_pixels = |at: f32| at.is_finite() && at.abs() > MAX_NORMALIZED;
        if !self.may_be_normalized || positions.any(is_in_pixels) { self.scale } else { [1.0; 4] }
    }

    /// Turns the values as the model gave them into a rectangle and points.
    fn place(&self, object: &mut Object, box_scale: [f32; 4], point_scale: [f32; 4]) {
        let anchor = self.anchors.get(object.candidate).map(|anchor| anchor.map(f32::from_le_bytes));
        let [anchor_x, anchor_y, anchor_width, anchor_height] = anchor.unwrap_or([0.0, 0.0, 1.0, 1.0]);
        let position = |x: f32, y: f32, scale: [f32; 4]| {
            [anchor_x + x / scale[0] * anchor_width, anchor_y + y / scale[1] * anchor_height]
        };
        let size = |value: f32| if self.has_log_sizes { value.exp() } else { value };
        let [x, y, width, height] = match (self.order, object.rect) {
            (BoxOrder::Xywh, rect) => rect,
            (BoxOrder::Yxhw, [y, x, height, width]) => [x, y, width, height],
            (BoxOrder::Xyxy, [left, top, right, bottom]) => {
                [(left + right) / 2.0, (top + bottom) / 2.0, right - left, bottom - top]
            }
        };
        let [x, y] = position(x, y, box_scale);
        let (width, height) = (size(width / box_scale[2]) * anchor_width, size(height / box_scale[3]) * anchor_height);
        object.rect = [x - width / 2.0, y - height / 2.0, width, height];
        for [x, y, ..] in &mut object.keypoints {
            [*x, *y] = if self.order == BoxOrder::Yxhw {
                position(*y, *x, point_scale)
            } else {
                position(*x, *y, point_scale)
            };
        }
    }
}

/// Ties go to the lower class.
fn arg_max(scores: &[f32]) -> u32 {
    let keep = |best: (u32, f32), (class, &score)| if score > best.1 { (class, score) } else { best };
    (0..).zip(scores).fold((0, f32::NEG_INFINITY), keep).0
}
