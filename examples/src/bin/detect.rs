use std::path::PathBuf;

use examples::photos::{Photos, take_labels};
use examples::reports::Objects;
use examples::{Range, in_range};
use wasmedge_tract_guest::vision::DetectorOptions;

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
