use super::{Class, Labels};
use crate::element::zeros;
use crate::error::{Result, error};
use crate::record::Record;
use crate::session::Session;
use crate::tensor::TensorKey;

/// The class of each pixel of a model's input. [`Canvas::classes`](crate::imaging::Canvas::classes) draws it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Mask {
    /// The number of pixels in a row.
    pub width: u32,
    /// The number of rows.
    pub height: u32,
    /// The number of each pixel's class, from the top down.
    pub classes: Vec<u16>,
    /// The classes that occur, commonest first. The score of each is its share of the pixels, from 0 to 1.
    pub coverage: Vec<Class>,
}

/// Segmenters.
impl Session {
    /// Reads an output as a segmentation mask.
    ///
    /// One of shape `[1, height, width, classes]` gives each pixel its best class. One with a single value a pixel is
    /// rounded, which keeps a class's number and turns a probability into 0 or 1. A single label then names class 1.
    pub fn mask(&self, output: impl TensorKey, labels: &Labels) -> Result<Mask> {
        let name = self.output_name(&output)?;
        let (height, width, scores) = match self.output_shape(name)?[..] {
            [height, width] | [1, height, width] => (height, width, 1),
            [height, width, scores] | [1, height, width, scores] => (height, width, scores),
            ref shape => {
                return Err(error!(WrongSize, "`{name}` has the shape {shape:?}, which is not that of a mask"));
            }
        };
        let (labels, first) = match (scores, labels.len(), labels.get(0)) {
            (1, 1, Some(label)) => (&Labels::from_iter(["background", label]), 0),
            (1, ..) => (labels, 0),
            _ => (labels, labels.first_for(name, scores)?),
        };
        let mut classes = zeros(height.saturating_mul(width))?;
        let counts = self.handle()?.arg_max(name, scores, &mut classes)?;
        let share = |pixels: u32| pixels as f32 / classes.len() as f32;
        let class = |index: usize, pixels| Class::new(index, share(pixels), labels.get(first + index));
        let coverage = Record(&counts).list(|count| Ok(class(count.u32()? as usize, count.u32()?)))?;
        Ok(Mask { width: width as u32, height: height as u32, classes, coverage })
    }
}
