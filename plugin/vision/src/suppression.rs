//! Non-maximum suppression: of the candidates that cover one object, one remains.

use crate::{Error, Object, Result};

/// These two bound the work, which grows with their product.
pub const MAX_CANDIDATES: usize = 1 << 15;
const MAX_OBJECTS: usize = 1 << 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// A box suppresses those of any class.
    Plain,
    /// A box suppresses only those of its own class.
    PerClass,
    /// The best box takes the mean of itself and those that it suppresses, weighted by their scores.
    Weighted,
}

#[derive(Clone, Copy, Debug)]
pub struct Suppression {
    pub method: Method,
    /// Boxes whose intersection over union is more than this cover the same object.
    pub overlap: f32,
    pub max_objects: usize,
}

impl Suppression {
    /// The objects that remain, best first. Ties go to the earlier candidate, and a score of NaN is dropped.
    pub fn apply(self, mut candidates: Vec<Object>) -> Result<Vec<Object>> {
        let Self { method, overlap, max_objects } = self;
        if !(0.0..=1.0).contains(&overlap) {
            return Err(Error::Argument(format!("an overlap runs from 0 to 1, so it cannot be {overlap}")));
        }
        if max_objects > MAX_OBJECTS || candidates.len() > MAX_CANDIDATES {
            return Err(Error::Limit(format!(
                "suppression keeps at most {MAX_OBJECTS} of {MAX_CANDIDATES} candidates, not {max_objects} of {}",
                candidates.len()
            )));
        }
        candidates.retain(|object| !object.score.is_nan());
        candidates.sort_by(|a, b| b.score.total_cmp(&a.score).then(a.candidate.cmp(&b.candidate)));

        // Each group's best comes first in it.
        let mut groups: Vec<Vec<Object>> = Vec::new();
        for object in candidates {
            let suppresses = |best: &Object| {
                (method != Method::PerClass || best.class == object.class) && best.overlap(&object) > overlap
            };
            match groups.iter().position(|group| suppresses(&group[0])) {
                Some(group) if method == Method::Weighted => groups[group].push(object),
                None if groups.len() < max_objects => groups.push(vec![object]),
                _ => {}
            }
        }
        Ok(groups.iter().map(|group| mean(group)).collect())
    }
}

fn mean(group: &[Object]) -> Object {
    let (mut mean, mut total) = (group[0].clone(), group[0].score);
    for object in group[1..].iter().filter(|object| object.score > 0.0) {
        total += object.score;
        let sums = mean.rect.iter_mut().chain(mean.keypoints.as_flattened_mut());
        for (mean, value) in sums.zip(object.rect.iter().chain(object.keypoints.as_flattened())) {
            *mean += (value - *mean) * object.score / total;
        }
    }
    mean
}
