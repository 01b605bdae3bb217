//! Rows at the end of a batch that only repeat the row before them, as padding does, are computed once.

use bytemuck::cast_slice;
use kernels::Geometry;

use super::super::prelude::*;
use super::Bound;

impl Bound {
    /// [`Self::run`] for the layer's own geometry.
    pub fn run_whole(
        &self,
        threads: &mut kernels::Context,
        x: &[u8],
        residual: Option<&[f32]>,
        y: &mut [u8],
    ) -> kernels::Result {
        let rows = self.geometry.batch;
        let distinct = match self.geometry {
            Geometry { batch: 2.., input: [1, 1], output: [1, 1], .. } => {
                distinct_rows(x, rows).max(residual.map_or(1, |residual| distinct_rows(cast_slice(residual), rows)))
            }
            _ => rows,
        };
        if distinct == rows || y.is_empty() {
            return self.run(threads, &self.geometry, x, residual, y);
        }
        let (part, row_len) = (|len: usize| len / rows * distinct, y.len() / rows);
        let (computed, copied) = y.split_at_mut(distinct * row_len);
        let residual = residual.map(|residual| &residual[..part(residual.len())]);
        self.run(threads, &Geometry { batch: distinct, ..self.geometry }, &x[..part(x.len())], residual, computed)?;
        let last = &computed[computed.len() - row_len..];
        copied.chunks_exact_mut(row_len).for_each(|row| row.copy_from_slice(last));
        Ok(())
    }
}

/// How many rows there are up to the last that differs from the one before it.
fn distinct_rows(bytes: &[u8], rows: usize) -> usize {
    let row = |at: usize| &bytes[at * (bytes.len() / rows)..][..bytes.len() / rows];
    (1..rows).rfind(|&at| row(at) != row(at - 1)).map_or(1, |last| last + 1)
}

#[cfg(test)]
mod tests {
    use crate::graph::Value;
    use crate::ops::{Binary, Conv, Order};
    use crate::plan::compile_alone;
    use crate::testing::{context, floats, graph};

    #[test]
    fn a_row_is_copied_only_if_its_input_and_its_residual_both_repeat() {
        let (cx, weights) = (&mut context(2), floats(&[20, 9]));
        let mut layer = graph(2, |builder, inputs| {
            let weights = builder.constant(weights.clone());
            let product = builder.add(Conv::dense(Order::Ohwi, false), &[inputs[0], weights]);
            vec![builder.binary(Binary::Add, product, inputs[1])]
        });
        let (_packed, weights) = (compile_alone(cx, &mut layer).unwrap(), weights.as_slice::<f32>().unwrap());
        for distinct in [[1, 1], [3, 5], [5, 3], [7, 2], [2, 7]] {
            let value = |input: usize, row: usize, at: usize| ((row.min(distinct[input] - 1) * 31 + at) as f32).sin();
            let inputs = [(0, 9), (1, 20)].map(|(input, len)| {
                let values = (0..7 * len).map(|at| value(input, at / len, at % len));
                Value::from(cx.arena.collect(&[7, len], values).unwrap())
            });
            let outputs = cx.run(&layer, inputs).unwrap();
            for (at, got) in outputs[0].tensor().unwrap().as_slice::<f32>().unwrap().iter().enumerate() {
                let (row, channel) = (at / 20, at % 20);
                let product: f32 = (0..9).map(|at| value(0, row, at) * weights[channel * 9 + at]).sum();
                assert!((got - product - value(1, row, channel)).abs() < 1e-5, "row {row} of {distinct:?}");
            }
        }
    }
}
