use std::path::PathBuf;

use examples::photos::{Photos, Report, rounded};
use serde_json::{Value, json};
use wasmedge_tract_guest::imaging::{Canvas, Color, Rect};
use wasmedge_tract_guest::vision::{Landmarker, Point, Subject, SubjectKind};
use wasmedge_tract_guest::{Result, Session};

/// Finds the faces, hands or bodies in photos, and their landmarks, with MediaPipe's models.
#[derive(argh::FromArgs)]
#[argh(help_triggers("-h", "--help"))]
struct Args {
    /// a .task bundle, or with --detector, a landmark model's .tflite file
    #[argh(positional)]
    model: PathBuf,
    /// photos or folders
    #[argh(positional)]
    photos: Vec<PathBuf>,
    /// the detector's .tflite file, for a model that is not in a bundle
    #[argh(option)]
    detector: Option<PathBuf>,
    /// the lowest score to report (default: 0.5)
    #[argh(option, default = "0.5")]
    threshold: f32,
    /// the most subjects in a photo (default: 8)
    #[argh(option, default = "8")]
    subjects: usize,
    /// take the photos for the frames of a video, and follow each subject through them
    #[argh(switch)]
    track: bool,
    /// where to write the photo with its landmarks, as .jpg or .png, or a folder for many
    #[argh(option)]
    output: Option<PathBuf>,
    /// print a line of JSON for each photo
    #[argh(switch)]
    json: bool,
}

/// The points that are joined by lines.
const HAND: &[&[usize]] =
    &[&[0, 1, 2, 3, 4], &[0, 5, 6, 7, 8], &[9, 10, 11, 12], &[13, 14, 15, 16], &[0, 17, 18, 19, 20], &[5, 9, 13, 17]];
const BODY: &[&[usize]] =
    &[&[19, 15, 13, 11, 12, 14, 16, 20], &[11, 23, 25, 27, 29, 31], &[12, 24, 26, 28, 30, 32], &[23, 24]];

fn main() -> anyhow::Result<()> {
    let args: Args = argh::from_env();
    let landmarker = match &args.detector {
        Some(detector) => Landmarker::new(Session::open(detector)?, Session::open(&args.model)?)?,
        None => Landmarker::open(&args.model)?,
    };
    let mut landmarker = landmarker.threshold(args.threshold).max_subjects(args.subjects);
    let (photos, mut found) = (Photos::new(&args.photos, args.output.as_deref(), args.json)?, 0);
    photos.each(|photo| {
        let subjects = if args.track { landmarker.track(photo)? } else { landmarker.detect(photo)? };
        found += subjects.len();
        Ok(Subjects(landmarker.kind(), subjects))
    })?;
    if found == 0 {
        eprintln!("nothing scores {} or more", args.threshold);
    }
    Ok(())
}

struct Subjects(SubjectKind, Vec<Subject>);

impl Report for Subjects {
    const KEY: &str = "subjects";

    fn lines(&self) -> Vec<String> {
        let kind = format!("{:?}", self.0).to_lowercase();
        let line = |Subject { id, score, rect: Rect { x, y, width, height }, handedness, gesture, .. }: &Subject| {
            let classes: String = handedness.iter().chain(gesture).map(|class| format!("\t{class}")).collect();
            format!("{kind} {id}\t{score:.3}\t{width:.0}x{height:.0} at {x:.0},{y:.0}{classes}")
        };
        self.1.iter().map(line).collect()
    }

    fn json(&self) -> Value {
        let point = |point: &Point| [point.x, point.y, point.z].map(|value| rounded(value, 2));
        let subject = |Subject { id, score, points, handedness, gesture, .. }: &Subject| {
            let points: Vec<_> = points.iter().map(point).collect();
            let mut subject = json!({ "id": id, "score": rounded(*score, 4), "points": points });
            for (key, class) in [("handedness", handedness), ("gesture", gesture)] {
                if let Some(class) = class {
                    subject[key] = class.label.clone().unwrap_or_else(|| class.to_string()).into();
                }
            }
            subject
        };
        self.1.iter().map(subject).collect()
    }

    fn draw(&self, canvas: &mut Canvas) -> Result<()> {
        let (chains, lines_a_side) = match self.0 {
            SubjectKind::Hand => (HAND, 70.0),
            SubjectKind::Body => (BODY, 150.0),
            _ => (&[][..], 200.0),
        };
        let is_seen = |point: &Point| point.visibility >= 0.5;
        for Subject { points, rect, gesture, .. } in &self.1 {
            canvas.set_line_width((rect.width.max(rect.height) / lines_a_side).max(0.5));
            for ends in chains.iter().flat_map(|chain| chain.windows(2)) {
                let (from, to) = (points[ends[0]], points[ends[1]]);
                if is_seen(&from) && is_seen(&to) {
                    canvas.line((from.x, from.y), (to.x, to.y), Color::WHITE)?;
                }
            }
            for point in points.iter().filter(|point| is_seen(point)) {
                canvas.dot(point.x, point.y, Color::GREEN)?;
            }
            if let Some(gesture) = gesture {
                canvas.label(rect.x, rect.y, &gesture.to_string(), Color::GREEN)?;
            }
        }
        Ok(())
    }
}
