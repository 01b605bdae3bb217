//! MediaPipe's own models, against what `tests/vision/landmarks.py` has recorded of its tasks.

use std::fs;

use wasmedge_tract_guest::ErrorKind::*;
use wasmedge_tract_guest::Session;
use wasmedge_tract_guest::imaging::{Border, Filter, Image, PixelFormat, Rect, RotatedRect};
use wasmedge_tract_guest::vision::{Landmarker, Point, Subject, SubjectKind};

use crate::assert_fails;

const RECORDED: &str = include_str!("../../../vision/recorded/landmarks.txt");
const FACE_STEP: usize = 13;

fn asset(name: &str) -> String {
    format!("/project/dist/vision/{name}")
}

fn numbers(text: &str) -> Vec<f32> {
    text.split_whitespace().map(|number| number.parse().unwrap()).collect()
}

/// Part of a photo, turned, and the fields of what MediaPipe finds in it.
struct Case {
    title: String,
    pixels: Vec<u8>,
    size: [u32; 2],
    subjects: Vec<&'static str>,
}

impl Case {
    fn all(name: &str) -> Vec<Self> {
        let cases: Vec<_> = RECORDED.lines().filter(|line| line.starts_with(name)).map(Self::read).collect();
        assert!(cases.len() >= 3);
        cases
    }

    fn read(line: &'static str) -> Self {
        let fields: Vec<_> = line.split('|').collect();
        let [x, y, width, height, copies, degrees] = numbers(fields[1])[..] else { panic!("{line}") };
        let file = fs::read(asset(fields[0].split_once(' ').unwrap().1)).unwrap();
        let view = Image::encoded(&file)
            .warp(RotatedRect { x, y, width, height, angle: degrees.to_radians() }, Border::Padding);
        let (view, _) = view.filter(Filter::Tf2Bilinear).to_vec::<u8>(width as u32, height as u32).unwrap();
        let pixels = Vec::from_iter(view.chunks(3 * width as usize).map(|row| row.repeat(copies as usize))).concat();
        let size = [(copies * width) as u32, height as u32];
        Self { title: fields[..2].join(" "), pixels, size, subjects: fields[2..].to_vec() }
    }

    fn image(&self) -> Image<'_> {
        Image::raw(&self.pixels, self.size[0], self.size[1], PixelFormat::Rgb)
    }

    /// `limit` is a share of each subject's size.
    #[track_caller]
    fn assert_matches(&self, found: &[Subject], limit: f32) {
        let (title, mut found) = (&self.title, found.to_vec());
        found.sort_by(|a, b| a.points[0].x.total_cmp(&b.points[0].x));
        assert_eq!(3 * found.len(), self.subjects.len(), "{title}");
        for (subject, [points, world, classes]) in found.iter().zip(self.subjects.as_chunks().0) {
            let step = if subject.points.len() > 400 { FACE_STEP } else { 1 };
            let error = distance(&Vec::from_iter(subject.points.iter().copied().step_by(step)), points);
            assert!(error[0] < limit && error[1] < 3.0 * limit, "{title}: {error:?}");
            let error = distance(&subject.world, world);
            assert!(world.is_empty() || error[0] < limit && error[1] < 3.0 * limit, "{title}: in metres {error:?}");

            let (actual, expected) =
                (subject.handedness.iter().chain(&subject.gesture), Vec::from_iter(classes.split_whitespace()));
            assert_eq!(2 * actual.clone().count(), expected.len(), "{title}");
            for (class, [label, score]) in actual.zip(expected.as_chunks().0) {
                assert!(
                    class.to_string() == *label && (class.score - numbers(score)[0]).abs() < 0.02,
                    "{title}: {class:?}"
                );
            }
        }
    }
}

/// The mean distance in the photo's plane, and in depth, as shares of the longer side of the expected points' bounds.
fn distance(actual: &[Point], expected: &str) -> [f32; 2] {
    let expected = numbers(expected);
    assert_eq!(3 * actual.len(), expected.len());
    let along = |axis| expected.iter().copied().skip(axis).step_by(3);
    let side = |axis| along(axis).fold(f32::MIN, f32::max) - along(axis).fold(f32::MAX, f32::min);
    let gaps =
        actual.iter().zip(expected.as_chunks().0).map(|(a, [x, y, z])| [(a.x - x).hypot(a.y - y), (a.z - z).abs()]);
    [0, 1].map(|part| gaps.clone().map(|gap| gap[part]).sum::<f32>() / actual.len() as f32 / side(0).max(side(1)))
}

#[test]
fn faces_hands_bodies_and_gestures_are_mediapipes_at_any_angle() {
    use SubjectKind::*;
    for (name, kind) in [("face", Face), ("hand", Hand), ("pose", Body), ("gesture", Hand)] {
        let mut landmarker = Landmarker::open(asset(&format!("{name}.task"))).unwrap();
        assert_eq!(landmarker.kind(), kind);
        for case in Case::all(name) {
            case.assert_matches(&landmarker.detect(&case.image()).unwrap(), 0.01);
        }
    }
}

#[test]
fn a_hand_is_tracked_as_mediapipe_tracks_it() {
    let mut landmarker = Landmarker::open(asset("hand.task")).unwrap();
    for frame in Case::all("video") {
        let hands = landmarker.track(&frame.image()).unwrap();
        frame.assert_matches(&hands, 0.01);
        assert_eq!(hands[0].id, 0);
    }
}

#[test]
fn the_detector_runs_only_when_a_subject_is_lost_or_its_turn_has_come() {
    for name in ["face", "pose"] {
        let case = Case::all(name).swap_remove(1);
        let ids = |subjects: wasmedge_tract_guest::Result<Vec<Subject>>| {
            Vec::from_iter(subjects.unwrap().iter().map(|one| one.id))
        };
        // The detector sees nothing in this corner, so whatever is found has been tracked.
        let (whole, corner) = (case.image(), case.image().region(Rect::from_corners(-9.0, -9.0, 1.0, 1.0)));
        let mut landmarker = Landmarker::open(asset(&format!("{name}.task"))).unwrap().max_subjects(1);
        assert_eq!(ids(landmarker.track(&corner)), []);
        let first = landmarker.track(&whole).unwrap().remove(0);
        assert_eq!(ids(landmarker.detect(&corner)), []);
        assert_fails(landmarker.track(&Image::encoded(b"no photo")), BadImage, "not a JPEG");
        for _ in 0..3 {
            let Subject { id, rect, .. } = landmarker.track(&corner).unwrap().remove(0);
            let moved = (rect.x - first.rect.x).hypot(rect.y - first.rect.y);
            assert!(id == 0 && moved < 0.1 * first.rect.height, "{name}: {rect:?} after {:?}", first.rect);
        }
        assert_eq!(ids(landmarker.track(&Image::raw(&[0], 1, 1, PixelFormat::Gray))), []);
        assert_eq!(ids(landmarker.track(&whole)), [1]);
        landmarker.reset();
        assert_eq!(ids(landmarker.track(&corner)), []);
    }

    let pair = Case::all("face").swap_remove(3);
    let mut landmarker = Landmarker::open(asset("face.task")).unwrap().search_interval(3);
    assert_eq!(landmarker.track(&pair.image().region(Rect::from_corners(300.0, 0.0, 600.0, 400.0))).unwrap().len(), 1);
    assert_eq!([(); 7].map(|()| landmarker.track(&pair.image()).unwrap().len()), [1, 1, 2, 2, 2, 2, 2]);
}

#[test]
fn models_are_taken_one_by_one_if_they_belong_together() {
    let pair = |detector: &str, landmarks: &str| {
        let open = |name| Session::open(asset(&format!("{name}_detector.tflite"))).unwrap();
        Landmarker::new(open(detector), open(landmarks))
    };
    let case = Case::all("hand").swap_remove(1);
    case.assert_matches(&pair("hand", "hand_landmarks").unwrap().detect(&case.image()).unwrap(), 0.01);
    assert_fails(pair("face", "hand_landmarks"), BadModel, "need a detector with 7 keypoints");
    assert_fails(pair("hand_landmarks", "hand"), BadModel, "not the landmarks of a face, a hand or a body");
}

#[test]
fn a_damaged_bundle_is_refused_with_the_cause() {
    let bundle = fs::read(asset("face.task")).unwrap();
    assert_fails(Landmarker::open(asset("face_detector.tflite")), BadModel, "a single model");
    assert_fails(Landmarker::from_bytes(&bundle[..bundle.len() / 2]), BadModel, "zip archive");
    let mut damaged = bundle.clone();
    damaged[1000] ^= 1;
    assert_fails(Landmarker::from_bytes(&damaged), BadModel, "face_detector.tflite: ");

    // The last place where a name stands is the archive's directory.
    let mut renamed = bundle;
    let at = renamed.windows(13).rposition(|name| name == b"face_detector").unwrap();
    renamed[at] = b'l';
    assert_fails(Landmarker::from_bytes(&renamed), BadModel, "no face_detector.tflite: its files are [\"lace_");
}
