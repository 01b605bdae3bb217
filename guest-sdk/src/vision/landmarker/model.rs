//! The second stage: a model that reads one subject's points from a crop.

use super::{Subject, SubjectKind, crops};
use crate::error::{Result, error};
use crate::imaging::{Affine, Border, Image, Rect, RotatedRect};
use crate::metadata::Metadata;
use crate::vision::Point;
use crate::vision::input::Input;
use crate::{Class, Session, TensorInfo};

/// What each kind's model gives: its points, and the values in each.
const LAYOUTS: [(SubjectKind, usize, usize); 4] =
    [(SubjectKind::Face, 468, 3), (SubjectKind::Face, 478, 3), (SubjectKind::Hand, 21, 3), (SubjectKind::Body, 39, 5)];
/// The rest of a body's points only place the next crop.
const BODY_LANDMARKS: usize = 33;
/// MediaPipe's tasks stretch the depth of hands by this much.
const HAND_DEPTH_SCALE: f32 = 2.5;
/// A crop that is smaller or further out than this comes from a model that has failed.
const MIN_CROP: f32 = 1.0;
const MAX_CROP: f32 = 1e6;

#[derive(Debug)]
pub struct Model {
    pub kind: SubjectKind,
    session: Session,
    input: Input,
    range: Option<[f32; 2]>,
    count: usize,
    points: String,
    presence: String,
    handedness: Option<String>,
    world: Option<String>,
    heat_map: Option<String>,
}

pub struct Reading {
    pub subject: Subject,
    pub next_crop: RotatedRect,
}

impl Model {
    /// Outputs are told by their sizes, and those of one size by their order.
    pub fn new(session: Session) -> Result<Self> {
        let size = |output: &TensorInfo| {
            output.shape.as_ref()?.iter().try_fold(1usize, |count, size| count.checked_mul(size.unwrap_or(1)))
        };
        let nth = |wanted: usize, n: usize| {
            session
                .outputs()
                .iter()
                .filter(|output| size(output) == Some(wanted))
                .nth(n)
                .map(|output| output.name.clone())
        };
        let layout =
            LAYOUTS.into_iter().find_map(|(kind, count, each)| Some((kind, count, each, nth(count * each, 0)?)));
        let (Some((kind, count, each, points)), Some(presence), Some(input)) = (layout, nth(1, 0), Input::of(&session))
        else {
            let outputs = session.outputs().iter().map(ToString::to_string).collect::<Vec<_>>().join("; ");
            return Err(error!(BadModel, "the outputs are not the landmarks of a face, a hand or a body: {outputs}"));
        };
        let is_heat_map = |output: &&TensorInfo| matches!(output.shape.as_deref(), Some(&[_, Some(2..), Some(2..), Some(layers)]) if layers == count);
        Ok(Self {
            kind,
            input,
            range: (!Metadata::of(&session)?.has_normalization).then_some([0.0, 1.0]),
            count,
            points,
            presence,
            handedness: nth(1, 1).filter(|_| kind == SubjectKind::Hand),
            world: nth(3 * count, usize::from(each == 3)),
            heat_map: session.outputs().iter().find(is_heat_map).map(|output| output.name.clone()),
            session,
        })
    }

    /// The subject in a crop, if the model sees one.
    pub fn read(&mut self, photo: Image, id: u64, crop: RotatedRect, threshold: f32) -> Result<Option<Reading>> {
        if !(crop.width >= MIN_CROP && [crop.x, crop.y, crop.width, crop.angle].iter().all(|at| at.abs() <= MAX_CROP)) {
            return Ok(None);
        }
        self.input.feed_crop(photo.or_range(self.range), crop, Border::Repeat, &mut self.session)?;
        self.session.try_run()?;
        let (presence, is_face) = (self.scalar(&self.presence)?, self.kind == SubjectKind::Face);
        let score = if is_face { 1.0 / (1.0 + (-presence).exp()) } else { presence };
        if score < threshold || score.is_nan() {
            return Ok(None);
        }

        let sides = [self.input.width as f32, self.input.height as f32];
        let depth = crop.width * if self.kind == SubjectKind::Hand { HAND_DEPTH_SCALE } else { 1.0 };
        let (mut points, mut rect) = self.points(&self.points, self.heat_map.as_deref(), sides, crop.into(), depth)?;
        let next_crop = crops::from_landmarks(self.kind, &points, rect);
        if self.kind == SubjectKind::Body {
            points.truncate(BODY_LANDMARKS);
            let RotatedRect { x, y, width, height, .. } = crops::around(&points, 0.0);
            rect = Rect::from_center(x, y, width, height);
        }

        let (sin, cos) = crop.angle.sin_cos();
        let turn = Affine([[cos, -sin, 0.0], [sin, cos, 0.0]]);
        let world = self.world.as_ref().map(|name| self.points(name, None, [1.0; 2], turn, 1.0)).transpose()?;
        let world = world.iter().flat_map(|(world, _)| world).zip(&points);
        let world = world.map(|(&world, point)| Point { visibility: point.visibility, ..world }).collect();

        let side = |right: f32| match right {
            0.5.. => Class::new(0, right, Some("Right")),
            _ => Class::new(1, 1.0 - right, Some("Left")),
        };
        let handedness = self.handedness.as_ref().map(|name| self.scalar(name).map(side)).transpose()?;
        Ok(Some(Reading { subject: Subject { id, score, points, rect, world, handedness, gesture: None }, next_crop }))
    }

    fn scalar(&self, name: &str) -> Result<f32> {
        let mut value = [0.0];
        self.session.dequantized_into(name, &mut value).map(|()| value[0])
    }

    /// An output's points, divided by `sides` and then transformed, and their bounds.
    fn points(
        &self,
        name: &str,
        heat_map: Option<&str>,
        [width, height]: [f32; 2],
        Affine([[xu, xv, x0], [yu, yv, y0]]): Affine,
        depth: f32,
    ) -> Result<(Vec<Point>, Rect)> {
        let (mut points, options) =
            (vec![Point::default(); self.count], [width, height, xu, xv, x0, yu, yv, y0, depth]);
        let [x, y, width, height] =
            self.session.results()?.points(name, heat_map.unwrap_or_default(), options, &mut points)?;
        Ok((points, Rect { x, y, width, height }))
    }
}
