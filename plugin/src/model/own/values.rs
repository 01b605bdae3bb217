//! The real numbers that a tensor stands for.

use std::borrow::Cow;
use std::ops::Range;

use half::f16;
use wasmedge_tract_engine::{DType, Quantization, Session, Tensor};

use crate::error::{Result, error};

pub struct RealValues<'a> {
    pub tensor: &'a Tensor,
    quantization: Option<Cow<'a, Quantization>>,
}

impl<'a> RealValues<'a> {
    pub fn of(session: &'a Session, name: &str) -> Result<Self> {
        let (entry, tensor) = (session.entry(), session.output(name)?);
        let quantization = match tensor.dtype() {
            DType::Complex64 => return Err(error!(WrongType, "output {name:?} is complex, so it has no real values")),
            // Converters leave stale parameters on float tensors.
            DType::F16 | DType::F32 | DType::F64 | DType::Bool => None,
            _ => match entry.output_index(name).and_then(|index| entry.outputs().get(index)) {
                Some(output) => output.quantization.as_ref().map(Cow::Borrowed),
                None => entry.tensor(name)?.quantization.map(Cow::Owned),
            },
        };
        Ok(Self { tensor, quantization })
    }

    /// Calls `visit` with each element's index and value, in order.
    pub fn visit(&self, visit: impl FnMut(usize, f32)) {
        self.visit_range(0..self.tensor.len(), visit);
    }

    /// The same for some of the elements, whose indices count from the first of them.
    pub fn visit_range(&self, range: Range<usize>, visit: impl FnMut(usize, f32)) {
        match self.tensor.dtype() {
            DType::F16 => self.decode(range, |bytes| f16::from_le_bytes(bytes).to_f64(), visit),
            DType::F32 => self.decode(range, |bytes| f32::from_le_bytes(bytes).into(), visit),
            DType::F64 => self.decode(range, f64::from_le_bytes, visit),
            DType::I8 => self.decode(range, |bytes| i8::from_le_bytes(bytes).into(), visit),
            DType::I16 => self.decode(range, |bytes| i16::from_le_bytes(bytes).into(), visit),
            DType::I32 => self.decode(range, |bytes| i32::from_le_bytes(bytes).into(), visit),
            DType::I64 => self.decode(range, |bytes| i64::from_le_bytes(bytes) as f64, visit),
            DType::U8 => self.decode(range, |[byte]| byte.into(), visit),
            DType::U16 => self.decode(range, |bytes| u16::from_le_bytes(bytes).into(), visit),
            DType::U32 => self.decode(range, |bytes| u32::from_le_bytes(bytes).into(), visit),
            DType::U64 => self.decode(range, |bytes| u64::from_le_bytes(bytes) as f64, visit),
            DType::Bool => self.decode(range, |[byte]| u8::from(byte != 0).into(), visit),
            DType::Complex64 => {}
        }
    }

    fn decode<const SIZE: usize>(
        &self,
        range: Range<usize>,
        number: impl Fn([u8; SIZE]) -> f64,
        mut visit: impl FnMut(usize, f32),
    ) {
        let (elements, _) = self.tensor.bytes().as_chunks::<SIZE>();
        let (scales, zero_points, run) = match self.quantization.as_deref() {
            Some(Quantization { scales, zero_points, axis }) if scales.len() > 1 => {
                (&scales[..], &zero_points[..], self.tensor.shape().iter().skip(axis.saturating_add(1)).product())
            }
            Some(Quantization { scales, zero_points, .. }) => (&scales[..], &zero_points[..], elements.len()),
            None => (&[1.0][..], &[0][..], elements.len()),
        };
        // Each run of elements shares one scale.
        let (run, mut next) = (run.max(1), range.start);
        while next < range.end {
            let (turn, end) = (next / run % scales.len(), range.end.min((next / run + 1) * run));
            let (scale, zero_point) = (f64::from(scales[turn]), f64::from(zero_points[turn]));
            for (index, &bytes) in (next - range.start..).zip(&elements[next..end]) {
                visit(index, ((number(bytes) - zero_point) * scale) as f32);
            }
            next = end;
        }
    }
}

#[cfg(test)]
mod tests {
    use wasmedge_tract_engine::{Budget, Format, SessionOptions};

    use super::*;
    use crate::model::engine;

    #[test]
    fn each_position_along_the_axis_has_its_own_scale() {
        let (graph, budget) = (include_bytes!("../../../../tests/models/graph.pb"), Budget::new(1 << 24));
        let model = engine().load(graph, Format::GraphDef, &budget).unwrap();
        let mut session = engine().session(&model, &budget, SessionOptions::default()).unwrap();
        session.feed("int8_in", DType::I8, &[2, 2, 2], &[0, 1, 2, 3, 4, 5, 6, 0x80]).unwrap();
        let quantization = Quantization { scales: vec![0.5, 10.0], zero_points: vec![1, -2], axis: 1 };
        let tensor = session.input("int8_in").unwrap();
        let mut values = [f32::NAN; 8];
        let real = RealValues { tensor, quantization: Some(Cow::Owned(quantization)) };
        real.visit(|index, value| values[index] = value);
        assert_eq!(values, [-0.5, 0.0, 40.0, 50.0, 1.5, 2.0, 80.0, -1260.0]);
        real.visit_range(3..7, |index, value| values[index] = value);
        assert_eq!(values[..4], [50.0, 1.5, 2.0, 80.0]);
    }
}
