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

/// A rectangle that is turned about its centre.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RotatedRect {
    /// The centre's distance from the left edge.
    pub x: f32,
    /// The centre's distance from the top edge.
    pub y: f32,
    /// The length of its own top edge.
    pub width: f32,
    /// The length of its own left edge.
    pub height: f32,
    /// How far it is turned clockwise, in radians.
    pub angle: f32,
}

impl From<Rect> for RotatedRect {
    fn from(Rect { x, y, width, height }: Rect) -> Self {
        Self { x: x + width / 2.0, y: y + height / 2.0, width, height, angle: 0.0 }
    }
}

/// An affine transform, as the rows of its matrix. It takes `(u, v)` to `(a * u + b * v + c, d * u + e * v + f)` for
/// `[[a, b, c], [d, e, f]]`. One that is made from a rectangle takes the square from 0 to 1 to that rectangle.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Affine(pub [[f32; 3]; 2]);

impl Affine {
    /// Where it takes a point.
    pub fn point(self, u: f32, v: f32) -> (f32, f32) {
        self.0.map(|[across, down, origin]| origin + across * u + down * v).into()
    }

    /// The way back, unless it flattens the plane to a line.
    pub fn inverse(self) -> Option<Self> {
        let [[a, b, c], [d, e, f]] = self.0;
        let determinant = Some(a * e - b * d).filter(|determinant| determinant.is_normal())?;
        Some(Self([[e, -b, b * f - c * e], [-d, a, c * d - a * f]].map(|row| row.map(|value| value / determinant))))
    }

    /// The smallest upright rectangle around where it takes this one.
    fn bounds(self, rect: Rect) -> Rect {
        let (x, y) = self.point(rect.x + rect.width / 2.0, rect.y + rect.height / 2.0);
        let [width, height] = self.0.map(|[across, down, _]| (across * rect.width).abs() + (down * rect.height).abs());
        Rect::from_center(x, y, width, height)
    }
}

impl From<Rect> for Affine {
    fn from(Rect { x, y, width, height }: Rect) -> Self {
        Self([[width, 0.0, x], [0.0, height, y]])
    }
}

impl From<RotatedRect> for Affine {
    fn from(RotatedRect { x, y, width, height, angle }: RotatedRect) -> Self {
        let (sin, cos) = angle.sin_cos();
        let row = |across: f32, down: f32, center: f32| [across, down, center - (across + down) / 2.0];
        Self([row(cos * width, -sin * height, x), row(sin * width, cos * height, y)])
    }
}

/// Takes positions in a model's input back to the upright photo, through any region, crop, letterbox or warp.
///
/// Positions in the input run from 0 to 1 across it and down it, which is how most detectors give them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mapping {
    /// The width of the upright photo.
    pub source_width: u32,
    /// The height of the upright photo.
    pub source_height: u32,
    area: Rect,
    warp: Option<Affine>,
}

impl Mapping {
    pub(super) fn from_words(words: [u32; 6]) -> Self {
        let [_, _, x, y, width, height] = words.map(f32::from_bits);
        Self { source_width: words[0], source_height: words[1], area: Rect { x, y, width, height }, warp: None }
    }

    pub(crate) fn warped(self, warp: Option<Affine>) -> Self {
        let area = warp.map_or(self.area, |warp| warp.bounds(Rect::from_corners(0.0, 0.0, 1.0, 1.0)));
        Self { area, warp, ..self }
    }

    /// The transform that [`point`](Self::point) applies.
    pub fn transform(&self) -> Affine {
        self.warp.unwrap_or(self.area.into())
    }

    /// The part of the photo that the whole input covers, padding included, so it may reach past the photo's edges.
    /// For a turned input, it is the upright rectangle around that.
    pub fn area(&self) -> Rect {
        self.area
    }

    /// A point of the input, in the photo's pixels.
    pub fn point(&self, x: f32, y: f32) -> (f32, f32) {
        let upright = || (self.area.x + x * self.area.width, self.area.y + y * self.area.height);
        self.warp.map_or_else(upright, |warp| warp.point(x, y))
    }

    /// A box of the input, in the photo's pixels. For a turned input, it is the upright rectangle around that box.
    pub fn rect(&self, rect: Rect) -> Rect {
        if let Some(warp) = self.warp {
            return warp.bounds(rect);
        }
        let (x, y) = self.point(rect.x, rect.y);
        Rect { x, y, width: rect.width * self.area.width, height: rect.height * self.area.height }
    }
}
