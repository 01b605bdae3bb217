//! A guest for `tests/cli/load.rs`: `growth WORK SIZE` does some work at one size, checks the answer, and prints the
//! milliseconds of its quickest turn.

use std::time::Instant;
use std::{env, fs};

use wasmedge_tract_guest::imaging::{Canvas, Image, PixelFormat};
use wasmedge_tract_guest::{Labels, Session};

const WIDTH: u32 = 2000;

fn main() {
    let args: Vec<String> = env::args().collect();
    let size: usize = args[2].parse().unwrap();
    let (graph, photo) = (format!("/chain-{size}.pb"), format!("/photo-{size}.png"));
    match &*args[1] {
        "batch" => batch(size),
        "write-image" => write_image(&photo, size as u32 / WIDTH),
        "image" => image(&fs::read(photo).unwrap()),
        "graph" => chain(&graph, size),
        work => panic!("unknown work {work}"),
    }
}

fn time(mut work: impl FnMut()) {
    let turn = |_| {
        let start = Instant::now();
        work();
        start.elapsed()
    };
    println!("{:.2}", (0..3).map(turn).min().unwrap().as_secs_f64() * 1e3);
}

/// Zeros but for the end, because the interpreter would take longer to fill the batch than the model to run.
fn batch(rows: usize) {
    let mut session = Session::from_bytes(include_bytes!("../../../models/affine.tflite")).unwrap();
    let (mut x, mut y) = (vec![0f32; rows * 3], vec![0f32; rows * 3]);
    x[rows * 3 - 1] = 2.0;
    time(|| {
        session.set_input_with_shape("x", &x, &[rows, 3]).unwrap();
        session.try_run().unwrap();
        session.output_into("y", &mut y).unwrap();
    });
    assert_eq!((y[0], y[rows * 3 - 1]), (1.0, 5.0));
}

/// A PNG, because a JPEG would be decoded at a reduced scale.
fn write_image(path: &str, height: u32) {
    let flag = Image::encoded(include_bytes!("../../../models/flag.png"));
    let (pixels, _) = flag.to_vec::<u8>(WIDTH, height).unwrap();
    let canvas = Canvas::new(&Image::raw(&pixels, WIDTH, height, PixelFormat::Rgb)).unwrap();
    fs::write(path, canvas.to_png().unwrap()).unwrap();
}

fn image(photo: &[u8]) {
    let mut session = Session::from_bytes(include_bytes!("../../../models/colors.tflite")).unwrap();
    time(|| {
        Image::encoded(photo).feed(&mut session, 0).unwrap();
        session.try_run().unwrap();
    });
    assert_eq!(session.top_k(0, 1, &Labels::default()).unwrap()[0].index, 1);
}

/// One turn of loading, preparing and running, since a second would find the model in the plugin's cache.
fn chain(path: &str, nodes: usize) {
    let (file, start) = (fs::read(path).unwrap(), Instant::now());
    let mut session = Session::from_bytes(&file).unwrap();
    session.set_input_with_shape("0", &[1f32], &[1]).unwrap();
    session.try_run().unwrap();
    println!("{:.2}", start.elapsed().as_secs_f64() * 1e3);
    assert_eq!(*session.output::<f32>(0).unwrap(), [nodes as f32]);
}
