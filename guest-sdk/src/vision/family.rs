//! Tells what kind of detector a model is, from its metadata and its shapes.

use super::input::{Framing, Input, Preparation};
use super::{Anchors, BoxOrder, Head, Suppression};
use crate::error::{Result, error};
use crate::metadata::Metadata;
use crate::{Labels, Session};

/// More than any detector has. It bounds the anchors that are made for a shape which a file claims.
const MAX_CANDIDATES: usize = 1 << 22;

/// The strides of YOLO's grids: the usual ones, then with a coarser grid, with a finer one, and the tiny models'.
const YOLO_STRIDES: [&[usize]; 4] = [&[8, 16, 32], &[8, 16, 32, 64], &[4, 8, 16, 32], &[16, 32]];
/// The anchors in a cell of YOLOv5. Later versions have one candidate there.
const YOLO5_ANCHORS: usize = 3;

/// The grids of MediaPipe's detectors: their strides, and the anchors in a cell.
const BLAZE_GRIDS: [&[(usize, usize)]; 4] =
    [&[(8, 2), (16, 6)], &[(8, 2), (16, 2), (32, 6)], &[(16, 2), (32, 6)], &[(4, 1)]];
const PALM_KEYPOINTS: usize = 7;

/// The Object Detection API's defaults.
const SSD_STRIDES: [usize; 6] = [16, 32, 64, 128, 256, 512];
const SSD_SCALES: [f32; 2] = [0.2, 0.95];
const SSD_RATIOS: [f32; 5] = [1.0, 2.0, 0.5, 3.0, 0.3333];

#[derive(Debug)]
pub struct Family {
    pub preparation: Preparation,
    /// `None` for a model that decodes and suppresses its own boxes, as an SSD's post-processing does.
    pub decoding: Option<(Head, Suppression)>,
}

/// An output for one image, with two more axes.
#[derive(Clone, Copy)]
struct Matrix<'a> {
    name: &'a str,
    rows: usize,
    columns: usize,
}

impl Family {
    /// `keypoints` is their number, if the caller has stated it.
    pub fn of(session: &Session, labels: &Labels, keypoints: Option<usize>) -> Result<Self> {
        let mut metadata = Metadata::of(session)?;
        if let Some(task) = metadata.task.as_deref().filter(|task| !["detect", "pose", "segment"].contains(task)) {
            return Err(error!(
                Unsupported,
                "the model's task is {task:?}, and a detector's is detect, pose or segment"
            ));
        }
        let (mut matrices, mut maps) = (Vec::new(), Vec::new());
        for output in session.outputs() {
            match *output.shape.as_deref().unwrap_or_default() {
                [None | Some(1), Some(rows), Some(columns)] | [None | Some(1), Some(rows), Some(1), Some(columns)]
                    if rows.max(columns) <= MAX_CANDIDATES =>
                {
                    matrices.push(Matrix { name: &output.name, rows, columns });
                }
                [None | Some(1), Some(first), Some(_), Some(last)] => maps.push((&*output.name, [last, first])),
                _ => {}
            }
        }
        let input = Input::of(session).filter(|_| matrices.len() + maps.len() == session.outputs().len());
        let mut family = match (metadata.head.take(), input, &matrices[..], &maps[..]) {
            (Some(head), ..) => Self::new(Framing::BilinearStretch, None, head, Suppression::plain(0.3)),
            (_, Some(input), &[first, second], []) if first.rows == second.rows => {
                Self::anchored(input, first, second)?
            }
            (_, Some(input), &[rows], [] | [_]) => {
                let prototypes = maps.first().map(|&(name, counts)| (name, counts[usize::from(input.is_planar)]));
                Self::yolo(input, rows, prototypes, &metadata, labels, keypoints)?
            }
            _ => Self { preparation: Preparation { framing: Framing::Stretch, range: None }, decoding: None },
        };
        family.preparation.range.take_if(|_| metadata.has_normalization);
        Ok(family)
    }

    fn new(framing: Framing, range: Option<[f32; 2]>, head: Head, suppression: Suppression) -> Self {
        Self { preparation: Preparation { framing, range }, decoding: Some((head, suppression)) }
    }

    /// Boxes and scores apart. Their number shows which of the usual anchors they have.
    fn anchored(input: Input, first: Matrix, second: Matrix) -> Result<Self> {
        let Input { width, height, .. } = input;
        let is_count = |layers: &[(usize, usize)]| {
            let counts = layers.iter().map(|&(stride, count)| input.cells(stride).saturating_mul(count));
            counts.fold(0, usize::saturating_add) == first.rows
        };
        let ssd_grids = SSD_STRIDES.map(|stride| (stride, if stride == SSD_STRIDES[0] { 3 } else { 6 }));
        for (boxes, scores) in [(first, second), (second, first)] {
            if let (6.., 0, 1) = (boxes.columns, boxes.columns % 2, scores.columns)
                && let Some(grids) = BLAZE_GRIDS.into_iter().find(|grids| is_count(grids))
            {
                let head = Head {
                    scale: [width, height, width, height].map(|side| side as f32),
                    anchors: Anchors::grids(width, height, grids),
                    logits: Some(true),
                    keypoints: 4..boxes.columns,
                    ..Head::new(boxes.name, scores.name, 0..1)
                };
                // The palm detectors changed their range when they lost their third grid.
                let black = if head.keypoints.len() == 2 * PALM_KEYPOINTS && grids.len() == 2 { 0.0 } else { -1.0 };
                let framing = Framing::BlackLetterbox(input);
                return Ok(Self::new(framing, Some([black, 1.0]), head, Suppression::weighted(0.3)));
            }
            if boxes.columns == 4 && scores.columns > 1 && is_count(&ssd_grids) {
                if scores.columns == 4 {
                    return Err(error!(
                        Unsupported,
                        "either output may be the boxes, as each has 4 values for a candidate: state which in a `Head`"
                    ));
                }
                let head = Head {
                    order: BoxOrder::Yxhw,
                    scale: [10.0, 10.0, 5.0, 5.0],
                    log_sizes: true,
                    anchors: Anchors::ssd(width, height, &SSD_STRIDES, SSD_SCALES, &SSD_RATIOS),
                    // The first score is the background's.
                    ..Head::new(boxes.name, scores.name, 1..scores.columns)
                };
                return Ok(Self::new(Framing::Stretch, None, head, Suppression::plain(0.6)));
            }
        }
        Err(error!(
            Unsupported,
            "the model's {} candidates fit none of the usual anchors for {width}x{height} pixels, and its metadata \
             lists none: state them in a `Head`",
            first.rows
        ))
    }

    /// Boxes, scores, keypoints and the masks' weights in one output.
    fn yolo(
        input: Input,
        output: Matrix,
        prototypes: Option<(&str, usize)>,
        metadata: &Metadata,
        labels: &Labels,
        keypoints: Option<usize>,
    ) -> Result<Self> {
        let Matrix { name, rows, columns } = output;
        let cells =
            |strides: &[usize]| strides.iter().map(|&stride| input.cells(stride)).fold(0, usize::saturating_add);
        let is_count =
            |count, each| YOLO_STRIDES.into_iter().any(|strides| cells(strides).checked_mul(each) == Some(count));
        let mut head = Head {
            scale: [input.width, input.height, input.width, input.height].map(|side| side as f32),
            maybe_normalized: true,
            logits: Some(false),
            prototypes: prototypes.map(|(name, _)| name.to_owned()),
            ..Head::new(name, name, 0..0)
        };
        let mut suppression = Suppression::per_class(0.45);
        match () {
            _ if is_count(columns, 1) => head.transposed = true,
            _ if is_count(rows, 1) => {}
            _ if is_count(rows, YOLO5_ANCHORS) => head.objectness = true,
            // An export that suppresses its own boxes.
            _ if metadata.task.is_some() => (head.order, head.numbered) = (BoxOrder::Xyxy, true),
            _ => {
                let Input { width, height, .. } = input;
                return Err(error!(
                    Unsupported,
                    "the output `{name}` is {rows} by {columns}, which is not a detector's for {width}x{height} pixels: \
                     if it is one, state its layout in a `Head`"
                ));
            }
        }

        let (first, values) = (4 + usize::from(head.objectness), if head.transposed { rows } else { columns });
        let end = values.saturating_sub(prototypes.map_or(0, |(_, count)| count));
        let rest = end.saturating_sub(first);
        // YOLOv5 has no keypoints, and masks do not come with any.
        let has_none = metadata.task.is_some() || head.objectness || prototypes.is_some() || rest <= 2;
        let [count, each] = match (keypoints, metadata.keypoint_shape) {
            (Some(count), _) => [count, 3],
            (None, Some(shape)) => shape,
            (None, None) if has_none || labels.len() == rest => [0, 3],
            (None, None) => {
                return Err(error!(
                    InvalidArgument,
                    "the {rest} values after each box of `{name}` may be classes or keypoints, and the model does not \
                     say: give {rest} labels, or state the number of keypoints, which may be 0"
                ));
            }
        };
        let Some(classes @ 1..) =
            rest.checked_sub(count.saturating_mul(each)).filter(|&left| !head.numbered || left == 2)
        else {
            return Err(error!(
                WrongSize,
                "the {values} values of a candidate of `{name}` do not fit {count} keypoints"
            ));
        };
        (head.classes, head.keypoints, head.values_per_keypoint) = (first..first + classes, first + classes..end, each);
        if head.numbered {
            suppression = Suppression::plain(1.0);
        }
        Ok(Self::new(Framing::GrayLetterbox, Some([0.0, 1.0]), head, suppression))
    }
}
