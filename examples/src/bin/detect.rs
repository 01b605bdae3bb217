use std::path::PathBuf;

use anyhow::Result;
use examples::{Range, in_range, read, save};
use wasmedge_tract_guest::imaging::{Canvas, Color, Image, Rect};
use wasmedge_tract_guest::{DataType, Detection, Labels, Session};

/// Prints the objects that an SSD-style detector finds in a photo, with their boxes in pixels.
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
    /// the lowest score to report (default: 0.5)
    #[argh(option, default = "0.5")]
    threshold: f32,
    /// the model's values for black and white, such as -1,1 (default: from its metadata)
    #[argh(option)]
    range: Option<Range>,
    /// where to write the photo with its boxes, as .jpg or .png
    #[argh(option)]
    output: Option<PathBuf>,
}

fn main() -> Result<()> {
    let args: Args = argh::from_env();
    let mut session = Session::open(&args.model)?;
    let labels = args.labels.map_or_else(|| packed_labels(&session), Labels::open)?;
    let file = read(&args.image)?;
    let photo = in_range(Image::encoded(&file), args.range);
    let mapping = photo.feed(&mut session, 0)?;
    zero_other_inputs(&mut session)?;
    session.try_run()?;

    let detections = session.detections(args.threshold, &labels)?;
    for Detection { class, rect, .. } in &detections {
        let Rect { x, y, width, height } = mapping.rect(*rect);
        println!("{class}\t{:.3}\t{width:.0}x{height:.0} at {x:.0},{y:.0}", class.score);
    }
    if detections.is_empty() {
        eprintln!("nothing scores {} or more", args.threshold);
    }

    if let Some(path) = args.output {
        let mut canvas = Canvas::new(&photo)?;
        for Detection { class, rect, .. } in detections.iter().rev() {
            let rect = mapping.rect(*rect);
            canvas.outline(rect, Color::GREEN)?;
            canvas.label(rect.x, rect.y, &format!("{class} {:.2}", class.score), Color::GREEN)?;
        }
        save(&canvas, &path)?;
    }
    Ok(())
}

/// A detector for video also takes its state from the frame before, and a single photo has none.
fn zero_other_inputs(session: &mut Session) -> Result<()> {
    for input in session.inputs().to_vec().iter().skip(1) {
        let zero = input.quantization.as_ref().and_then(|q| q.zero_points.first().copied()).unwrap_or(0);
        match (input.data_type, input.element_count()) {
            (Some(DataType::U8), Some(len)) => session.set_input(&input.name, &vec![zero as u8; len])?,
            (Some(DataType::I8), Some(len)) => session.set_input(&input.name, &vec![zero as i8; len])?,
            (Some(DataType::F32), Some(len)) => session.set_input(&input.name, &vec![0f32; len])?,
            _ => {}
        }
    }
    Ok(())
}

/// Exporters differ in which output they attach the labels to.
fn packed_labels(session: &Session) -> wasmedge_tract_guest::Result<Labels> {
    let mut all = (0..session.outputs().len()).map(|output| session.labels(output));
    all.find(|labels| !labels.as_ref().is_ok_and(Labels::is_empty)).unwrap_or(Ok(Labels::default()))
}
