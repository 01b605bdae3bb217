use std::path::PathBuf;

use anyhow::{Result, ensure};
use examples::{read, save};
use wasmedge_tract_guest::Session;
use wasmedge_tract_guest::imaging::{Canvas, Channels, Color, Image, Rect};

/// Finds the faces in a photo with MTCNN, a frozen TensorFlow graph that searches it at every scale.
#[derive(argh::FromArgs)]
#[argh(help_triggers("-h", "--help"))]
struct Args {
    /// mtcnn.pb
    #[argh(positional)]
    model: PathBuf,
    /// the photo
    #[argh(positional)]
    image: PathBuf,
    /// the width of the smallest face to look for, in pixels (default: 20)
    #[argh(option, default = "20.0")]
    min_size: f32,
    /// where to write the photo with its faces marked, as .jpg or .png
    #[argh(option)]
    output: Option<PathBuf>,
}

fn main() -> Result<()> {
    let args: Args = argh::from_env();
    let mut session = Session::open(&args.model)?;
    let file = read(&args.image)?;
    // The graph takes a photo of any size, so it gets this one's own, and answers in its pixels.
    let photo = Image::encoded(&file).channels(Channels::Bgr).range(0.0, 255.0);
    photo.feed(&mut session, "input")?;
    session.set_input_with_shape("min_size", &[args.min_size], &[])?;
    session.set_input_with_shape("thresholds", &[0.6f32, 0.7, 0.7], &[3])?;
    session.set_input_with_shape("factor", &[0.709f32], &[])?;
    let outputs = ["box", "prob", "landmarks"];
    outputs.iter().try_for_each(|name| session.request_output(name))?;
    session.try_run()?;

    let [boxes, scores, landmarks] = outputs.map(|name| session.output::<f32>(name));
    let (boxes, scores, landmarks) = (boxes?, scores?, landmarks?);
    ensure!([boxes.len(), landmarks.len()] == [4 * scores.len(), 10 * scores.len()], "the outputs are not MTCNN's");
    let rects =
        boxes.as_chunks().0.iter().map(|&[top, left, bottom, right]| Rect::from_corners(left, top, right, bottom));
    println!(
        "{} in the photo",
        if scores.len() == 1 { "1 face".to_owned() } else { format!("{} faces", scores.len()) }
    );
    for (Rect { x, y, width, height }, score) in rects.clone().zip(&*scores) {
        println!("face\t{score:.3}\t{width:.0}x{height:.0} at {x:.0},{y:.0}");
    }

    if let Some(path) = args.output {
        let mut canvas = Canvas::new(&photo)?;
        for (rect, (ys, xs)) in rects.zip(landmarks.chunks(10).map(|points| points.split_at(5))) {
            canvas.set_line_width((rect.width / 40.0).max(1.0));
            canvas.outline(rect, Color::GREEN)?;
            xs.iter().zip(ys).try_for_each(|(&x, &y)| canvas.dot(x, y, Color::RED))?;
        }
        save(&canvas, &path)?;
    }
    Ok(())
}
