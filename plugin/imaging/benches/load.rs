//! Prints the median milliseconds that each file takes to become 224x224 RGB, through the 0.2 and the 0.3 functions.
//! `compare.py` sets these beside OpenCV's and Pillow's.

use std::error::Error;
use std::hint::black_box;
use std::time::Instant;
use std::{env, fs};

use wasmedge_tract_imaging::{Convention, Limits, PixelType, Size, load_stretched};

const RUNS: usize = 15;

fn main() -> Result<(), Box<dyn Error>> {
    for path in env::args().skip(1).filter(|argument| argument != "--bench") {
        let file = fs::read(path)?;
        for convention in [Convention::V02, Convention::V03] {
            let mut times = Vec::new();
            for _ in 0..RUNS {
                let started = Instant::now();
                black_box(load_stretched(
                    &file,
                    Size::new(224, 224),
                    convention,
                    PixelType::Rgb8,
                    Limits::pixels(u64::MAX),
                )?);
                times.push(started.elapsed());
            }
            times.sort();
            println!("{}", times[RUNS / 2].as_secs_f64() * 1e3);
        }
    }
    Ok(())
}
