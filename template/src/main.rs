//! Classifies a photo. `model.tflite` only tells red from green and blue: put your own in its place.

use std::{env, fs};

use wasmedge_tract_guest::imaging::Image;
use wasmedge_tract_guest::{Class, Result, Session};

fn classify(image: Image) -> Result<Vec<Class>> {
    let mut session = Session::open("model.tflite")?;
    image.feed(&mut session, 0)?;
    session.try_run()?;
    session.top_k(0, 3, &session.labels(0)?)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = env::args().nth(1).ok_or("name a photo in this folder: cargo run -- photo.jpg")?;
    let photo = fs::read(&path).map_err(|cause| format!("cannot read {path}: {cause}"))?;
    for class in classify(Image::encoded(&photo))? {
        println!("{class}: {:.2}", class.score);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use wasmedge_tract_guest::imaging::PixelFormat;

    use super::*;

    #[test]
    fn a_blue_pixel_is_blue() -> Result<()> {
        let classes = classify(Image::raw(&[0, 0, 255], 1, 1, PixelFormat::Rgb))?;
        assert_eq!(classes[0].to_string(), "blue");
        Ok(())
    }
}
