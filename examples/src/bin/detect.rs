use std::path::PathBuf;

use examples::photos::{Photos, Report, color, rounded, take_labels};
use examples::{Range, in_range};
use serde_json::{Value, json};
use wasmedge_tract_guest::Result;
use wasmedge_tract_guest::imaging::{Canvas, Color, Rect};
use wasmedge_tract_guest::vision::{DetectorOptions, Object, Point};

/// Prints the objects that an SSD, a MediaPipe detector or a YOLO export finds in photos, with their boxes in pixels.
#[derive(argh::FromArgs)]
#[argh(help_triggers("-h", "--help"))]
struct Args {
    /// a .tflite, .onnx or .pb file, or a SavedModel's folder
    #[argh(positional)]
    model: PathBuf,
    /// photos or folders, and last perhaps a file of labels (default: the labels packed in the model)
    #[argh(positional)]
    photos: Vec<PathBuf>,
    /// the lowest score to report (default: 0.5)
    #[argh(option, default = "0.5")]
    threshold: f32,
    /// the model's values for black and white, such as -1,1 (default: from its metadata or its kind)
    #[argh(option)]
    range: Option<Range>,
    /// the number of keypoints, for a YOLO export that has lost its metadata
    #[argh(option)]
    keypoints: Option<usize>,
    /// where to write the photo with its boxes, as .jpg or .png, or a folder for many
    #[argh(option)]
    output: Option<PathBuf>,
    /// print a line of JSON for each photo
    #[argh(switch)]
    json: bool,
}

fn main() -> anyhow::Result<()> {
    let mut args: Args = argh::from_env();
    let mut options = DetectorOptions::new().threshold(args.threshold);
    if let Some(labels) = take_labels(&mut args.photos)? {
        options = options.labels(labels);
    }
    if let Some(count) = args.keypoints {
        options = options.keypoints(count);
    }
    let mut detector = options.open(&args.model)?;
    let (photos, mut found) = (Photos::new(&args.photos, args.output.as_deref(), args.json)?, 0);
    photos.each(|photo| {
        let objects = detector.detect(&in_range(*photo, args.range))?;
        found += objects.len();
        Ok(Objects(objects))
    })?;
    if found == 0 {
        eprintln!("nothing scores {} or more", args.threshold);
    }
    Ok(())
}

struct Objects(Vec<Object>);

impl Report for Objects {
    const KEY: &str = "objects";

    fn lines(&self) -> Vec<String> {
        let line = |Object { class, rect: Rect { x, y, width, height }, .. }: &Object| {
            format!("{class}\t{:.3}\t{width:.0}x{height:.0} at {x:.0},{y:.0}", class.score)
        };
        self.0.iter().map(line).collect()
    }

    fn json(&self) -> Value {
        let point = |point: &Point| json!([rounded(point.x, 2), rounded(point.y, 2), rounded(point.visibility, 4)]);
        let object = |Object { class, rect, keypoints, .. }: &Object| {
            let rect = [rect.x, rect.y, rect.width, rect.height].map(|value| rounded(value, 2));
            let mut object =
                json!({ "label": class.label, "class": class.index, "score": rounded(class.score, 4), "box": rect });
            if !keypoints.is_empty() {
                object["keypoints"] = keypoints.iter().map(point).collect();
            }
            object
        };
        self.0.iter().map(object).collect()
    }

    fn draw(&self, canvas: &mut Canvas) -> Result<()> {
        for (index, Object { class, rect, keypoints, mask, .. }) in self.0.iter().enumerate().rev() {
            if let Some(mask) = mask {
                canvas.mask(
                    &mask.probabilities,
                    mask.width,
                    mask.height,
                    mask.area,
                    color(index + 1).with_alpha(150),
                )?;
            }
            canvas.outline(*rect, Color::GREEN)?;
            canvas.label(rect.x, rect.y, &format!("{class} {:.2}", class.score), Color::GREEN)?;
            for point in keypoints.iter().filter(|point| point.visibility >= 0.5) {
                canvas.dot(point.x, point.y, Color::RED)?;
            }
        }
        Ok(())
    }
}
