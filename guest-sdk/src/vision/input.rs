//! How a photo gets into a model, where the caller has not said.

use crate::imaging::{Affine, Border, Color, Filter, Fit, Image, Mapping, RotatedRect};
use crate::{Result, Session};

/// The first input, if it is one image of a fixed size.
#[derive(Clone, Copy, Debug)]
pub struct Input {
    pub width: usize,
    pub height: usize,
    pub is_planar: bool,
}

impl Input {
    pub fn of(session: &Session) -> Option<Self> {
        match *session.inputs().first()?.shape.as_deref()? {
            [None | Some(1), Some(height @ 1..), Some(width @ 1..), Some(1 | 3)] => {
                Some(Self { width, height, is_planar: false })
            }
            [None | Some(1), Some(1 | 3), Some(height @ 1..), Some(width @ 1..)] => {
                Some(Self { width, height, is_planar: true })
            }
            _ => None,
        }
    }

    /// The number of cells in a grid with this stride.
    pub fn cells(self, stride: usize) -> usize {
        self.width.div_ceil(stride).saturating_mul(self.height.div_ceil(stride))
    }

    /// Feeds a crop as MediaPipe samples it: bilinearly, with each pixel at its cell's corner in place of its centre.
    /// Its models' answers move with half a pixel, so that matters.
    pub fn feed_crop(self, image: Image, crop: RotatedRect, border: Border, session: &mut Session) -> Result<Mapping> {
        let crop = Affine::from(crop);
        let shift =
            |[u, v, origin]: [f32; 3]| [u, v, origin + 0.5 - 0.5 * (u / self.width as f32 + v / self.height as f32)];
        let mapping = image.warp(Affine(crop.0.map(shift)), border).filter(Filter::Tf2Bilinear).feed(session, 0)?;
        Ok(mapping.warped(Some(crop)))
    }
}

/// The way that a model's own tools fit a photo to it.
#[derive(Clone, Copy, Debug)]
pub enum Framing {
    /// The defaults of [`Image`].
    Stretch,
    /// Ultralytics's, for a classifier.
    CenterCrop,
    /// Ultralytics's, for a detector.
    GrayLetterbox,
    /// MediaPipe's, for an object detector.
    BilinearStretch,
    /// MediaPipe's, for faces, palms and bodies.
    BlackLetterbox(Input),
}

#[derive(Clone, Copy, Debug)]
pub struct Preparation {
    pub framing: Framing,
    /// The values of black and white, for a model whose metadata lacks them.
    pub range: Option<[f32; 2]>,
}

impl Preparation {
    /// What the image itself says comes first.
    pub fn feed(self, image: &Image, session: &mut Session) -> Result<Mapping> {
        let image = image.or_range(self.range);
        let image = match self.framing {
            Framing::Stretch => image,
            Framing::CenterCrop => image.or_framing(Fit::Crop, Filter::PillowBilinear, Color::BLACK),
            Framing::GrayLetterbox => image.or_framing(Fit::Letterbox, Filter::Tf2Bilinear, Color::rgb(114, 114, 114)),
            Framing::BilinearStretch => image.or_framing(Fit::Stretch, Filter::Tf1Bilinear, Color::BLACK),
            Framing::BlackLetterbox(input) if !image.is_framed() => {
                let (whole, aspect) = (RotatedRect::from(image.extent()?), input.width as f32 / input.height as f32);
                let width = whole.width.max(whole.height * aspect);
                let padded = RotatedRect { width, height: width / aspect, ..whole };
                return input.feed_crop(image, padded, Border::Padding, session);
            }
            Framing::BlackLetterbox(_) => image.or_framing(Fit::Letterbox, Filter::Tf2Bilinear, Color::BLACK),
        };
        image.feed(session, 0)
    }
}
