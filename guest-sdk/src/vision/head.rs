use std::ops::Range;

use super::input::Input;
use super::{Anchors, Object, Suppression};
use crate::error::error;
use crate::imaging::{Affine, Mapping};
use crate::record::Record;
use crate::{Labels, Result, Session};

/// What the first four values of a candidate are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BoxOrder {
    /// The centre, then the size.
    Xywh = 0,
    /// The same with `y` first, also in the keypoints.
    Yxhw = 1,
    /// Left, top, right, bottom.
    Xyxy = 2,
}

/// How a detector's raw outputs are laid out, for a model that [`Detector`](super::Detector) does not know.
///
/// Each candidate has a row of values in the output `boxes`, and one in `scores`, which may be the same output.
///
/// ```no_run
/// use wasmedge_tract_guest::imaging::{Fit, Image};
/// use wasmedge_tract_guest::vision::{Anchors, Head, Suppression};
/// use wasmedge_tract_guest::{Labels, Session};
///
/// let mut head = Head::new("regressors", "classificators", 0..1);
/// (head.scale, head.keypoints, head.logits) = ([128.0; 4], 4..16, Some(true));
/// head.anchors = Anchors::grids(128, 128, &[(8, 2), (16, 6)]);
///
/// let mut session = Session::open("faces.tflite")?;
/// let mapping = Image::encoded(&std::fs::read("photo.jpg")?).fit(Fit::Letterbox).feed(&mut session, 0)?;
/// session.try_run()?;
/// let faces = head.decode(&session, &mapping, 0.5, Suppression::weighted(0.3), &Labels::default())?;
/// # Ok::<(), wasmedge_tract_guest::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Head {
    /// The output whose rows start with a box.
    pub boxes: String,
    /// The output that holds the scores.
    pub scores: String,
    /// Whether both are `[1, values, candidates]`. The default is `[1, candidates, values]`.
    pub transposed: bool,
    /// The default is [`BoxOrder::Xywh`].
    pub order: BoxOrder,
    /// What `x`, `y`, the width and the height are divided by, before any anchor is applied. The default is 1.
    pub scale: [f32; 4],
    /// Whether the width and height are logarithms, as an SSD's are.
    pub log_sizes: bool,
    /// Positions are from the centre of a candidate's anchor, and they and the sizes are in units of its size.
    /// Without anchors, they run from 0 to 1 across the input.
    pub anchors: Anchors,
    /// Where the classes' scores are in a row of `scores`. A candidate takes its best class.
    pub classes: Range<usize>,
    /// Whether the scores are multiplied by the value before them.
    pub objectness: bool,
    /// Whether the scores need a sigmoid. With the default, `None`, they get one if any candidate's best is negative.
    pub logits: Option<bool>,
    /// Where the keypoints are in a row of `boxes`.
    pub keypoints: Range<usize>,
    /// The default is 2. A third value is the keypoint's visibility.
    pub values_per_keypoint: usize,
    /// The output that holds the masks' prototypes, laid out as the input is. A row of `boxes` ends with their weights.
    pub prototypes: Option<String>,
    /// Whether one score is followed by the class's number.
    pub(crate) numbered: bool,
    /// Whether `scale` is left out where positions turn out to run from 0 to 1 already.
    pub(crate) maybe_normalized: bool,
}

impl Head {
    /// Boxes from 0 to 1, with no anchors, keypoints or masks.
    pub fn new(boxes: impl Into<String>, scores: impl Into<String>, classes: Range<usize>) -> Self {
        Self {
            boxes: boxes.into(),
            scores: scores.into(),
            transposed: false,
            order: BoxOrder::Xywh,
            scale: [1.0; 4],
            log_sizes: false,
            anchors: Anchors::default(),
            classes,
            objectness: false,
            logits: None,
            keypoints: 0..0,
            values_per_keypoint: 2,
            prototypes: None,
            numbered: false,
            maybe_normalized: false,
        }
    }

    /// The objects of the latest run that score `threshold` or more, best first, in the photo that `mapping` leads to.
    /// Unless `labels` is empty, it must have one label for each class.
    pub fn decode(
        &self,
        session: &Session,
        mapping: &Mapping,
        threshold: f32,
        suppression: Suppression,
        labels: &Labels,
    ) -> Result<Vec<Object>> {
        let first_label = self.first_label(labels)?;
        let Affine([[across, skew_x, _], [skew_y, down, _]]) = mapping.transform();
        if self.prototypes.is_some() && !(across > 0.0 && down > 0.0 && [skew_x, skew_y] == [0.0; 2]) {
            return Err(error!(Unsupported, "a mask lies upright in the photo, so it cannot come from a turned crop"));
        }
        let is_planar = self.prototypes.is_some() && Input::of(session).is_some_and(|input| input.is_planar);
        let flags = [self.transposed, self.log_sizes, self.maybe_normalized, is_planar];
        let counts = [
            flags.iter().rev().fold(0, |bits, &flag| bits << 1 | usize::from(flag)),
            self.order as usize,
            self.logits.map_or(2, usize::from),
            if self.numbered { 2 } else { usize::from(self.objectness) },
            self.classes.start,
            self.classes.len(),
            self.keypoints.start,
            self.keypoints.len().div_ceil(self.values_per_keypoint.max(1)),
            self.values_per_keypoint,
        ];
        let floats = self.scale.into_iter().chain([threshold]).map(f32::to_bits);
        let words: Vec<u32> = counts.into_iter().map(|count| count as u32).chain(floats).collect();
        let names = [&*self.boxes, &self.scores, self.prototypes.as_deref().unwrap_or_default()];
        let anchors = self.anchors.0.as_flattened().as_flattened();
        Record(&session.results()?.objects(names, &words, anchors, suppression.words())?).list(|record| {
            let (_, mut object) = Object::read(record)?;
            object.class.label = labels.get(object.class.index.saturating_add(first_label)).map(str::to_owned);
            Ok(object.mapped(mapping))
        })
    }

    /// Labels may keep a place for the background, which is no class here.
    pub(super) fn first_label(&self, labels: &Labels) -> Result<usize> {
        match self.classes.len() {
            _ if self.numbered => Ok(0),
            classes if labels.len().checked_sub(1) == Some(classes) && labels.starts_with_placeholder() => Ok(1),
            classes => labels.first_for(&self.scores, classes),
        }
    }
}
