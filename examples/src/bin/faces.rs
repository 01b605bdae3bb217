use std::path::PathBuf;

use anyhow::{Result, ensure};
use examples::{read, save};
use wasmedge_tract_guest::Session;
use wasmedge_tract_guest::imaging::{Canvas, Color, Fit, Image, Rect};

/// Finds the faces in a photo with MediaPipe's short-range detector, which suits faces within two metres.
#[derive(argh::FromArgs)]
#[argh(help_triggers("-h", "--help"))]
struct Args {
    /// face_detection_short_range.tflite
    #[argh(positional)]
    model: PathBuf,
    /// the photo
    #[argh(positional)]
    image: PathBuf,
    /// the lowest score to report (default: 0.5)
    #[argh(option, default = "0.5")]
    threshold: f32,
    /// where to write the photo with its faces marked, as .jpg or .png
    #[argh(option)]
    output: Option<PathBuf>,
}

/// The model scores fixed anchors, on two grids: cells along a side, and anchors in a cell.
const GRIDS: [(usize, usize); 2] = [(16, 2), (8, 6)];
/// It gives each anchor's offsets in pixels of its input, which is this wide.
const SIDE: f32 = 128.0;
/// Boxes that overlap by more than this are the same face.
const SAME_FACE: f32 = 0.3;

/// Positions run from 0 to 1 across the model's input.
struct Face {
    score: f32,
    rect: Rect,
    /// The eyes, nose, mouth and ears.
    points: Vec<(f32, f32)>,
}

fn main() -> Result<()> {
    let args: Args = argh::from_env();
    let mut session = Session::open(&args.model)?;
    let file = read(&args.image)?;
    let photo = Image::encoded(&file).fit(Fit::Letterbox).range(-1.0, 1.0);
    let mapping = photo.feed(&mut session, 0)?;
    session.try_run()?;

    let faces = find_faces(&session, args.threshold)?;
    println!("{} in the photo", if faces.len() == 1 { "1 face".to_owned() } else { format!("{} faces", faces.len()) });
    for face in &faces {
        let Rect { x, y, width, height } = mapping.rect(face.rect);
        println!("face\t{:.3}\t{width:.0}x{height:.0} at {x:.0},{y:.0}", face.score);
    }

    if let Some(path) = args.output {
        let mut canvas = Canvas::new(&photo)?;
        for face in &faces {
            let rect = mapping.rect(face.rect);
            canvas.outline(rect, Color::GREEN)?;
            canvas.label(rect.x, rect.y, &format!("{:.2}", face.score), Color::GREEN)?;
            for (x, y) in face.points.iter().map(|&(x, y)| mapping.point(x, y)) {
                canvas.dot(x, y, Color::RED)?;
            }
        }
        save(&canvas, &path)?;
    }
    Ok(())
}

fn find_faces(session: &Session, threshold: f32) -> Result<Vec<Face>> {
    let shapes: Vec<_> =
        (0..session.outputs().len()).map(|output| session.output_shape(output)).collect::<Result<_, _>>()?;
    ensure!(shapes == [[1, 896, 16], [1, 896, 1]], "this is not the short-range face detector: it gives {shapes:?}");
    let (offsets, logits) = (session.dequantized(0)?, session.dequantized(1)?);

    let lowest_logit = (threshold / (1.0 - threshold)).ln();
    let mut candidates = Vec::new();
    for (((x, y), offsets), &logit) in anchors().zip(offsets.rows()).zip(&*logits) {
        if logit >= lowest_logit {
            let point = |pair: &[f32]| (x + pair[0] / SIDE, y + pair[1] / SIDE);
            let (x, y) = point(offsets);
            let rect = Rect::from_center(x, y, offsets[2] / SIDE, offsets[3] / SIDE);
            let points = offsets[4..].chunks(2).map(point).collect();
            candidates.push(Face { score: 1.0 / (1.0 + (-logit).exp()), rect, points });
        }
    }

    candidates.sort_by(|a, b| b.score.total_cmp(&a.score));
    let mut faces: Vec<Face> = Vec::new();
    for candidate in candidates {
        if faces.iter().all(|face| overlap(face.rect, candidate.rect) <= SAME_FACE) {
            faces.push(candidate);
        }
    }
    Ok(faces)
}

fn anchors() -> impl Iterator<Item = (f32, f32)> {
    GRIDS.into_iter().flat_map(|(side, per_cell)| {
        let middle = move |index| (index as f32 + 0.5) / side as f32;
        (0..side * side * per_cell)
            .map(move |anchor| (middle(anchor / per_cell % side), middle(anchor / per_cell / side)))
    })
}

/// Intersection over union.
fn overlap(a: Rect, b: Rect) -> f32 {
    let width = (a.x + a.width).min(b.x + b.width) - a.x.max(b.x);
    let height = (a.y + a.height).min(b.y + b.height) - a.y.max(b.y);
    let shared = width.max(0.0) * height.max(0.0);
    shared / (a.width * a.height + b.width * b.height - shared)
}
