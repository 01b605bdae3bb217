//! Non-maximum suppression: of boxes that overlap, only the best is kept.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use super::prelude::*;
use super::search::{float_key, keep_top};
use super::shape::indices;

/// `[y1, x1, y2, x2]`, where either corner may come first.
pub(super) type Corners = [f32; 4];

pub(super) fn boxes(x: &Tensor) -> Result<&[Corners]> {
    ensure!(x.depth()? == 4, "a box has four coordinates, got {x:?}");
    Ok(x.as_slice()?.as_chunks().0)
}

pub(super) fn intersection_over_union(a: &Corners, b: &Corners) -> f32 {
    let ordered = |&[y1, x1, y2, x2]: &Corners| [y1.min(y2), x1.min(x2), y1.max(y2), x1.max(x2)];
    let area = |[top, left, bottom, right]: Corners| (bottom - top).max(0.0) * (right - left).max(0.0);
    let (a, b) = (ordered(a), ordered(b));
    let shared = area([a[0].max(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].min(b[3])]);
    if area(a) > 0.0 && area(b) > 0.0 { shared / (area(a) + area(b) - shared) } else { 0.0 }
}

#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub index: usize,
    pub score: f32,
    /// How many of the kept boxes have already had their say on this one.
    compared: usize,
}

impl Ord for Candidate {
    fn cmp(&self, other: &Self) -> Ordering {
        self.score.total_cmp(&other.score).then(other.index.cmp(&self.index))
    }
}

impl PartialOrd for Candidate {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Candidate {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Candidate {}

pub(super) struct Suppression {
    pub most: usize,
    /// Only higher scores count.
    pub score_floor: f32,
    /// Any greater overlap with a kept box removes a candidate.
    pub overlap_ceiling: f32,
    /// If positive, a lesser overlap lowers the candidate's score (soft suppression).
    pub sigma: f32,
}

impl Suppression {
    /// The kept candidates, best first.
    pub fn select(
        &self,
        cx: &Context,
        scores: impl ExactSizeIterator<Item = f32>,
        overlap: &dyn Fn(usize, usize) -> f32,
    ) -> Result<Vec<Candidate>> {
        let _working = cx.arena.reserve(3 * scores.len() * size_of::<Candidate>())?;
        let candidates = scores.enumerate().map(|(index, score)| Candidate { index, score, compared: 0 });
        let mut queue: BinaryHeap<_> = candidates.filter(|candidate| candidate.score > self.score_floor).collect();
        let mut kept = Vec::<Candidate>::new();
        'next: while let Some(candidate) = queue.pop().filter(|_| kept.len() < self.most) {
            cx.check_deadline()?;
            let mut score = candidate.score;
            for rival in kept[candidate.compared..].iter().rev() {
                let overlap = overlap(candidate.index, rival.index);
                if self.sigma > 0.0 {
                    score *= (-0.5 / self.sigma * overlap * overlap).exp();
                }
                if overlap > self.overlap_ceiling || score <= self.score_floor {
                    continue 'next;
                }
            }
            if score == candidate.score {
                kept.push(candidate);
            } else {
                queue.push(Candidate { score, compared: kept.len(), ..candidate });
            }
        }
        Ok(kept)
    }
}

/// `(boxes, scores, most, overlap threshold, score threshold?, sigma?)` to `(indices, scores, count)`.
#[derive(Clone, Copy)]
pub(crate) struct NonMaxSuppression {
    /// The results are filled up to `most` with zeros.
    pub padded: bool,
    /// As in TensorFlow Lite: reaching the threshold is enough to remove a box, and that holds with a sigma too.
    pub strict: bool,
    /// The first input is a square table of overlaps.
    pub from_overlaps: bool,
}

impl Op for NonMaxSuppression {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [places, scores, most, threshold] = inputs.first()?;
        let number =
            |at: usize, default: f32| inputs.optional(at).map_or(Ok(default), |x| x.number().map(|x| x as f32));
        let ([count], threshold, sigma) = (scores.dims()?, threshold.number()? as f32, number(5, 0.0)?);
        places.expect_shape(&[count, if self.from_overlaps { count } else { 4 }])?;
        let rule = Suppression {
            most: size(most.integer()?)?,
            score_floor: number(4, f32::NEG_INFINITY)?,
            overlap_ceiling: match (self.strict, sigma > 0.0) {
                (true, _) => threshold.next_down(),
                (false, true) => f32::INFINITY,
                (false, false) => threshold,
            },
            sigma,
        };
        let table = places.as_slice::<f32>()?;
        let overlap = |a: usize, b: usize| match (self.from_overlaps, table.as_chunks().0) {
            (true, _) => table[a * count + b],
            (false, boxes) => intersection_over_union(&boxes[a], &boxes[b]),
        };
        let kept = rule.select(cx, scores.as_slice()?.iter().copied(), &overlap)?;
        let shape = [if self.padded { rule.most } else { kept.len() }];
        Ok(tvec![
            indices(cx, DType::I32, &shape, kept.iter().map(|kept| kept.index))?.into(),
            cx.arena.collect(&shape, kept.iter().map(|kept| kept.score))?.into(),
            indices(cx, DType::I32, &[], [kept.len()])?.into(),
        ])
    }
}

/// `(boxes, scores, most per class?, overlap threshold?, score threshold?)` to a row of `[image, class, box]` for each
/// box that is kept. The scores have a row for each image and class.
pub(crate) struct SuppressionByClass;

impl Op for SuppressionByClass {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [places, scores] = inputs.first()?;
        let [batch, classes, count] = scores.dims()?;
        places.expect_shape(&[batch, count, 4])?;
        let number = |at: usize, default: f64| inputs.optional(at).map_or(Ok(default), Tensor::number);
        let (score_floor, overlap_ceiling) = (number(4, f64::NEG_INFINITY)? as f32, number(3, 0.0)? as f32);
        let rule = Suppression { most: number(2, 0.0)? as usize, score_floor, overlap_ceiling, sigma: 0.0 };
        let (places, mut found, mut memory) = (boxes(places)?, Vec::new(), cx.arena.reserve(0)?);
        for (row, scores) in scores.as_slice::<f32>()?.chunks_exact(count.max(1)).enumerate() {
            cx.check_deadline()?;
            let own = &places[row / classes * count..];
            let kept = rule.select(cx, scores.iter().copied(), &|a, b| intersection_over_union(&own[a], &own[b]))?;
            memory.grow(3 * kept.len() * size_of::<[usize; 3]>())?;
            found.extend(kept.iter().map(|kept| [row / classes, row % classes, kept.index]));
        }
        one(indices(cx, DType::I64, &[found.len(), 3], found.into_iter().flatten())?)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Detection {
    pub corners: Corners,
    pub class: usize,
    pub score: f32,
}

/// Suppresses within each class, and returns the best `most` of all classes. `scores` has a row for each box.
pub(super) fn suppress_by_class(
    cx: &Context,
    rule: &Suppression,
    [count, classes, most]: [usize; 3],
    corners: &dyn Fn(usize, usize) -> Corners,
    score: &dyn Fn(usize, usize) -> f32,
) -> Result<Vec<Detection>> {
    let _working = cx.arena.reserve(6 * (most.min(count * classes) + count) * size_of::<Detection>())?;
    let mut found = Vec::<Detection>::new();
    for class in 0..classes {
        cx.check_deadline()?;
        let overlap = |a, b| intersection_over_union(&corners(a, class), &corners(b, class));
        let kept = rule.select(cx, (0..count).map(|at| score(at, class)), &overlap)?;
        found.extend(kept.iter().map(|kept| Detection {
            corners: corners(kept.index, class),
            class,
            score: kept.score,
        }));
        // Thinning out after every class would take quadratic time.
        if found.len() / 2 <= most && class + 1 < classes {
            continue;
        }
        let mut best = (0..found.len()).collect();
        keep_top(cx, &mut best, most, |at| float_key(found[at].score))?;
        found = best.into_iter().map(|at| found[at]).collect();
    }
    Ok(found)
}

/// `(boxes, scores, most per class, most, overlap threshold, score threshold)` to `(boxes, scores, classes, counts)`,
/// for a batch of images.
pub(crate) struct CombinedSuppression {
    pub pad_per_class: bool,
    pub clip: bool,
}

impl Op for CombinedSuppression {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [places, scores, per_class, most, overlap, floor] = inputs.first()?;
        let ([batch, count, classes], [_, _, kinds, _]) = (scores.dims()?, places.dims()?);
        places.expect_shape(&[batch, count, if kinds == 1 { 1 } else { classes }, 4])?;
        let (score_floor, overlap_ceiling) = (floor.number()? as f32, overlap.number()? as f32);
        let rule = Suppression { most: size(per_class.integer()?)?, score_floor, overlap_ceiling, sigma: 0.0 };
        let room = if self.pad_per_class { rule.most.saturating_mul(classes) } else { usize::MAX };
        let most = size(most.integer()?)?.min(room);
        let floats = |shape: &[usize]| cx.arena.zeros(DType::F32, shape);
        let (mut best, mut ranks, mut labels) =
            (floats(&[batch, most, 4])?, floats(&[batch, most])?, floats(&[batch, most])?);
        let mut counts = cx.arena.zeros(DType::I32, &[batch])?;
        let (places, scores) = (boxes(places)?, scores.as_slice::<f32>()?);
        for (image, valid) in counts.as_mut_slice::<i32>()?.iter_mut().enumerate() {
            let corners = |at: usize, class: usize| places[(image * count + at) * kinds + class % kinds];
            let score = |at: usize, class: usize| scores[(image * count + at) * classes + class];
            let found = suppress_by_class(cx, &rule, [count, classes, most], &corners, &score)?;
            *valid = found.len() as i32;
            for (at, Detection { corners, class, score }) in (image * most..).zip(found) {
                let corners = corners.map(|edge| if self.clip { edge.clamp(0.0, 1.0) } else { edge });
                best.as_mut_slice()?[4 * at..][..4].copy_from_slice(&corners);
                ranks.as_mut_slice()?[at] = score;
                labels.as_mut_slice()?[at] = class as f32;
            }
        }
        Ok(tvec![best.into(), ranks.into(), labels.into(), counts.into()])
    }
}
