//! The choices that an [`Image`](super::Image) offers. The numbers are the host's.

/// The bytes of one pixel of a raw frame, in order. Alpha is straight, not premultiplied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PixelFormat {
    /// Red, green, blue.
    Rgb = 1,
    /// Blue, green, red, as OpenCV has them.
    Bgr = 2,
    /// Red, green, blue, alpha, as a browser's canvas has them.
    Rgba = 3,
    /// Blue, green, red, alpha.
    Bgra = 4,
    /// One level.
    Gray = 5,
}

/// The format of an encoded image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// JPEG.
    Jpeg = 1,
    /// PNG.
    Png = 2,
    /// WebP.
    WebP = 3,
    /// Windows bitmap.
    Bmp = 4,
    /// GIF.
    Gif = 5,
}

/// What to do when the photo and the output differ in shape.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Fit {
    /// Keeps everything, distorted to fill the output.
    #[default]
    Stretch = 0,
    /// Keeps the largest centred part that has the output's shape.
    Crop = 1,
    /// Keeps everything, centred between two bars of padding.
    Letterbox = 2,
}

/// What a [warp](super::Image::warp) sees outside the photo.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Border {
    /// The colour of the [padding](super::Image::padding).
    #[default]
    Padding,
    /// The nearest pixel of the photo's edge.
    Repeat,
}

/// How pixels are resampled. A model does best with the filter that it was trained with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Filter {
    /// Antialiased and cubic. A large JPEG is decoded at a reduced scale, which is quicker.
    #[default]
    Smooth = 0,
    /// `tf.image.resize(method="nearest")` and Pillow's `NEAREST`.
    Nearest = 1,
    /// `tf.compat.v1.image.resize_bilinear`.
    Tf1Bilinear = 2,
    /// The same with `align_corners=True`.
    Tf1AlignCorners = 3,
    /// `tf.image.resize` and OpenCV's `INTER_LINEAR`.
    Tf2Bilinear = 4,
    /// Pillow's `BILINEAR`, which is antialiased.
    PillowBilinear = 5,
    /// Pillow's `BICUBIC`.
    PillowBicubic = 6,
    /// Pillow's `LANCZOS`.
    PillowLanczos = 7,
}

/// The output's channels, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Channels {
    /// Red, green, blue.
    Rgb = 1,
    /// Blue, green, red.
    Bgr = 2,
    /// Luma, with the BT.601 weights that Pillow and OpenCV use.
    Gray = 3,
}

/// The order of the output's axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Layout {
    /// Height, width, channels: interleaved, as TensorFlow has it.
    Hwc = 1,
    /// Channels, height, width: one plane after another, as PyTorch has it.
    Chw = 2,
}
