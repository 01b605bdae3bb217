use image::{RgbImage, metadata};

/// An EXIF orientation, as the steps from the stored image to the upright one: mirror, then transpose.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Orientation {
    /// Whether the stored x and y axes run backwards.
    mirrors: [bool; 2],
    pub transposes: bool,
}

impl Orientation {
    pub const UPRIGHT: Self = Self { mirrors: [false; 2], transposes: false };

    /// Damaged EXIF data leaves the image as it is stored, as in every viewer.
    pub fn from_exif(chunk: Option<&[u8]>) -> Self {
        let tiff = chunk.map(|chunk| chunk.strip_prefix(b"Exif\0\0").unwrap_or(chunk));
        let tag = tiff.and_then(metadata::Orientation::from_exif_chunk).map_or(1, metadata::Orientation::to_exif);
        Self { mirrors: [matches!(tag, 2 | 3 | 7 | 8), matches!(tag, 3 | 4 | 6 | 7)], transposes: tag >= 5 }
    }

    /// Turns something given for the upright x and y axes into the same for the stored axes.
    /// `mirror` is called, with the stored axis, for each that runs backwards.
    pub fn to_stored<T>(self, upright: [T; 2], mirror: impl Fn(T, usize) -> T) -> [T; 2] {
        let [x, y] = upright;
        let stored = if self.transposes { [(y, 0), (x, 1)] } else { [(x, 0), (y, 1)] };
        stored.map(|(value, axis)| if self.mirrors[axis] { mirror(value, axis) } else { value })
    }

    pub fn apply(self, stored: RgbImage) -> RgbImage {
        if self == Self::UPRIGHT {
            return stored;
        }
        let sides = [stored.width(), stored.height()];
        let [width, height] = if self.transposes { [sides[1], sides[0]] } else { sides };
        RgbImage::from_fn(width, height, |x, y| {
            let [x, y] = self.to_stored([x, y], |at, axis| sides[axis] - 1 - at);
            *stored.get_pixel(x, y)
        })
    }
}
