//! The upright square that a landmark model expects its subject in. The numbers are those of MediaPipe's tasks.

use std::f32::consts::FRAC_PI_2;

use super::SubjectKind::{self, Body, Face, Hand};
use crate::imaging::{Rect, RotatedRect};
use crate::vision::{Object, Point};

/// MediaPipe's tasks turn a detected palm by 90 radians, where its older graphs have 90 degrees. Its landmarks differ
/// by 1 to 2% of the hand between the two, and bundles are made for the tasks.
const PALM_ANGLE: f32 = 90.0;
/// The outer corners of the eyes.
const EYE_CORNERS: [usize; 2] = [33, 263];
/// The wrist and the two lowest joints of each finger, or three of the thumb, which stay in place as the fingers move.
const PALM: [usize; 12] = [0, 1, 2, 3, 5, 6, 9, 10, 13, 14, 17, 18];
/// After its landmarks, a body has points for the middle of its hips and for the circle around it.
const BODY_CIRCLE: [usize; 2] = [33, 34];

/// How many the detector has.
pub fn keypoints(kind: SubjectKind) -> usize {
    match kind {
        Face => 6,
        Hand => 7,
        Body => 4,
    }
}

/// The object has as many [`keypoints`] as its kind.
pub fn from_detection(kind: SubjectKind, Object { rect, keypoints: points, .. }: &Object) -> RotatedRect {
    match kind {
        Face => square(turned(*rect, direction(points[0], points[1])), 1.5, 0.0),
        Hand => square(turned(*rect, PALM_ANGLE + direction(points[0], points[2])), 2.6, -0.5),
        Body => circle(points[0], points[1]),
    }
}

/// For the next frame, from all the points that the model gives and their bounds.
pub fn from_landmarks(kind: SubjectKind, points: &[Point], bounds: Rect) -> RotatedRect {
    match kind {
        Face => square(turned(bounds, direction(points[EYE_CORNERS[0]], points[EYE_CORNERS[1]])), 1.5, 0.0),
        Hand => {
            let middle = |of: fn(&Point) -> f32| (of(&points[5]) + 2.0 * of(&points[9]) + of(&points[13])) / 4.0;
            let knuckles = Point { x: middle(|point| point.x), y: middle(|point| point.y), ..Point::default() };
            square(around(&PALM.map(|index| points[index]), FRAC_PI_2 + direction(points[0], knuckles)), 2.0, -0.1)
        }
        Body => circle(points[BODY_CIRCLE[0]], points[BODY_CIRCLE[1]]),
    }
}

/// Whether two crops, taken upright, have an intersection over union of more than a half.
pub fn coincide(a: RotatedRect, b: RotatedRect) -> bool {
    let shared = |gap: f32, a: f32, b: f32| ((a + b) / 2.0 - gap.abs()).min(a).min(b).max(0.0);
    let intersection = shared(a.x - b.x, a.width, b.width) * shared(a.y - b.y, a.height, b.height);
    3.0 * intersection > a.width * a.height + b.width * b.height
}

/// The smallest rectangle at this angle around some points.
pub fn around(points: &[Point], angle: f32) -> RotatedRect {
    let (sin, cos) = angle.sin_cos();
    let [(u, width), (v, height)] = [(cos, sin), (-sin, cos)].map(|(x, y)| {
        let along = points.iter().map(|point| x * point.x + y * point.y);
        let (low, high) = along.fold((f32::MAX, f32::MIN), |(low, high), at| (low.min(at), high.max(at)));
        ((low + high) / 2.0, high - low)
    });
    RotatedRect { x: cos * u - sin * v, y: sin * u + cos * v, width, height, angle }
}

fn direction(from: Point, to: Point) -> f32 {
    (to.y - from.y).atan2(to.x - from.x)
}

fn turned(rect: Rect, angle: f32) -> RotatedRect {
    RotatedRect { angle, ..rect.into() }
}

/// `top` is straight above `center` in the crop.
fn circle(center: Point, top: Point) -> RotatedRect {
    let side = 2.0 * (top.x - center.x).hypot(top.y - center.y);
    square(turned(Rect::from_center(center.x, center.y, side, side), FRAC_PI_2 + direction(center, top)), 1.25, 0.0)
}

/// Moves a rectangle down its own axis by `shift` of its height, and makes both sides `scale` times the longer.
fn square(rect: RotatedRect, scale: f32, shift: f32) -> RotatedRect {
    let ((sin, cos), side) = (rect.angle.sin_cos(), scale * rect.width.max(rect.height));
    let (x, y) = (rect.x - sin * shift * rect.height, rect.y + cos * shift * rect.height);
    RotatedRect { x, y, width: side, height: side, angle: rect.angle }
}
