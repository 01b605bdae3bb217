//! Decides whether a tensor matches a recorded answer.

use anyhow::{Result, bail, ensure};
use bytemuck::{Pod, pod_collect_to_vec};
use half::f16;
use wasmedge_tract_engine::{DType, Tensor};

use crate::archive::{Archive, Output, Recorded};

/// Passes if any one kernel set's answer is within the tolerance.
pub fn compare(got: &Tensor, archive: &Archive, output: &Output) -> Result<()> {
    let mut faults = Vec::new();
    for answer in &output.answers {
        match compare_one(got, answer, archive.bytes(answer.data), output.tolerance) {
            Ok(()) => return Ok(()),
            Err(fault) => faults.push(fault.to_string()),
        }
    }
    faults.dedup();
    bail!("{}", faults.join("; or "))
}

fn compare_one(got: &Tensor, answer: &Recorded, expected: &[u8], tolerance: f64) -> Result<()> {
    let Recorded { dtype, shape, .. } = answer;
    let same_form = got.dtype() == *dtype && got.shape() == shape;
    ensure!(same_form, "got {}{:?}, expected {dtype}{shape:?}", got.dtype(), got.shape());
    let (ours, theirs) = (numbers(*dtype, got.bytes()), numbers(*dtype, expected));
    let close = |a: f64, b: f64| a == b || (a - b).abs() <= tolerance || (a.is_nan() && b.is_nan());
    let wrong: Vec<usize> = (0..ours.len()).filter(|&at| !close(ours[at], theirs[at])).collect();
    if let Some(&at) = wrong.first() {
        let (count, len, ours, theirs) = (wrong.len(), ours.len(), ours[at] as f32, theirs[at] as f32);
        bail!("{count} of {len} values are off by more than {tolerance}: [{at}] is {ours}, expected {theirs}");
    }
    // An f64 cannot tell large 64-bit integers apart.
    ensure!(!dtype.is_integer() || tolerance > 0.0 || got.bytes() == expected, "the low bits differ");
    Ok(())
}

fn numbers(dtype: DType, bytes: &[u8]) -> Vec<f64> {
    fn widen<T: Pod>(bytes: &[u8], to_f64: fn(T) -> f64) -> Vec<f64> {
        pod_collect_to_vec(bytes).into_iter().map(to_f64).collect()
    }
    match dtype {
        DType::F16 => widen(bytes, |bits| f16::from_bits(bits).to_f64()),
        DType::F32 | DType::Complex64 => widen::<f32>(bytes, f64::from),
        DType::F64 => widen::<f64>(bytes, f64::from),
        DType::I8 => widen::<i8>(bytes, f64::from),
        DType::I16 => widen::<i16>(bytes, f64::from),
        DType::I32 => widen::<i32>(bytes, f64::from),
        DType::I64 => widen::<i64>(bytes, |value| value as f64),
        DType::U8 | DType::Bool => widen::<u8>(bytes, f64::from),
        DType::U16 => widen::<u16>(bytes, f64::from),
        DType::U32 => widen::<u32>(bytes, f64::from),
        DType::U64 => widen::<u64>(bytes, |value| value as f64),
    }
}
