use std::ops::Range;

use crate::{Error, Result, Tensor};

/// An output for one image, as a row of values for each candidate.
#[derive(Clone, Copy)]
pub struct Table<'a> {
    tensor: &'a dyn Tensor,
    pub(crate) rows: usize,
    pub(crate) columns: usize,
    is_transposed: bool,
}

impl<'a> Table<'a> {
    /// The tensor is `[1, rows, columns]`, or if it is transposed, `[1, columns, rows]`. The batch may be left out, and
    /// axes of 1 may come before the last.
    pub fn new(tensor: &'a dyn Tensor, is_transposed: bool) -> Result<Self> {
        let (outer, inner) = match *tensor.shape() {
            [outer, inner] => (outer, inner),
            [1, outer, ref ones @ .., inner] if ones.iter().all(|&size| size == 1) => (outer, inner),
            ref shape => {
                return Err(Error::Shape(format!("the shape {shape:?} is not that of one image's candidates")));
            }
        };
        let (rows, columns) = if is_transposed { (inner, outer) } else { (outer, inner) };
        // With no columns, the count of rows would not be bounded by the tensor's size.
        Ok(Self { tensor, rows: if columns == 0 { 0 } else { rows }, columns, is_transposed })
    }

    /// `count` columns from `first` on, if the table has them.
    pub(crate) fn span(self, what: &str, first: usize, count: usize) -> Result<Range<usize>> {
        match first.checked_add(count) {
            Some(end) if end <= self.columns => Ok(first..end),
            _ => Err(Error::Shape(format!(
                "{what} cannot take {count} values from position {first}: a candidate of the output {:?} has {}",
                self.tensor.shape(),
                self.columns
            ))),
        }
    }

    /// Fills `values` from one row, starting at a column.
    pub(crate) fn read(self, row: usize, first: usize, values: &mut [f32]) {
        if self.is_transposed {
            for (column, value) in (first..).zip(values) {
                self.tensor.read(column * self.rows + row, std::slice::from_mut(value));
            }
        } else {
            self.tensor.read(row * self.columns + first, values);
        }
    }

    pub(crate) fn get(self, row: usize, column: usize) -> f32 {
        let mut value = [0.0];
        self.read(row, column, &mut value);
        value[0]
    }

    /// Each row's highest value among these columns, which passes over NaN. It reads the tensor in the order of memory.
    pub(crate) fn maxima(self, columns: Range<usize>) -> Vec<f32> {
        let higher = |best: f32, value: f32| if value > best { value } else { best };
        let mut maxima = vec![f32::NEG_INFINITY; self.rows];
        let mut line = vec![0.0; if self.is_transposed { self.rows } else { columns.len() }];
        if self.is_transposed {
            for column in columns {
                self.tensor.read(column * self.rows, &mut line);
                maxima.iter_mut().zip(&line).for_each(|(best, &value)| *best = higher(*best, value));
            }
        } else {
            for (row, best) in maxima.iter_mut().enumerate() {
                self.read(row, columns.start, &mut line);
                *best = line.iter().copied().fold(*best, higher);
            }
        }
        maxima
    }
}
