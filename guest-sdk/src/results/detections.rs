use super::{Class, Labels};
use crate::error::{Result, error};
use crate::imaging::Rect;
use crate::model::TensorInfo;
use crate::session::Session;

/// An object that a detector has found.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Detection {
    /// What it is, and how sure the model is.
    pub class: Class,
    /// Where it is, from 0 to 1 across the model's input and clamped to it.
    /// [`Mapping::rect`](crate::imaging::Mapping::rect) takes that to the photo's pixels.
    pub rect: Rect,
}

/// Detectors.
impl Session {
    /// The objects whose score is at least `threshold`, best first.
    ///
    /// The model must end in the usual post-processing of an SSD, whose outputs are boxes, classes, scores and a count.
    /// They may come in the order of TensorFlow 1's exporter or of TensorFlow 2's.
    ///
    /// TensorFlow Lite's post-processing numbers its classes from 0 and leaves the background out. Labels that start
    /// from 1, or with a placeholder such as `???` or `background`, are moved up to suit it.
    pub fn detections(&self, threshold: f32, labels: &Labels) -> Result<Vec<Detection>> {
        let outputs = self.named_detector_outputs().map_or_else(|| self.detector_outputs_by_shape(), Ok)?;
        let (boxes, classes, scores) =
            (self.dequantized(outputs.boxes)?, self.dequantized(outputs.classes)?, self.dequantized(outputs.scores)?);
        if !matches!(boxes.shape(), &[1, len, 4] if classes.len() == len && scores.len() == len) {
            let shapes = [boxes.shape(), classes.shape(), scores.shape()];
            return Err(error!(WrongSize, "boxes, classes and scores of shapes {shapes:?} are not those of one image"));
        }
        let first = self.first_detector_label(labels)?;
        let count = outputs.count.map(|count| self.dequantized(count)).transpose()?;
        let count = count.and_then(|count| count.first().copied()).map_or(usize::MAX, |count| count as usize);

        let candidates = boxes.as_chunks().0.iter().zip(&*classes).zip(&*scores).take(count);
        let mut found: Vec<_> = candidates
            .filter(|&(_, &score)| score >= threshold)
            .map(|((corners, &class), &score)| {
                let [top, left, bottom, right] = corners.map(|edge| edge.clamp(0.0, 1.0));
                let rect = Rect::from_corners(left, top, right.max(left), bottom.max(top));
                let index = class as usize;
                Detection { class: Class::new(index, score, labels.get(index.saturating_add(first))), rect }
            })
            .collect();
        found.sort_by(|a, b| b.class.score.total_cmp(&a.class.score));
        Ok(found)
    }

    /// The label of class 0. A detector does not say how many classes it has, so the count cannot show it.
    fn first_detector_label(&self, labels: &Labels) -> Result<usize> {
        let Some(first_name) = (0..labels.len()).find_map(|class| labels.get(class)) else { return Ok(0) };
        if !self.model().operators.iter().any(|(name, _)| name.contains("TFLite_Detection_PostProcess")) {
            // The Object Detection API's exporters name the input so, and number the classes from 1.
            let is_api_input = |input: &TensorInfo| {
                let name = input.name.trim_start_matches("serving_default_").trim_end_matches(":0");
                ["image_tensor", "input_tensor"].contains(&name)
            };
            let counts_from_1 = self.named_detector_outputs().is_some() && self.inputs().iter().any(is_api_input);
            if counts_from_1 && !labels.may_start_with_placeholder() {
                return Err(error!(
                    InvalidArgument,
                    "the model numbers its classes from 1, but label 0 is {first_name:?}: \
                     number the labels from 1, or start them with `background`"
                ));
            }
            return Ok(0);
        }
        // Packed labels are numbered as the classes are.
        let mut packed = (0..self.outputs().len()).filter_map(|output| self.labels(output).ok());
        let packed = packed.find(|packed| !packed.is_empty());
        let has_background_class = packed.as_ref().is_some_and(Labels::starts_with_placeholder);
        let first = usize::from(labels.starts_with_placeholder() && !has_background_class);
        // COCO's 80 classes are numbered up to 90, and lists come with and without the gaps.
        if let Some(packed) = packed.filter(|packed| !has_background_class && first + packed.len() != labels.len())
            && let Some(last) = labels.get(labels.len() - 1)
            && packed.get(packed.len() - 1).is_some_and(|name| name.eq_ignore_ascii_case(last))
        {
            return Err(error!(
                WrongSize,
                "the labels make {last:?} class {}, and those packed in the model class {}: use the packed ones",
                (labels.len() - 1).saturating_sub(first),
                packed.len() - 1
            ));
        }
        Ok(first)
    }

    /// The Object Detection API's names, as those of tensors or as a signature's aliases.
    fn named_detector_outputs(&self) -> Option<DetectorOutputs<'static>> {
        let selected = self.model().signature.as_ref();
        let signatures = self.model().signatures.iter().filter(|other| selected.is_none_or(|key| *key == other.key));
        let aliases = || signatures.clone().flat_map(|signature| &signature.outputs).map(|(alias, _)| alias);
        let names = || self.outputs().iter().map(|output| &output.name).chain(aliases());
        let find = |wanted| names().any(|name| name.strip_suffix(":0").unwrap_or(name) == wanted).then_some(wanted);
        Some(DetectorOutputs {
            boxes: find("detection_boxes")?,
            classes: find("detection_classes")?,
            scores: find("detection_scores")?,
            count: find("num_detections"),
        })
    }

    fn detector_outputs_by_shape(&self) -> Result<DetectorOutputs<'_>> {
        let (mut boxes, mut lists, mut count) = (Vec::new(), Vec::new(), None);
        for name in self.outputs().iter().map(|output| &*output.name) {
            match self.output_shape(name)?[..] {
                [_, _, 4] => boxes.push((name, lists.is_empty())),
                [_, _] => lists.push(name),
                [] | [1] => count = Some(name),
                _ => {}
            }
        }
        let (&[(boxes, boxes_come_first)], &[first, second]) = (&boxes[..], &lists[..]) else {
            let outputs = self.outputs().iter().map(ToString::to_string).collect::<Vec<_>>().join("; ");
            return Err(error!(WrongSize, "the outputs are not a detector's boxes, classes and scores: {outputs}"));
        };
        // Only scores have fractions. Failing that, TensorFlow 1 puts boxes, classes, scores; TensorFlow 2 scores, boxes.
        let is_whole = |name| self.dequantized(name).map(|values| values.iter().all(|value| value.fract() == 0.0));
        let classes_come_first = match (is_whole(first)?, is_whole(second)?) {
            (first, second) if first != second => first,
            _ => boxes_come_first,
        };
        let (classes, scores) = if classes_come_first { (first, second) } else { (second, first) };
        Ok(DetectorOutputs { boxes, classes, scores, count })
    }
}

struct DetectorOutputs<'a> {
    boxes: &'a str,
    classes: &'a str,
    scores: &'a str,
    count: Option<&'a str>,
}
