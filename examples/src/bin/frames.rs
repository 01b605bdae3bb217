use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use examples::{Range, in_range, read};
use wasmedge_tract_guest::imaging::{Canvas, Image};
use wasmedge_tract_guest::{Escaped, Session};

/// Classifies a series of frames. Each is read and decoded while the model runs on the one before.
#[derive(argh::FromArgs)]
#[argh(help_triggers("-h", "--help"))]
struct Args {
    /// a .tflite, .onnx or .pb file, or a SavedModel's folder
    #[argh(positional)]
    model: PathBuf,
    /// the frames, in order
    #[argh(positional)]
    frames: Vec<PathBuf>,
    /// the model's values for black and white, such as -1,1, or imagenet (default: from its metadata)
    #[argh(option)]
    range: Option<Range>,
}

fn main() -> Result<()> {
    let args: Args = argh::from_env();
    ensure!(!args.frames.is_empty(), "name at least one frame");
    let mut session = Session::open(&args.model)?;
    let labels = session.labels(0)?;
    let mut frames = args.frames.iter().map(|path| {
        let frame = Canvas::new(&Image::encoded(&read(path)?)).with_context(|| path.display().to_string())?;
        anyhow::Ok((path, frame))
    });

    let started = Instant::now();
    let mut next = frames.next();
    while let Some((path, frame)) = next.transpose()? {
        in_range(frame.as_image(), args.range).feed(&mut session, 0)?;
        let run = session.start()?;
        next = frames.next();
        run.wait()?;
        for class in session.top_k(0, 1, &labels)? {
            println!("{}\t{class}\t{:.3}", Escaped(&path.to_string_lossy()), class.score);
        }
    }
    eprintln!("{:.1} frames a second", args.frames.len() as f64 / started.elapsed().as_secs_f64());
    Ok(())
}
