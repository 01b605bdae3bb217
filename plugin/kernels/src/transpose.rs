//! Transposing a matrix whose rows may lie apart.

use crate::element::Lanes;
use crate::isa::{Isa, MAX_LANES, inlined, vectorized};
use crate::{Cpu, Error, Result};
use bytemuck::{Pod, pod_read_unaligned};

/// `output[c * output_stride + r] = input[r * input_stride + c]` for each of `rows` by `columns` elements.
pub fn transpose<T: Pod>(
    cpu: Cpu,
    [rows, columns]: [usize; 2],
    input: &[T],
    input_stride: usize,
    output: &mut [T],
    output_stride: usize,
) -> Result {
    if rows == 0 || columns == 0 {
        return Ok(());
    }
    check_reach("input", input.len(), rows, input_stride, columns)?;
    check_reach("output", output.len(), columns, output_stride, rows)?;
    if size_of::<T>() == 1 && rows.min(columns) >= 32 {
        let cpu = cpu.for_width(rows.min(columns) / 4);
        let (input, output) = (bytemuck::cast_slice(input), bytemuck::cast_slice_mut(output));
        vectorized!(cpu, isa => transpose_bytes(isa, [rows, columns], input, input_stride, output, output_stride));
        return Ok(());
    }
    let cpu = cpu.for_width(rows.min(columns));
    vectorized!(cpu, isa => transpose_blocks(isa, [rows, columns], input, input_stride, output, output_stride));
    Ok(())
}

fn check_reach(what: &'static str, actual: usize, lines: usize, stride: usize, len: usize) -> Result {
    let expected = (lines - 1).checked_mul(stride).and_then(|start| start.checked_add(len));
    let expected = expected.ok_or(Error::Overflow { what })?;
    if actual >= expected { Ok(()) } else { Err(Error::Length { what, actual, expected }) }
}

#[inline(always)]
pub(crate) fn transpose_blocks<I: Isa, T: Pod>(
    isa: I,
    [rows, columns]: [usize; 2],
    input: &[T],
    input_stride: usize,
    output: &mut [T],
    output_stride: usize,
) {
    // The last block of each axis steps back to be whole.
    let (height, width) = (rows.min(I::LANES), columns.min(I::LANES));
    for top in (0..rows).step_by(I::LANES).map(|top| top.min(rows - height)) {
        for left in (0..columns).step_by(I::LANES).map(|left| left.min(columns - width)) {
            let (input, output) = (&input[top * input_stride + left..], &mut output[left * output_stride + top..]);
            if size_of::<T>() == 4 && align_of::<T>() == 4 && height == I::LANES && width == I::LANES {
                let block = &mut [isa.zero(); MAX_LANES][..I::LANES];
                for (row, vector) in block.iter_mut().enumerate() {
                    *vector = f32::load(isa, bytemuck::cast_slice(&input[row * input_stride..][..I::LANES]));
                }
                isa.transpose(block);
                for (column, &vector) in block.iter().enumerate() {
                    output[column * output_stride..][..I::LANES].copy_from_slice(bytemuck::cast_slice(&[vector]));
                }
            } else {
                for column in 0..width {
                    for (row, to) in output[column * output_stride..][..height].iter_mut().enumerate() {
                        *to = input[row * input_stride + column];
                    }
                }
            }
        }
    }
}

/// Four rows of bytes make a row of words, and those are transposed as floats are. Both sides are a vector long at least.
#[inline(always)]
fn transpose_bytes<I: Isa>(
    isa: I,
    [rows, columns]: [usize; 2],
    input: &[u8],
    input_stride: usize,
    output: &mut [u8],
    output_stride: usize,
) {
    let side = 4 * I::LANES;
    for top in (0..rows).step_by(side).map(|top| top.min(rows - side)) {
        for left in (0..columns).step_by(side).map(|left| left.min(columns - side)) {
            let mut blocks = [[isa.zero(); MAX_LANES]; 4];
            for quad in 0..I::LANES {
                let row = inlined!(|row: usize| pod_read_unaligned(
                    &input[(top + 4 * quad + row) * input_stride + left..][..side]
                ));
                for (block, words) in blocks.iter_mut().zip(isa.zip_bytes([row(0), row(1), row(2), row(3)])) {
                    block[quad] = words;
                }
            }
            for (index, block) in blocks.iter_mut().enumerate() {
                isa.transpose(&mut block[..I::LANES]);
                for (column, bytes) in (left + index * I::LANES..).zip(&block[..I::LANES]) {
                    output[column * output_stride + top..][..side].copy_from_slice(bytemuck::bytes_of(bytes));
                }
            }
        }
    }
}
