//! Boxes, masks and landmarks from a run's raw outputs. `docs/vision.md` describes the records.

use wasmedge_tract_engine::{Budget, Metadata};
use wasmedge_tract_vision::{
    self as vision, Activation, BoxOrder, Classes, Head, MAX_CANDIDATES, Mask, Method, Object, Prototypes, Reserve,
    Suppression, Table,
};

use super::labels::{export_settings, setting};
use super::values::RealValues;
use crate::error::{Error, Kind, Result, error};
use crate::function::Call;
use crate::memory::{Array, Memory, Pointer, Reply, Span};
use crate::options::choose;
use crate::record::Record;

const TRANSPOSED: u32 = 1;
const LOG_SIZES: u32 = 2;
const MAYBE_NORMALIZED: u32 = 4;
const PLANAR_PROTOTYPES: u32 = 8;

pub fn metadata(Call { memory, vm }: &mut Call, session: u32, reply: Reply) -> Result<()> {
    let budget = vm.budget.clone();
    let session = &*vm.session(session)?;
    let metadata = Metadata::of_entry(session.model(), session.entry())?;
    let settings = export_settings(&metadata, &budget)?.unwrap_or_default();

    let mut record = Record::default();
    // One that is damaged is reported when an image is fed, unless the guest states its own.
    record.u32((!matches!(metadata.normalization(0), Ok(None))).into());
    for key in ["task", "kptshape"] {
        record.list(setting(&settings, key, &budget)?.iter().take(2), |record, value| record.text(value));
    }
    let detector = metadata.detector()?;
    let _held = budget.reserve(detector.as_ref().map_or(0, |detector| 4 * size_of_val(&detector.anchors[..])))?;
    record.list(detector, |record, detector| {
        record.list(detector.boxes, |record, position| record.u32(position as u32));
        record.u32(detector.classes).u32(detector.first_keypoint).u32(detector.keypoints);
        record.u32(detector.values_per_keypoint).u32(detector.has_log_sizes.into()).u32(detector.has_logits.into());
        record.floats(&detector.scales).list(&detector.anchors, |record, anchor| record.floats(anchor))
    });
    // Damage here must not keep a model that takes pictures from running.
    let [rate, channels] = metadata.audio(0).unwrap_or_default();
    record.u32(rate).u32(channels);
    memory.reply(reply, record.bytes())
}

#[expect(clippy::too_many_arguments, reason = "they are the host function's")]
pub fn objects(
    Call { memory, vm }: &mut Call,
    session: u32,
    boxes: Span,
    scores: Span,
    prototypes: Span,
    head: Array<1>,
    anchors: Span,
    suppression: Array<1>,
    reply: Reply,
) -> Result<()> {
    let (budget, session) = (vm.budget.clone(), &*vm.session(session)?);
    let (head, flags, threshold) = read_head(memory, head, anchors)?;
    let suppression = read_suppression(memory, suppression)?;
    let (boxes, scores) =
        (RealValues::of(session, memory.name(boxes)?)?, RealValues::of(session, memory.name(scores)?)?);
    let prototypes = Some(memory.name(prototypes)?).filter(|name| !name.is_empty());
    let prototypes = prototypes.map(|name| RealValues::of(session, name)).transpose()?;

    let record = limited(&budget, |reserve| {
        let is_transposed = flags & TRANSPOSED != 0;
        let (boxes, scores) = (Table::new(&boxes, is_transposed)?, Table::new(&scores, is_transposed)?);
        let objects = suppression.apply(head.candidates(boxes, scores, threshold, reserve)?)?;
        let masks = match &prototypes {
            Some(values) => Prototypes::new(values, flags & PLANAR_PROTOTYPES != 0)?.masks(boxes, &objects, reserve)?,
            None => Vec::new(),
        };
        Ok(objects_record(&objects, &masks))
    })?;
    memory.reply(reply, record.bytes())
}

pub fn suppress(
    Call { memory, vm }: &mut Call,
    candidates: Array<1>,
    keypoints: u32,
    suppression: Array<1>,
    reply: Reply,
) -> Result<()> {
    let (mut words, keypoints) = (memory.records(candidates)?.map(|[word]| word), keypoints as usize);
    let (suppression, each) = (read_suppression(memory, suppression)?, 6 + 4 * keypoints);
    let count = words.len() / each;
    if count * each != words.len() {
        return Err(error!(WrongSize, "{} words are not candidates of {each} words each", words.len()));
    }
    if count > MAX_CANDIDATES {
        return Err(error!(Limit, "suppression takes at most {MAX_CANDIDATES} candidates, not {count}"));
    }
    let _held = vm.budget.reserve(Object::memory(count, keypoints))?;
    let mut next = || words.next().unwrap_or_default();
    let read = |candidate| {
        let (class, score) = (next(), f32::from_bits(next()));
        let mut four = || std::array::from_fn(|_| f32::from_bits(next()));
        Object { candidate, class, score, rect: four(), keypoints: (0..keypoints).map(|_| four()).collect() }
    };
    let objects = suppression.apply((0..count).map(read).collect())?;
    drop(words);
    memory.reply(reply, objects_record(&objects, &[]).bytes())
}

pub fn points(
    Call { memory, vm }: &mut Call,
    session: u32,
    name: Span,
    heat_map: Span,
    options: Array<1>,
    to: Span,
    bounds_to: Pointer,
) -> Result<()> {
    let (budget, session) = (vm.budget.clone(), &*vm.session(session)?);
    let [width, height, xu, xv, x0, yu, yv, y0, depth] =
        memory.options(options, Kind::Unsupported)?.map(f32::from_bits);
    let (slots, []) = memory.bytes(to)?.as_chunks::<16>() else {
        return Err(error!(WrongSize, "{} bytes are not points of 16 bytes each", to.len));
    };
    memory.bytes(bounds_to.span(16)?)?;
    let values = RealValues::of(session, memory.name(name)?)?;
    let heat_map = Some(memory.name(heat_map)?).filter(|name| !name.is_empty());
    let heat_map = heat_map.map(|name| RealValues::of(session, name)).transpose()?;

    let mut points = limited(&budget, |reserve| vision::landmarks(&values, slots.len(), [width, height], reserve))?;
    if let Some(heat_map) = heat_map {
        vision::refine(&mut points, &heat_map)?;
    }
    for [x, y, z, _] in &mut points {
        [*x, *y, *z] = [x0 + xu * *x + xv * *y, y0 + yu * *x + yv * *y, depth * *z];
    }
    for (slot, value) in memory.bytes_mut(to)?.as_chunks_mut().0.iter_mut().zip(points.as_flattened()) {
        *slot = value.to_le_bytes();
    }
    memory.write(bounds_to, Record::default().floats(&vision::bounds(&points)).bytes())
}

/// Also gives the flags and the threshold.
fn read_head<'a>(memory: &'a Memory, options: Array<1>, anchors: Span) -> Result<(Head<'a>, u32, f32)> {
    let words = memory.options::<14>(options, Kind::Unsupported)?;
    let [flags, order, activation, scoring, ..] = words;
    let [_, _, _, _, first_score, classes, first_keypoint, keypoints, values_per_keypoint, ..] =
        words.map(|word| word as usize);
    let [.., x, y, width, height, threshold] = words.map(f32::from_bits);
    if flags >= 2 * PLANAR_PROTOTYPES {
        return Err(error!(InvalidArgument, "the head has unknown flags: {flags:#x}"));
    }
    if !memory.bytes(anchors)?.len().is_multiple_of(16) {
        return Err(error!(WrongSize, "{} bytes are not anchors of 16 bytes each", anchors.len));
    }
    let scorings = [Classes::Scores(classes), Classes::WithObjectness(classes), Classes::Numbered];
    let head = Head {
        order: choose("order of a box's values", &[BoxOrder::Xywh, BoxOrder::Yxhw, BoxOrder::Xyxy], order)?,
        scale: [x, y, width, height],
        may_be_normalized: flags & MAYBE_NORMALIZED != 0,
        has_log_sizes: flags & LOG_SIZES != 0,
        anchors: memory.bytes(anchors)?.as_chunks().0.as_chunks().0,
        first_score,
        classes: choose("way of scoring", &scorings, scoring)?,
        activation: choose("activation", &[Activation::None, Activation::Sigmoid, Activation::Unknown], activation)?,
        first_keypoint,
        keypoints,
        values_per_keypoint,
    };
    Ok((head, flags, threshold))
}

fn read_suppression(memory: &Memory, options: Array<1>) -> Result<Suppression> {
    let [method, overlap, max_objects] = memory.options(options, Kind::Unsupported)?;
    Ok(Suppression {
        method: choose("method of suppression", &[Method::Plain, Method::PerClass, Method::Weighted], method)?,
        overlap: f32::from_bits(overlap),
        max_objects: max_objects as usize,
    })
}

fn objects_record(objects: &[Object], masks: &[Mask]) -> Record {
    let mut record = Record::default();
    record.list(objects.iter().enumerate(), |record, (index, object)| {
        record.u32(object.candidate as u32).u32(object.class).f32(object.score).floats(&object.rect);
        record.list(&object.keypoints, |record, point| record.floats(point));
        record.list(masks.get(index), |record, mask| {
            record.floats(&mask.area).u32(mask.width as u32).u32(mask.height as u32);
            record.u32(mask.probabilities.len() as u32).floats(&mask.probabilities)
        })
    });
    record
}

/// The memory that `work` asks for is the VM's until it returns.
fn limited<T>(budget: &Budget, work: impl FnOnce(Reserve) -> vision::Result<T>) -> Result<T> {
    let mut held = budget.reserve(0)?;
    Ok(work(&mut |bytes| held.grow(bytes).map_err(|error| vision::Error::Limit(Error::from(error).message)))?)
}

impl vision::Tensor for RealValues<'_> {
    fn shape(&self) -> &[usize] {
        self.tensor.shape()
    }

    fn read(&self, start: usize, values: &mut [f32]) {
        self.visit_range(start..start + values.len(), |index, value| values[index] = value);
    }
}

impl From<vision::Error> for Error {
    fn from(error: vision::Error) -> Self {
        let kind = match error {
            vision::Error::Argument(_) => Kind::InvalidArgument,
            vision::Error::Shape(_) => Kind::WrongSize,
            vision::Error::Limit(_) => Kind::Limit,
        };
        Self::new(kind, error)
    }
}
