use std::path::PathBuf;

use examples::photos::{Photos, Report, color, rounded, take_labels};
use examples::{Range, in_range};
use serde_json::{Value, json};
use wasmedge_tract_guest::imaging::Canvas;
use wasmedge_tract_guest::vision::{Segmentation, Segmenter};
use wasmedge_tract_guest::{Class, Result, Session};

/// Prints how much of each photo each class of a segmentation model covers.
#[derive(argh::FromArgs)]
#[argh(help_triggers("-h", "--help"))]
struct Args {
    /// a .tflite, .onnx or .pb file, or a SavedModel's folder
    #[argh(positional)]
    model: PathBuf,
    /// photos or folders, and last perhaps a file of labels (default: the labels packed in the model)
    #[argh(positional)]
    photos: Vec<PathBuf>,
    /// the model's values for black and white, such as -1,1, or imagenet (default: from its metadata)
    #[argh(option)]
    range: Option<Range>,
    /// where to write the photo with every class but the first tinted, as .jpg or .png, or a folder for many
    #[argh(option)]
    output: Option<PathBuf>,
    /// print a line of JSON for each photo
    #[argh(switch)]
    json: bool,
}

fn main() -> anyhow::Result<()> {
    let mut args: Args = argh::from_env();
    let mut segmenter = Segmenter::new(Session::open(&args.model)?, take_labels(&mut args.photos)?)?;
    Photos::new(&args.photos, args.output.as_deref(), args.json)?
        .each(|photo| segmenter.segment(&in_range(*photo, args.range)).map(Shares))
}

struct Shares(Segmentation);

impl Report for Shares {
    const KEY: &str = "classes";

    fn lines(&self) -> Vec<String> {
        self.0.mask.coverage.iter().map(|class| format!("{class}\t{:.1}%", 100.0 * class.score)).collect()
    }

    fn json(&self) -> Value {
        let class =
            |class: &Class| json!({ "label": class.label, "class": class.index, "share": rounded(class.score, 4) });
        self.0.mask.coverage.iter().map(class).collect()
    }

    fn draw(&self, canvas: &mut Canvas) -> Result<()> {
        let Segmentation { mask, mapping, .. } = &self.0;
        let last = mask.coverage.iter().map(|class| class.index).max().unwrap_or(0);
        let palette: Vec<_> =
            (0..=last).map(|class| color(class).with_alpha(if class == 0 { 0 } else { 150 })).collect();
        canvas.classes(&mask.classes, mask.width, mask.height, mapping.area(), &palette)
    }
}
