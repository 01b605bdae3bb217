/// A rectangle. In a photo, the top left pixel covers (0, 0) to (1, 1).
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rect {
    /// The left edge.
    pub x: f32,
    /// The top edge.
    pub y: f32,
    /// The distance to the right edge.
    pub width: f32,
    /// The distance to the bottom edge.
    pub height: f32,
}

impl Rect {
    /// The rectangle between these edges.
    pub fn from_corners(left: f32, top: f32, right: f32, bottom: f32) -> Self {
        Self { x: left, y: top, width: right - left, height: bottom - top }
    }

    /// The rectangle of this size around a point.
    pub fn from_center(x: f32, y: f32, width: f32, height: f32) -> Self {
        Self { x: x - width / 2.0, y: y - height / 2.0, width, height }
    }
}

/// Takes positions in a model's input back to the upright photo, through any region, crop or letterbox.
///
/// Positions in the input run from 0 to 1 across it and down it, which is how most detectors give them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mapping {
    /// The width of the upright photo.
    pub source_width: u32,
    /// The height of the upright photo.
    pub source_height: u32,
    area: Rect,
}

impl Mapping {
    pub(super) fn from_words(words: [u32; 6]) -> Self {
        let [_, _, x, y, width, height] = words.map(f32::from_bits);
        Self { source_width: words[0], source_height: words[1], area: Rect { x, y, width, height } }
    }

    /// The part of the photo that the whole input covers, padding included, so it may reach past the photo's edges.
    pub fn area(&self) -> Rect {
        self.area
    }

    /// A point of the input, in the photo's pixels.
    pub fn point(&self, x: f32, y: f32) -> (f32, f32) {
        (self.area.x + x * self.area.width, self.area.y + y * self.area.height)
    }

    /// A box of the input, in the photo's pixels.
    pub fn rect(&self, rect: Rect) -> Rect {
        let (x, y) = self.point(rect.x, rect.y);
        Rect { x, y, width: rect.width * self.area.width, height: rect.height * self.area.height }
    }
}
