//! Times typical layers on one core, as a Markdown table. Arguments: a part of a layer's name, and an instruction set.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::{Duration, Instant};
use wasmedge_tract_kernels::*;

/// A layer's name, output size, input channels, output channels, filter size and stride.
type Layer = (&'static str, [usize; 2], usize, usize, [usize; 2], usize);

const LAYERS: &[Layer] = &[
    ("first", [112, 112], 3, 32, [3, 3], 2),
    ("first", [160, 160], 3, 16, [3, 3], 2),
    ("first", [64, 64], 3, 24, [5, 5], 2),
    ("first", [64, 64], 3, 8, [3, 3], 2),
    ("pointwise", [112, 112], 16, 96, [1, 1], 1),
    ("pointwise", [96, 96], 16, 16, [1, 1], 1),
    ("pointwise", [56, 56], 144, 24, [1, 1], 1),
    ("pointwise", [14, 14], 96, 576, [1, 1], 1),
    ("pointwise", [7, 7], 960, 160, [1, 1], 1),
    ("pointwise", [6, 6], 128, 128, [1, 1], 1),
    ("pointwise", [197, 1], 768, 3072, [1, 1], 1),
    ("pointwise", [1, 1], 1280, 1000, [1, 1], 1),
    ("in place", [128, 1], 384, 1536, [1, 1], 1),
    ("in place", [197, 1], 768, 3072, [1, 1], 1),
    ("in place", [197, 1], 3072, 768, [1, 1], 1),
    ("in place", [1, 1], 1280, 1000, [1, 1], 1),
    ("dense", [32, 32], 16, 16, [3, 3], 1),
    ("dense", [48, 48], 64, 32, [3, 3], 1),
    ("dense", [8, 8], 160, 160, [3, 3], 1),
    ("dense", [43, 264], 8, 8, [3, 39], 1),
    ("dense", [172, 88], 32, 1, [7, 3], 1),
    ("depthwise", [112, 112], 32, 32, [3, 3], 1),
    ("depthwise", [56, 56], 96, 96, [3, 3], 2),
    ("depthwise", [14, 14], 384, 384, [3, 3], 1),
    ("depthwise", [48, 48], 8, 8, [3, 3], 1),
    ("depthwise", [7, 7], 672, 672, [5, 5], 1),
    ("depthwise", [24, 24], 128, 128, [5, 5], 1),
];

fn fastest(mut work: impl FnMut() -> Result) -> Result<f64> {
    let (begin, mut best) = (Instant::now(), Duration::MAX);
    while begin.elapsed() < Duration::from_millis(100) {
        let start = Instant::now();
        work()?;
        best = best.min(start.elapsed());
    }
    Ok(best.as_secs_f64())
}

/// `len` copies of `value` at the start of a cache line, as the engine's tensors are.
fn aligned<T: Copy>(value: T, len: usize) -> &'static mut [T] {
    let values = vec![value; len + 64].leak();
    let skip = values.as_ptr().align_offset(64);
    &mut values[skip..][..len]
}

/// Bytes that are spread as trained weights are.
fn bell_shaped(len: usize) -> Vec<i8> {
    let hash = |at: usize| BuildHasherDefault::<DefaultHasher>::new().hash_one(at).to_le_bytes();
    (0..len).map(|at| hash(at)[..4].iter().map(|&byte| byte as i8 / 4).sum()).collect()
}

fn main() -> Result {
    let mut arguments = std::env::args().skip(1);
    let pattern = arguments.next().unwrap_or_default();
    let cpu = arguments.next().map_or(Ok(Cpu::detect()), |name| Cpu::named(&name))?;
    let (context, peak) = (&mut Context::new(cpu, 1), measure_peak(cpu));
    println!("Peak on `{}`: {:.0} GMAC/s in f32, {:.0} in 8 bits.\n", cpu.name(), peak.float / 1e9, peak.integer / 1e9);
    println!(
        "| Layer | Output | Filter | f32 GMAC/s | Of peak | 8-bit GMAC/s | Of peak |\n|---|---|---|--:|--:|--:|--:|"
    );
    for &(name, output, channels, outputs, size, stride) in LAYERS.iter().filter(|layer| layer.0.contains(&pattern)) {
        let (order, groups) = if name == "depthwise" { (Order::Hwio, channels) } else { (Order::Ohwi, 1) };
        let inputs = channels / groups;
        let filter = Filter { size, groups, stride: [stride; 2], ..Filter::fully_connected(order, outputs, inputs) };
        let (input, padding) = (output.map(|len| len * stride), size.map(|taps| (taps - stride) / 2));
        let geometry = Geometry { batch: 1, input, output, padding };
        let (input_len, output_len) = (input[0] * input[1] * channels, output[0] * output[1] * outputs);
        let depth = size[0] * size[1] * inputs;

        let kept = |weights| Weights { stay_in_place: name == "in place", ..weights };
        let weights = kept(Weights::copied(&vec![0.5f32; depth * outputs], Encoding::F32));
        let conv = FloatConv::new(cpu, &filter, &weights, None)?;
        let relu6 = Epilogue { residual: None, activation: Activation::Clamp(Clamp { min: 0.0, max: 6.0 }) };
        let (from, to) = (aligned(1.0, input_len), aligned(0.0, output_len));
        let float = fastest(|| conv.run(context, &geometry, from, &relu6, to))?;

        let weights = QuantizedWeights {
            values: &kept(Weights::copied(&bell_shaped(depth * outputs), Encoding::I8)),
            zero_point: 0,
            scales: &[0.01],
        };
        let how = Quantization { scale: 0.1, zero_point: 3 };
        let conv = QuantizedConv::<i8>::new(cpu, &filter, weights, None, how, how, Clamp::default())?;
        let (from, to) = (aligned(1, input_len), aligned(0, output_len));
        let integer = fastest(|| conv.run(context, &geometry, from, None, to))?;

        let rate = |seconds: f64, peak: f64| {
            let rate = (output_len * depth) as f64 / seconds;
            format!("{:.1} | {:.0}%", rate / 1e9, 100.0 * rate / peak)
        };
        let ([height, width], [rows, columns]) = (output, size);
        let shape = format!("{height}x{width}x{outputs} | {rows}x{columns}x{inputs}, stride {stride}");
        println!("| {name} | {shape} | {} | {} |", rate(float, peak.float), rate(integer, peak.integer));
    }
    Ok(())
}
