//! The plugin's side of `cargo xtask bench pipelines`: `pipeline MODEL PHOTO SECONDS`.
//!
//! It prints the number of things found, and the median time from the photo's bytes to them.

use std::error::Error;
use std::time::{Duration, Instant};
use std::{env, fs};

use wasmedge_tract_guest::imaging::Image;
use wasmedge_tract_guest::vision::{Detector, Landmarker};

fn main() -> Result<(), Box<dyn Error>> {
    let [model, photo, seconds] = &Vec::from_iter(env::args().skip(1))[..] else {
        return Err("wrong arguments".into());
    };
    let (file, budget) = (fs::read(photo)?, Duration::from_secs_f64(seconds.parse()?));
    let photo = Image::encoded(&file);
    if model.ends_with(".task") {
        let mut landmarker = Landmarker::open(model)?;
        time(budget, || Ok(landmarker.detect(&photo)?.len()))
    } else {
        let mut detector = Detector::open(model)?;
        time(budget, || Ok(detector.detect(&photo)?.len()))
    }
}

fn time(budget: Duration, mut work: impl FnMut() -> wasmedge_tract_guest::Result<usize>) -> Result<(), Box<dyn Error>> {
    let (found, start, mut times) = (work()?, Instant::now(), Vec::new());
    while times.len() < 5 || start.elapsed() < budget {
        let before = Instant::now();
        work()?;
        times.push(before.elapsed());
    }
    times.sort_unstable();
    println!("{found} {}", times[times.len() / 2].as_secs_f64());
    Ok(())
}
