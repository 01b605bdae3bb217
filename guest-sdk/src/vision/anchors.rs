use std::fmt;

use crate::imaging::Rect;

/// The boxes that a detector's candidates are relative to, one for each, from 0 to 1 across its input.
/// They can be collected from rectangles. The default is none.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Anchors(
    /// The centre and the size of each, as the host takes them.
    pub(crate) Vec<[[u8; 4]; 4]>,
);

impl Anchors {
    /// Anchors of size 1 at the centre of each cell, as MediaPipe's detectors have them. Each of `layers` is a grid
    /// over an input of this size: its stride in pixels, and the number of anchors in a cell.
    ///
    /// ```
    /// # use wasmedge_tract_guest::vision::Anchors;
    /// assert_eq!(Anchors::grids(128, 128, &[(8, 2), (16, 6)]).len(), 896);
    /// ```
    pub fn grids(width: usize, height: usize, layers: &[(usize, usize)]) -> Self {
        let mut anchors = Self::default();
        layers.iter().for_each(|&(stride, count)| anchors.add_grid([width, height], stride, &vec![[1.0; 2]; count]));
        anchors
    }

    /// The anchors of an SSD from TensorFlow's Object Detection API. Their scale rises evenly from `min_scale` in the
    /// first grid to `max_scale` in the last. A cell of the first grid has three, and any other has one for each aspect
    /// ratio and a square between its scale and the next.
    pub fn ssd(
        width: usize,
        height: usize,
        strides: &[usize],
        [min_scale, max_scale]: [f32; 2],
        ratios: &[f32],
    ) -> Self {
        let last = strides.len().saturating_sub(1);
        let scale = |layer: usize| match layer {
            _ if layer > last => 1.0,
            _ => min_scale + (max_scale - min_scale) * layer as f32 / last.max(1) as f32,
        };
        let size = |scale: f32, ratio: f32| [scale * ratio.sqrt(), scale / ratio.sqrt()];
        let mut anchors = Self::default();
        for (layer, &stride) in strides.iter().enumerate() {
            let (own, between) = (scale(layer), (scale(layer) * scale(layer + 1)).sqrt());
            let sizes = match layer {
                0 => vec![size(0.1, 1.0), size(own, 2.0), size(own, 0.5)],
                _ => ratios.iter().map(|&ratio| size(own, ratio)).chain([size(between, 1.0)]).collect(),
            };
            anchors.add_grid([width, height], stride, &sizes);
        }
        anchors
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The one at this position.
    pub fn get(&self, index: usize) -> Option<Rect> {
        let [x, y, width, height] = self.0.get(index)?.map(f32::from_le_bytes);
        Some(Rect::from_center(x, y, width, height))
    }

    fn add_grid(&mut self, sides: [usize; 2], stride: usize, sizes: &[[f32; 2]]) {
        let [columns, rows] = sides.map(|side| side.div_ceil(stride.max(1)));
        for row in 0..rows {
            for column in 0..columns {
                let (x, y) = ((column as f32 + 0.5) / columns as f32, (row as f32 + 0.5) / rows as f32);
                self.0.extend(sizes.iter().map(|&[width, height]| [x, y, width, height].map(f32::to_le_bytes)));
            }
        }
    }
}

impl FromIterator<Rect> for Anchors {
    fn from_iter<I: IntoIterator<Item = Rect>>(rects: I) -> Self {
        let centred = |Rect { x, y, width, height }| [x + width / 2.0, y + height / 2.0, width, height];
        Self(rects.into_iter().map(|rect| centred(rect).map(f32::to_le_bytes)).collect())
    }
}

impl fmt::Debug for Anchors {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Anchors").field("len", &self.len()).finish_non_exhaustive()
    }
}
