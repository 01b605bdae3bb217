use std::path::PathBuf;

use anyhow::Result;
use examples::{Range, in_range, read};
use wasmedge_tract_guest::imaging::Image;
use wasmedge_tract_guest::{Labels, Session};

/// Prints what a classifier sees in a photo, best first.
#[derive(argh::FromArgs)]
#[argh(help_triggers("-h", "--help"))]
struct Args {
    /// a .tflite or .pb file, or a SavedModel's folder
    #[argh(positional)]
    model: PathBuf,
    /// the photo
    #[argh(positional)]
    image: PathBuf,
    /// a list, table, JSON file or map of labels (default: the labels packed in the model)
    #[argh(positional)]
    labels: Option<PathBuf>,
    /// how many classes to print (default: 5)
    #[argh(option, default = "5")]
    top: usize,
    /// the model's values for black and white, such as -1,1 (default: from its metadata)
    #[argh(option)]
    range: Option<Range>,
}

fn main() -> Result<()> {
    let args: Args = argh::from_env();
    let mut session = Session::open(&args.model)?;
    let labels = args.labels.map_or_else(|| session.labels(0), Labels::open)?;
    in_range(Image::encoded(&read(&args.image)?), args.range).feed(&mut session, 0)?;
    session.try_run()?;
    for class in session.top_k(0, args.top, &labels)? {
        println!("{class}\t{:.3}", class.score);
    }
    Ok(())
}
