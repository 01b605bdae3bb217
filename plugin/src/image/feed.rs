//! Loading an image straight into a session's input, in the form that the model asks for.

use wasmedge_tract_engine::{DType, Format, Metadata, Session, TensorInfo};
use wasmedge_tract_imaging::{self as imaging, Channels, Element, Layout, Limits, Normalization, Options, Size, Warp};

use super::limited;
use super::load::{MAPPING_BYTES, levels, write_mapping};
use super::request::{Image, Request};
use crate::error::{Result, error};
use crate::function::Call;
use crate::memory::{Pointer, Span};
use crate::model::shape::{declared, written};
use crate::settings::settings;

/// A side of `size` that is 0 is left to the model.
pub fn feed(
    Call { memory, vm }: &mut Call,
    image: Image,
    size: Size,
    session: u32,
    name: Span,
    to: Pointer,
) -> Result<()> {
    memory.bytes(to.span(MAPPING_BYTES)?)?;
    let (request, name, budget) = (image.read(memory)?, memory.name(name)?, vm.budget.clone());
    let session = vm.session(session)?;
    let entry = session.entry();
    let input = declared(entry, name)?;

    let (dtype, element) = match input.dtype {
        Some(dtype @ DType::F32) => (dtype, Element::F32),
        Some(dtype @ DType::U8) => (dtype, Element::U8),
        Some(dtype @ DType::I8) => (dtype, Element::I8),
        other => {
            let takes = other.map_or("an unknown type".into(), |dtype| dtype.to_string());
            return Err(error!(WrongType, "input {name:?} takes {takes}, but an image is float32, uint8 or int8"));
        }
    };
    let mut form = Form::of(&input, request.channels, request.layout, session.model().format())?;
    if let Some(shape) = entry.input_index(name).and_then(|index| entry.open_shape(index)) {
        form.forget_placeholders(shape);
    }
    let options = Options {
        size: limited(&budget, |limits| form.size(size, &request, limits))?
            .check("the model's input", settings().max_image_pixels)?,
        channels: form.channels,
        layout: form.layout,
        element,
        normalization: normalization(session, &input, element, request.normalization)?,
        ..request.options
    };
    let (pixels, mapping) = limited(&budget, |limits| Ok(imaging::load(request.source, &options, limits)?))?;
    let _pixels = budget.reserve(pixels.len())?;
    session.feed(name, dtype, &form.shape(options.size), &pixels)?;
    write_mapping(memory, to, mapping)
}

/// How an input's axes hold an image.
#[derive(Debug)]
struct Form {
    layout: Layout,
    channels: Channels,
    axes: &'static [Axis],
    width: Option<usize>,
    height: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Axis {
    Batch,
    Height,
    Width,
    Channels,
}

impl Form {
    /// The first reading of the input's shape that agrees with what the guest has said. Where the shape does not
    /// tell, an ONNX model gets planes.
    fn of(input: &TensorInfo, channels: Option<Channels>, layout: Option<Layout>, format: Format) -> Result<Self> {
        use Axis::{Batch as N, Channels as C, Height as H, Width as W};
        const READINGS: [(Layout, &[Axis]); 5] = [
            (Layout::Hwc, &[N, H, W, C]),
            (Layout::Chw, &[N, C, H, W]),
            (Layout::Hwc, &[H, W, C]),
            (Layout::Chw, &[C, H, W]),
            (Layout::Hwc, &[N, H, W]),
        ];
        let shape = input.shape.as_deref().unwrap_or(&[None; 4]);
        let read = |(order, axes): (Layout, &'static [Axis])| {
            let length = |wanted| axes.iter().position(|&axis| axis == wanted).map_or(Some(1), |index| shape[index]);
            let channels = channels.unwrap_or(if length(C) == Some(1) { Channels::Gray } else { Channels::Rgb });
            let fits = length(N).is_none_or(|batch| batch == 1)
                && length(C).is_none_or(|count| count == channels.count())
                && layout.is_none_or(|layout| layout == order);
            fits.then(|| {
                (length(C).is_none(), Self { layout: order, channels, axes, width: length(W), height: length(H) })
            })
        };
        // A reading in which the channels are known beats one that merely leaves them open.
        let readings = READINGS.into_iter().filter(|(_, axes)| axes.len() == shape.len()).filter_map(read);
        let is_unusual = |form: &Self| format == Format::Onnx && form.layout == Layout::Hwc;
        readings.min_by_key(|(is_open, form)| (*is_open, is_unusual(form))).map(|(_, form)| form).ok_or_else(|| {
            let image =
                channels.map_or("an image".into(), |channels| format!("an image of {} channels", channels.count()));
            let order = layout.map_or("", |layout| if layout == Layout::Hwc { " as HWC" } else { " as CHW" });
            error!(
                WrongSize,
                "input {:?} has the shape {}, which does not hold {image}{order}",
                input.name,
                written(shape)
            )
        })
    }

    /// A converter writes 1 for a side that it leaves open. Nobody wants an image of that size.
    fn forget_placeholders(&mut self, open_shape: &[Option<usize>]) {
        for (side, axis) in [(&mut self.width, Axis::Width), (&mut self.height, Axis::Height)] {
            let is_open = self.axes.iter().zip(open_shape).any(|(&other, len)| other == axis && len.is_none());
            side.take_if(|len| is_open && *len == 1);
        }
    }

    /// Each side is the guest's, or else the model's, or else that of the photo or its region.
    fn size(&self, asked: Size, request: &Request, limits: Limits) -> Result<Size> {
        let side = |asked: u32, declared: Option<usize>| {
            (asked > 0).then_some(asked).or(declared.map(|side| u32::try_from(side).unwrap_or(u32::MAX)))
        };
        let (width, height) = (side(asked.width, self.width), side(asked.height, self.height));
        let region = request.options.region.map(|region| [region.width, region.height]);
        let own = match (width.zip(height), request.options.warp.map(Warp::sides).or(region)) {
            (Some((width, height)), _) => Size::new(width, height),
            (None, Some([width, height])) => Size::new(width.round().max(1.0) as u32, height.round().max(1.0) as u32),
            (None, None) => request.source.info(request.options.exif, limits)?.size,
        };
        Ok(Size::new(width.unwrap_or(own.width), height.unwrap_or(own.height)))
    }

    fn shape(&self, size: Size) -> Vec<usize> {
        let length = |axis: &Axis| match axis {
            Axis::Batch => 1,
            Axis::Height => size.height as usize,
            Axis::Width => size.width as usize,
            Axis::Channels => self.channels.count(),
        };
        self.axes.iter().map(length).collect()
    }
}

/// From levels to the numbers that the input holds, quantisation included.
fn normalization(
    session: &Session,
    input: &TensorInfo,
    element: Element,
    stated: Option<Normalization>,
) -> Result<Normalization> {
    let name = &input.name;
    let quantization = match input.quantization.as_ref().map(|q| (&q.scales[..], &q.zero_points[..])) {
        _ if element == Element::F32 => None,
        Some((&[scale], &[zero_point])) => Some((scale, zero_point)),
        Some(_) => return Err(error!(Unsupported, "input {name:?} is quantised channel by channel")),
        None => None,
    };
    let known = match (stated, session.entry().input_index(name)) {
        (None, Some(index)) => Metadata::of_entry(session.model(), session.entry())?
            .normalization(index)?
            .map(|(mean, std)| Normalization { mean, std }),
        _ => stated,
    };
    match (known, element, quantization) {
        (Some(known), _, Some((scale, zero_point))) => Ok(known.quantized(scale, zero_point)),
        (Some(known), Element::F32, None) => Ok(known),
        (Some(known), _, None) if stated.is_some() => Ok(known),
        (_, Element::U8, _) | (_, Element::I8, None) => Ok(levels(element)),
        (_, Element::I8, Some(quantization)) if spans_a_usual_range(quantization) => Ok(levels(element)),
        _ => Err(error!(
            InvalidArgument,
            "the model does not say what values input {name:?} takes: state the range, such as 0 to 1, -1 to 1 or 0 to 255, or the mean and deviation"
        )),
    }
}

/// Whether an int8 input's extremes are plainly black and white.
fn spans_a_usual_range((scale, zero_point): (f32, i32)) -> bool {
    let [low, high] = [-128.0, 127.0].map(|extreme| (extreme - zero_point as f32) * scale);
    let is_near = |value: f32, wanted: f32| (value - wanted).abs() <= 2.0 * scale;
    let usual = [(0.0, 1.0), (-1.0, 1.0), (0.0, 255.0), (-128.0, 127.0)];
    usual.into_iter().any(|(black, white)| is_near(low, black) && is_near(high, white))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The layout, channels and shape of a 5x4 image for an input whose open axes are written as 0.
    fn read(
        shape: &[usize],
        channels: Option<Channels>,
        layout: Option<Layout>,
    ) -> Result<(Layout, Channels, Vec<usize>)> {
        let shape = (!shape.is_empty()).then(|| shape.iter().map(|&axis| (axis > 0).then_some(axis)).collect());
        let input = TensorInfo { name: "x".into(), dtype: None, shape, quantization: None };
        let form = Form::of(&input, channels, layout, Format::TensorFlowLite)?;
        Ok((form.layout, form.channels, form.shape(Size::new(5, 4))))
    }

    #[test]
    fn a_shape_shows_the_layout_and_channels() {
        use {Channels::*, Layout::*};
        let cases: [(&[usize], _, _, &[usize]); 8] = [
            (&[1, 4, 5, 3], Hwc, Rgb, &[1, 4, 5, 3]),
            (&[1, 3, 4, 5], Chw, Rgb, &[1, 3, 4, 5]),
            (&[0, 3, 0, 0], Chw, Rgb, &[1, 3, 4, 5]),
            (&[0, 0, 0, 1], Hwc, Gray, &[1, 4, 5, 1]),
            (&[0, 0, 3], Hwc, Rgb, &[4, 5, 3]),
            (&[1, 4, 5], Chw, Gray, &[1, 4, 5]),
            (&[0, 4, 5], Hwc, Gray, &[1, 4, 5]),
            (&[], Hwc, Rgb, &[1, 4, 5, 3]),
        ];
        for (shape, layout, channels, fed) in cases {
            assert_eq!(read(shape, None, None).unwrap(), (layout, channels, fed.into()), "{shape:?}");
        }
        assert_eq!(read(&[], Some(Bgr), Some(Chw)).unwrap(), (Chw, Bgr, vec![1, 3, 4, 5]));
    }

    #[test]
    fn a_shape_that_holds_no_such_image_is_named() {
        assert!(read(&[1, 640], None, None).is_err() && read(&[2, 4, 5, 3], None, None).is_err());
        assert_eq!(
            read(&[0, 4, 5, 1], Some(Channels::Rgb), Some(Layout::Hwc)).unwrap_err().message,
            "input \"x\" has the shape [?, 4, 5, 1], which does not hold an image of 3 channels as HWC"
        );
    }

    #[test]
    fn only_the_usual_int8_ranges_need_no_statement() {
        assert!(
            [(1.0 / 255.0, -128), (1.0 / 127.5, -1), (1.0 / 128.0, 0), (1.0, -128)]
                .into_iter()
                .all(spans_a_usual_range)
        );
        // ImageNet's statistics, and a spectrogram.
        assert!(![(0.018_658, -14), (0.584_7, 83)].into_iter().any(spans_a_usual_range));
    }
}
