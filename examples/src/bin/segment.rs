use std::path::PathBuf;

use anyhow::Result;
use examples::{Range, in_range, read, save};
use wasmedge_tract_guest::imaging::{Canvas, Color, Image};
use wasmedge_tract_guest::{Labels, Session};

/// Prints how much of a photo each class of a segmentation model covers.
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
    /// the model's values for black and white, such as -1,1 (default: from its metadata)
    #[argh(option)]
    range: Option<Range>,
    /// where to write the photo with every class but the first tinted, as .jpg or .png
    #[argh(option)]
    output: Option<PathBuf>,
}

fn main() -> Result<()> {
    let args: Args = argh::from_env();
    let mut session = Session::open(&args.model)?;
    let labels = args.labels.map_or_else(|| session.labels(0), Labels::open)?;
    let file = read(&args.image)?;
    let photo = in_range(Image::encoded(&file), args.range);
    let mapping = photo.feed(&mut session, 0)?;
    session.try_run()?;

    let mask = session.mask(0, &labels)?;
    for class in &mask.coverage {
        println!("{class}\t{:.1}%", 100.0 * class.score);
    }

    if let Some(path) = args.output {
        let last = mask.coverage.iter().map(|class| class.index).max().unwrap_or(0);
        let tint = |class: usize| {
            let [red, green, blue] = [229, 53, 151].map(|step| (class * step % 256) as u8);
            Color::rgb(red, green, blue).with_alpha(if class == 0 { 0 } else { 150 })
        };
        let palette: Vec<Color> = (0..=last).map(tint).collect();
        let mut canvas = Canvas::new(&photo)?;
        canvas.classes(&mask.classes, mask.width, mask.height, mapping.area(), &palette)?;
        save(&canvas, &path)?;
    }
    Ok(())
}
