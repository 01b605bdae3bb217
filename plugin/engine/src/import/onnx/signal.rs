//! Fourier transforms, and the windows and filter banks that go with them. A complex number is a last axis of two.

use std::f64::consts::TAU;

use super::prelude::*;

/// Frames up to this length are transformed by one product of matrices, which can be part of a schedule.
const MAX_PRODUCT_FRAME: i64 = 64;

fn generated(op: &Operator, shape: &[usize], values: impl Iterator<Item = f64>) -> Wires {
    let dtype = op.dtype_named("output_datatype")?.unwrap_or(DType::F32);
    one(op.cast(op.constant(op.arena.collect(shape, values)?), dtype))
}

/// `a - b cos(x) + c cos(2x)`
pub(super) fn window(op: &Operator, [a, b, c]: [f32; 3]) -> Wires {
    let len = size(op.value(op.input(0)?)?.integer()?)?;
    let (period, [a, b, c]) = (len as f64 - f64::from(!op.flag("periodic", true)), [a, b, c].map(f64::from));
    generated(op, &[len], (0..len).map(|at| TAU * at as f64 / period).map(|x| a - b * x.cos() + c * (2.0 * x).cos()))
}

pub(super) fn hamming(op: &Operator) -> Wires {
    let [alpha, beta] =
        if op.opset < 29 { [25.0 / 46.0, 21.0 / 46.0] } else { [op.real("alpha", 0.54), op.real("beta", 0.46)] };
    window(op, [alpha, beta, 0.0])
}

pub(super) fn mel_weights(op: &Operator) -> Wires {
    let [bands, len, rate, low, high] = op.first()?.map(|x| op.value(x)?.number());
    let (bands, len, rate) = (size(bands? as i64)?, size(len? as i64)?, rate?);
    let [low, high] = [low?, high?].map(|hertz| (hertz / 700.0).ln_1p());
    let bin = |edge: usize| {
        ((len + 1) as f64 * 700.0 * (low + edge as f64 * (high - low) / (bands + 2) as f64).exp_m1() / rate).floor()
    };
    let edges = op.arena.collect(&[bands + 2], (0..).map(bin))?;
    let edges = edges.as_slice::<f64>()?;
    let weight = |bin: f64, edges: &[f64]| match () {
        _ if bin == edges[1] => 1.0,
        _ if bin < edges[1] => ((bin - edges[0]) / (edges[1] - edges[0])).max(0.0),
        _ => ((edges[2] - bin) / (edges[2] - edges[1])).max(0.0),
    };
    generated(
        op,
        &[len / 2 + 1, bands],
        (0..=len / 2).flat_map(|bin| edges.windows(3).map(move |edges| weight(bin as f64, edges))),
    )
}

/// From a last axis of `parts`, which is 1 for real numbers.
fn complex(op: &Operator, x: Wire, parts: i64) -> Result<Wire> {
    let x = op.cast(x, DType::F32);
    match parts {
        1 => Ok(op.cast(op.squeeze(x, -1), DType::Complex64)),
        2 => Ok(op.apply(Bitcast(DType::Complex64), &[x])),
        _ => bail!("a signal's last axis has 1 or 2 elements, not {parts}"),
    }
}

/// Along the last axis, which has `len` elements.
fn transform(op: &Operator, x: Wire, len: i64, inverse: bool, is_one_sided: bool) -> Wire {
    let y = op.apply(Fourier { axes: 1, inverse }, &[x]);
    if is_one_sided { op.cut(y, -1, [0, len / 2 + 1, 1]) } else { y }
}

pub(super) fn fourier(op: &Operator) -> Wires {
    let (x, inverse, is_one_sided) = (op.input(0)?, op.flag("inverse", false), op.flag("onesided", false));
    let along =
        op.list("axis", 2)?.and_then(|axes| axes.first().copied()).unwrap_or(if op.opset < 20 { 1 } else { -2 });
    let (rank, own, is_real) = (op.rank(x)?, op.len(x, along)?, inverse && is_one_sided);
    let len = if op.has(1) {
        size(op.value(op.input(1)?)?.integer()?)? as i64
    } else if is_real {
        2 * (own - 1)
    } else {
        own
    };
    let signal = op.note(complex(op, x, op.len(x, -1)?)?, super::facts::Fact::ranked(None, Some(rank - 1)));
    let y = op.along(signal, axis(along, rank)? as i64, |x| {
        if is_real {
            return one(op.apply(Fourier { axes: 1, inverse }, &[x, op.integers(&[len])]));
        }
        let margins: Vec<_> = (2..=rank).map(|at| [0, if at == rank { len - own } else { 0 }]).collect();
        one(transform(
            op,
            super::arrays::pad_or_crop(op, x, &margins, Pad::Constant, Wire::ABSENT),
            len,
            inverse,
            is_one_sided,
        ))
    })?[0];
    one(op.cast(if is_real { op.unsqueeze(y, -1) } else { op.apply(Bitcast(DType::F32), &[y]) }, op.dtype(x)?))
}

pub(super) fn short_time_fourier(op: &Operator) -> Wires {
    let ([x, hop], [.., window, len]) = (op.first()?, op.optionals::<4>());
    let (samples, hop) = (op.len(x, 1)?, op.value(hop)?.integer()?);
    let len = if op.has(3) {
        op.value(len)?.integer()?
    } else if op.has(2) {
        op.len(window, 0)?
    } else {
        samples
    };
    ensure!(hop > 0 && (1..=samples).contains(&len), "frames of {len} every {hop} do not suit {samples} samples");
    // PyTorch's exporter leaves the last axis of a real signal out.
    let (signal, parts) = if op.rank(x)? == 2 { (op.unsqueeze(x, 2), 1) } else { (x, op.len(x, 2)?) };
    let starts = op.unsqueeze(op.mul(op.count_to((samples - len) / hop + 1), op.integer(hop)), 1);
    let frames = op.gather(signal, op.add(starts, op.count_to(len)), 1);
    let frames = if op.has(2) { op.mul(frames, op.unsqueeze(window, 1)) } else { frames };
    let is_one_sided = op.flag("onesided", true);
    if parts == 1 && len <= MAX_PRODUCT_FRAME {
        let bins = if is_one_sided { len / 2 + 1 } else { len };
        let angles = (0..len).flat_map(|time| (0..bins).map(move |bin| -TAU * (time * bin) as f64 / len as f64));
        let basis = op.arena.collect(&[len as usize, 2 * bins as usize], angles.flat_map(|x| [x.cos(), x.sin()]))?;
        let y = op.matmul(op.squeeze(frames, -1), op.cast(op.constant(basis), op.dtype(x)?), false);
        return one(op.reshape(y, &[op.len(x, 0)?, -1, bins, 2]));
    }
    let y = transform(op, complex(op, frames, parts)?, len, false, is_one_sided);
    one(op.cast(op.apply(Bitcast(DType::F32), &[y]), op.dtype(x)?))
}
