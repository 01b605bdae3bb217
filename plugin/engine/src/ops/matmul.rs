//! Products of tensors that are both computed at run time.

use tract_core::internal::AxesMapping;
use tract_core::ops::einsum::EinSum;

use super::binary::{Binary, binary};
use super::cast::cast;
use super::generate::broadcast_to;
use super::permute::transpose;
use super::prelude::*;
use super::shape::expand;
use super::tract;

/// `(a, b)`: matrices in the last two axes, and the others broadcast. A vector is a row of `a` or a column of `b`.
#[derive(Clone, Copy, Default)]
pub(crate) struct MatMul {
    pub transpose_a: bool,
    pub transpose_b: bool,
}

impl Op for MatMul {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        one(self.multiply(cx, inputs.get(0)?, inputs.get(1)?)?)
    }

    fn is_traceable(&self) -> bool {
        true
    }
}

impl MatMul {
    pub(super) fn multiply(self, cx: &mut Context, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        let Self { transpose_a, transpose_b } = self;
        if a.rank() == 1 && !transpose_a && b.rank() > 0 {
            let y = self.multiply(cx, &expand(a, 0)?, b)?;
            return without_axis(&y, y.rank() - b.rank().min(2));
        }
        if b.rank() == 1 && !transpose_b && a.rank() > 0 {
            let y = self.multiply(cx, a, &expand(b, 1)?)?;
            return without_axis(&y, y.rank() - 1);
        }
        let (Some((batch_a, &left)), Some((batch_b, &right))) =
            (a.shape().split_last_chunk::<2>(), b.shape().split_last_chunk::<2>())
        else {
            bail!("a product needs matrices");
        };
        let oriented = |[rows, columns]: [usize; 2], flip: bool| if flip { [columns, rows] } else { [rows, columns] };
        let ([rows, depth], [inner, columns]) = (oriented(left, transpose_a), oriented(right, transpose_b));
        ensure!(depth == inner, "rows of {depth} cannot be multiplied by columns of {inner}");
        b.expect_type(a.dtype())?;
        let outer = broadcast(batch_a, batch_b)?;
        let (batch, shape) = (volume(&outer)?, joined(&[&outer, &[rows, columns]]));
        if depth == 0 || volume(&shape)? == 0 {
            return broadcast_to(cx, &Tensor::zero(a.dtype()), &shape);
        }
        let stacked = |x: &Tensor, matrix: [usize; 2]| {
            broadcast_to(cx, x, &joined(&[&outer, &matrix]))?.reshape(&[batch, matrix[0], matrix[1]])
        };
        let (a, b) = (stacked(a, left)?, stacked(b, right)?);
        if a.dtype().is_integer() {
            // tract has no product of most integer types.
            let rows_first = |x: &Tensor, flip: bool| {
                cast(cx, &transpose(cx, x, if flip { &[0, 2, 1] } else { &[0, 1, 2] })?, DType::I64)
            };
            let (left, right) = (rows_first(&a, transpose_a)?, rows_first(&b, !transpose_b)?);
            let (left, right, mut y) =
                (left.as_slice::<i64>()?, right.as_slice::<i64>()?, cx.arena.alloc(DType::I64, &shape)?);
            cx.kernels.for_chunks(y.as_mut_slice::<i64>()?, 1, depth, |first, chunk| {
                for (at, y) in (first..).zip(chunk) {
                    let (row, column) = (at / columns, at / (rows * columns) * columns + at % columns);
                    let terms = left[row * depth..][..depth].iter().zip(&right[column * depth..]);
                    *y = terms.fold(0, |sum, (a, &b)| a.wrapping_mul(b).wrapping_add(sum));
                }
            })?;
            return cast(cx, &y, a.dtype());
        }
        if a.dtype() != DType::F32 {
            let has_kernel = a.dtype().is_float() || matches!(a.dtype(), DType::I32 | DType::I64);
            ensure!(has_kernel, Unsupported, "products of {} matrices are not supported", a.dtype());
            let axes =
                format!("b{},b{}->bmn", if transpose_a { "km" } else { "mk" }, if transpose_b { "nk" } else { "kn" });
            let product = EinSum::new(axes.parse::<AxesMapping>()?, tract::datum_type(a.dtype())?);
            return tract::run(cx, &product, &[&a, &b])?.reshape(&shape);
        }
        let sizes = kernels::MatMul { batch, rows, depth, columns, transpose_a, transpose_b };
        cx.launch(&[&a, &b], DType::F32, &shape, move |threads, x, y| {
            Ok(kernels::matmul(threads, &sizes, x.get(0), x.get(1), y)?)
        })
    }
}

fn without_axis(x: &Tensor, axis: usize) -> Result<Tensor> {
    x.clone().reshape(&joined(&[&x.shape()[..axis], &x.shape()[axis + 1..]]))
}

/// `(a, b?)`: an Einstein sum, as transposes around one product. tract's would optimise a new model on every call.
pub(crate) struct Einsum {
    operands: Vec<String>,
    result: String,
}

/// A tensor with a label for each axis. Those under an ellipsis count down to zero; a letter is its character code.
struct Labelled {
    tensor: Tensor,
    labels: Shape,
}

impl Einsum {
    pub fn new(equation: &str) -> Result<Self> {
        let compact = equation.replace(' ', "").replace("...", ".");
        let valid = |term: &str| {
            term.bytes().all(|label| label.is_ascii_alphabetic() || label == b'.') && term.matches('.').count() < 2
        };
        match compact.split_once("->") {
            Some((operands, result)) if operands.split(',').chain([result]).all(valid) && compact.len() < 128 => {
                let is_sound =
                    |label: char| label == '.' || result.matches(label).count() == 1 && operands.contains(label);
                ensure!(
                    result.chars().all(is_sound),
                    Unsupported,
                    "{equation:?}, whose result repeats or invents a label"
                );
                Ok(Self { operands: operands.split(',').map(Into::into).collect(), result: result.into() })
            }
            _ => bail!("{equation:?} is not an einsum equation"),
        }
    }
}

fn labels(term: &str, elided: usize) -> Shape {
    let expand = |label: u8| if label == b'.' { 0..elided } else { usize::from(label)..usize::from(label) + 1 };
    term.bytes().flat_map(|label| expand(label).rev()).collect()
}

impl Labelled {
    /// Takes the diagonal where a label repeats.
    fn new(cx: &Context, x: &Tensor, term: &str) -> Result<Self> {
        let all = labels(term, (x.rank() + 1).saturating_sub(term.len()));
        ensure!(all.len() == x.rank(), "{term:?} does not label {} axes", x.rank());
        let (mut view, mut labels) = (Layout { offset: 0, shape: tvec![], strides: tvec![] }, Shape::new());
        for ((&label, &len), stride) in all.iter().zip(x.shape()).zip(Layout::dense(x.shape()).strides) {
            if let Some(first) = labels.iter().position(|&other| other == label) {
                ensure!(view.shape[first] == len, "a repeated label in {term:?} has two lengths");
                view.strides[first] += stride;
            } else {
                labels.push(label);
                view.shape.push(len);
                view.strides.push(stride);
            }
        }
        Ok(Self { tensor: view.read(&cx.arena, x)?, labels })
    }

    fn lengths(&self, labels: &[usize]) -> Shape {
        let length =
            |label: &usize| self.labels.iter().position(|own| own == label).map_or(1, |axis| self.tensor.shape()[axis]);
        labels.iter().map(length).collect()
    }

    /// The tensor with these axes, in this order: one that it lacks has length one, and the others are summed over.
    fn arranged(&self, cx: &mut Context, wanted: &[usize]) -> Result<Tensor> {
        let kept = wanted.iter().filter_map(|label| self.labels.iter().position(|own| own == label));
        let summed = (0..self.labels.len()).filter(|&axis| !wanted.contains(&self.labels[axis]));
        let (x, shape) =
            (transpose(cx, &self.tensor, &kept.chain(summed.clone()).collect::<Shape>())?, self.lengths(wanted));
        if summed.clone().next().is_none() {
            return x.reshape(&shape);
        }
        let terms = summed.map(|axis| self.tensor.shape()[axis]).product();
        let ones = broadcast_to(cx, &super::Reduction::Product.identity(cx, x.dtype(), false)?, &[terms, 1])?;
        MatMul::default().multiply(cx, &x.reshape(&[volume(&shape)?, terms])?, &ones)?.reshape(&shape)
    }
}

impl Op for Einsum {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let operands = self.operands.iter().enumerate().map(|(at, term)| Labelled::new(cx, inputs.get(at)?, term));
        let operands = operands.collect::<Result<TVec<_>>>()?;
        let elided = operands.iter().map(|x| x.labels.iter().filter(|&&label| label < usize::from(b'A')).count()).max();
        let result = labels(&self.result, elided.unwrap_or(0));
        let (a, b) = match &operands[..] {
            [x] => return one(x.arranged(cx, &result)?),
            [a, b] => (a, b),
            _ => bail!("an einsum takes one or two operands"),
        };
        let pick = |from: &[usize], wanted: [bool; 3]| -> Shape {
            from.iter()
                .copied()
                .filter(|label| [&a.labels, &b.labels, &result].map(|term| term.contains(label)) == wanted)
                .collect()
        };
        let (batch, depth) = (pick(&result, [true; 3]), pick(&a.labels, [true, true, false]));
        let (rows, columns) = (pick(&result, [true, false, true]), pick(&result, [false, true, true]));
        if depth.is_empty() {
            let (a, b) = (a.arranged(cx, &result)?, b.arranged(cx, &result)?);
            return one(binary(cx, Binary::Mul, &a, &b)?);
        }
        let mut matrices = |x: &Labelled, [first, second]: [&[usize]; 2]| {
            let shape = joined(&[&x.lengths(&batch), &[volume(&x.lengths(first))?, volume(&x.lengths(second))?]]);
            x.arranged(cx, &joined(&[&batch, first, second]))?.reshape(&shape)
        };
        let (left, right) = (matrices(a, [&rows, &depth])?, matrices(b, [&depth, &columns])?);
        let product = MatMul::default().multiply(cx, &left, &right)?;
        let shape = joined(&[&product.shape()[..batch.len()], &a.lengths(&rows), &b.lengths(&columns)]);
        one(Labelled { tensor: product.reshape(&shape)?, labels: joined(&[&batch, &rows, &columns]) }
            .arranged(cx, &result)?)
    }

    fn is_traceable(&self) -> bool {
        true
    }
}
