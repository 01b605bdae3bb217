use std::path::PathBuf;

use examples::photos::{Photos, take_labels};
use examples::reports::Classes;
use examples::{Range, in_range};
use wasmedge_tract_guest::Session;
use wasmedge_tract_guest::vision::Classifier;

/// Prints what a classifier sees in photos, best first.
#[derive(argh::FromArgs)]
#[argh(help_triggers("-h", "--help"))]
struct Args {
    /// a .tflite, .onnx or .pb file, or a SavedModel's folder
    #[argh(positional)]
    model: PathBuf,
    /// photos or folders, and last perhaps a file of labels (default: the labels packed in the model)
    #[argh(positional)]
    photos: Vec<PathBuf>,
    /// how many classes to print (default: 5)
    #[argh(option, default = "5")]
    top: usize,
    /// the model's values for black and white, such as -1,1, or imagenet (default: from its metadata)
    #[argh(option)]
    range: Option<Range>,
    /// where to write the photo with its best class, as .jpg or .png, or a folder for many
    #[argh(option)]
    output: Option<PathBuf>,
    /// print a line of JSON for each photo
    #[argh(switch)]
    json: bool,
}

fn main() -> anyhow::Result<()> {
    let mut args: Args = argh::from_env();
    let mut classifier = Classifier::new(Session::open(&args.model)?, take_labels(&mut args.photos)?)?;
    Photos::new(&args.photos, args.output.as_deref(), args.json)?
        .each(|photo| classifier.classify(&in_range(*photo, args.range), args.top).map(Classes))
}
