//! The custom operators that common models need: SSD's post-processing, audio features, MediaPipe's layers, and
//! TensorFlow's own.

use super::flat::Table;
use super::flex::{self, FlexMap};
use super::layers::sliding;
use super::operator::{Operator, Wires, bounds};
use super::schema::{self, ActivationFunctionType};
use crate::error::{Result, bail, ensure, error};
use crate::graph::Wire;
use crate::ops::{
    Binary, Cepstrum, Conv, DecodeDetections, Layer, Measure, Order, Padding, Pool, PoolWithPositions, Positions,
    Spectrogram, Unpool,
};
use crate::tensor::{DType, size, tvec};

fn options<'a>(op: &Operator<'_, '_, 'a>) -> Result<&'a [u8]> {
    const LARGE_OFFSET: usize = 9;
    const LARGE_SIZE: usize = 10;
    let large = Table::from(op.raw._tab).trailing(LARGE_OFFSET, LARGE_SIZE)?;
    Ok(large.or(op.raw.custom_options().map(|options| options.bytes())).unwrap_or_default())
}

/// Looks options up by name.
fn numbers<'a>(op: &Operator<'_, '_, 'a>) -> Result<impl Fn(&str) -> Result<f64> + use<'a>> {
    let map = FlexMap::new(options(op)?).ok_or_else(|| error!("its options are corrupt"))?;
    Ok(move |key: &str| map.number(key).ok_or_else(|| error!("its option {key} is missing")))
}

/// A Flex operator's options are its name and its node.
pub(super) fn tensorflow_node(op: &mut Operator) -> Wires {
    let node = flex::string_at(options(op)?, 1).ok_or_else(|| error!("its options are corrupt"))?;
    let (job, inputs, outputs) = (op.scope.importer.job, op.all_inputs()?, op.output_count());
    crate::import::tensorflow::embed(job, op, node, &inputs, outputs)
}

pub(super) fn spectrogram(op: &mut Operator) -> Wires {
    let option = numbers(op)?;
    let (window, hop) = (size(option("window_size")? as i64)?, size(option("stride")? as i64)?);
    op.direct(Spectrogram { window, hop, squared: option("magnitude_squared").is_ok_and(|value| value != 0.0) })
}

/// LiteRT reads the frequencies as whole numbers.
pub(super) fn mfcc(op: &mut Operator) -> Wires {
    let option = numbers(op)?;
    let whole = |key: &str| size(option(key)? as i64);
    op.direct(Cepstrum {
        frequencies: [whole("lower_frequency_limit")? as f32, whole("upper_frequency_limit")? as f32],
        bands: whole("filterbank_channel_count")?,
        coefficients: whole("dct_coefficient_count")?,
    })
}

pub(super) fn detection_post_process(op: &mut Operator) -> Wires {
    let option = numbers(op)?;
    let count = |key: &str| size(option(key)? as i64);
    let number = |key: &str| option(key).map(|value| value as f32);
    let regular = option("use_regular_nms").is_ok_and(|value| value != 0.0);
    let per_class = if option("detections_per_class").is_ok() { count("detections_per_class")? } else { 100 };
    let decode = DecodeDetections {
        most: count("max_detections")?,
        classes: count("num_classes")?,
        classes_per_box: count("max_classes_per_detection")?.max(1),
        most_per_class: regular.then_some(per_class),
        score_threshold: number("nms_score_threshold")?,
        overlap_threshold: number("nms_iou_threshold")?,
        scales: [number("y_scale")?, number("x_scale")?, number("h_scale")?, number("w_scale")?],
    };
    let inputs = [op.real(0)?, op.real(1)?, op.real(2)?];
    Ok(op.add_many(decode, &inputs, 4))
}

/// MediaPipe stores one of the runtime's C structs, which start with the padding.
fn c_struct<const N: usize>(op: &Operator) -> Result<(schema::Padding, [i32; N])> {
    let fields =
        options(op)?.as_chunks::<4>().0.iter().map(|&bytes| i32::from_le_bytes(bytes)).take(N + 1).collect::<Vec<_>>();
    match fields.split_first().and_then(|(padding, rest)| Some((padding, rest.try_into().ok()?))) {
        Some((1, rest)) => Ok((schema::Padding::SAME, rest)),
        Some((2, rest)) => Ok((schema::Padding::VALID, rest)),
        _ => bail!("its options are corrupt: {fields:?}"),
    }
}

pub(super) fn transposed_conv_with_bias(op: &mut Operator) -> Wires {
    let (padding, [stride_x, stride_y]) = c_struct(op)?;
    let (sliding, [outputs, rows, columns, _]) = (sliding(padding, [stride_y, stride_x], [1, 1])?, op.spec(1)?.dims()?);
    let (x, [stride_y, stride_x]) = (op.real(0)?, sliding.stride.map(|stride| stride as i64));
    // Each length becomes stride * length, and without padding, what the last filter position sticks out.
    let extra = |taps: usize, stride: i64| {
        if sliding.padding == Padding::Same { (taps as i64 - stride).min(0) } else { taps as i64 - stride }
    };
    let factors = op.integers(&[1, stride_y, stride_x, 0]);
    let extras = op.integers(&[0, extra(rows, stride_y), extra(columns, stride_x), outputs as i64]);
    let shape = op.add(Measure::Shape(DType::I64), &[x]);
    let shape = op.binary(Binary::Mul, shape, factors);
    let inputs = [x, op.real(1)?, op.real(2)?, Wire::ABSENT, op.binary(Binary::Add, shape, extras)];
    Ok(tvec![op.add(Conv::new(Layer::Transposed, Order::Ohwi, sliding), &inputs)])
}

fn pool(op: &Operator) -> Result<Pool> {
    let (padding, [stride_x, stride_y, width, height, activation]) = c_struct(op)?;
    ensure!(width > 0 && height > 0, "its window of {height} by {width} is empty");
    let pool = Pool::new(false, [size(height)?, size(width)?], sliding(padding, [stride_y, stride_x], [1, 1])?);
    let activation = ActivationFunctionType(activation.try_into().unwrap_or(i8::MAX));
    Ok(Pool { clamp: bounds(activation)?.unwrap_or(pool.clamp), ..pool })
}

pub(super) fn pool_with_positions(op: &mut Operator) -> Wires {
    op.direct(PoolWithPositions(pool(op)?, Positions::InWindow))
}

pub(super) fn unpool(op: &mut Operator) -> Wires {
    op.direct(Unpool(pool(op)?))
}
