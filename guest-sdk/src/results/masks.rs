use crate::element::zeros;
use crate::error::{Result, error};
use crate::session::{Session, element_count};
use crate::tensor::{Tensor, TensorKey};

/// Segmenters.
impl Session {
    /// The class of each pixel, as a tensor of shape `[height, width]`.
    ///
    /// An output of shape `[1, height, width, classes]` gives each pixel its best class. One with a single
    /// value a pixel is rounded, which keeps a class's number and turns a probability into 0 or 1.
    pub fn class_map(&self, output: impl TensorKey) -> Result<Tensor<u16>> {
        let name = self.output_name(&output)?;
        let (shape, classes) = match self.output_shape(name)?[..] {
            [height, width] | [1, height, width] => (vec![height, width], 1),
            [height, width, classes] | [1, height, width, classes] => (vec![height, width], classes),
            ref shape => {
                return Err(error!(WrongSize, "`{name}` has the shape {shape:?}, which is not that of a mask"));
            }
        };
        let mut values = zeros(element_count(&shape))?;
        self.handle()?.arg_max(name, classes, &mut values).map(|()| Tensor { shape, values })
    }
}
