//! Expands weights that are stored in TensorFlow Lite's sparse format.
//!
//! The tensor is cut into blocks, which adds an axis for each blocked one. The axes are walked in a given order, and
//! each is either dense or lists, for each position of the axes before it, the indices that are present.

use flatbuffers::Vector;

use super::schema::{DimensionMetadata, DimensionType, Int32Vector, SparsityParameters, Uint8Vector, Uint16Vector};
use crate::error::{Result, ensure, error};
use crate::tensor::{Arena, Layout, MAX_AXES, Tensor, size};

struct Level<'a> {
    len: usize,
    /// In the dense tensor, in elements.
    stride: usize,
    /// Where each run of indices starts, and the indices.
    sparse: Option<[Numbers<'a>; 2]>,
}

/// A list in the file. It is read in place, because any number of axes may share it.
#[derive(Clone, Copy)]
enum Numbers<'a> {
    Wide(Vector<'a, i32>),
    Narrow(Vector<'a, u16>),
    Bytes(Vector<'a, u8>),
}

impl<'a> Numbers<'a> {
    fn new(wide: Option<Int32Vector<'a>>, narrow: Option<Uint16Vector<'a>>, bytes: Option<Uint8Vector<'a>>) -> Self {
        let (wide, narrow) = (wide.and_then(|list| list.values()), narrow.and_then(|list| list.values()));
        let bytes = bytes.and_then(|list| list.values()).unwrap_or_default();
        wide.map(Self::Wide).or(narrow.map(Self::Narrow)).unwrap_or(Self::Bytes(bytes))
    }

    fn get(self, at: usize) -> Option<usize> {
        match self {
            Self::Wide(list) => (at < list.len()).then(|| list.get(at) as u32 as usize),
            Self::Narrow(list) => (at < list.len()).then(|| list.get(at).into()),
            Self::Bytes(list) => (at < list.len()).then(|| list.get(at).into()),
        }
    }
}

fn lists(axis: DimensionMetadata<'_>) -> Result<[Numbers<'_>; 2]> {
    let starts = Numbers::new(
        axis.array_segments_as_int_32_vector(),
        axis.array_segments_as_uint_16_vector(),
        axis.array_segments_as_uint_8_vector(),
    );
    let indices = Numbers::new(
        axis.array_indices_as_int_32_vector(),
        axis.array_indices_as_uint_16_vector(),
        axis.array_indices_as_uint_8_vector(),
    );
    // Runs that do not overlap keep the work within the size of the file.
    (0..).map_while(|at| starts.get(at)).is_sorted().then_some([starts, indices]).ok_or_else(corrupt)
}

fn corrupt() -> crate::Error {
    error!(BadModel, "the indices of a sparse tensor are corrupt")
}

pub(super) fn densify(arena: &Arena, values: &Tensor, shape: &[usize], sparsity: SparsityParameters) -> Result<Tensor> {
    let (order, blocked) = (sparsity.traversal_order().unwrap_or_default(), sparsity.block_map().unwrap_or_default());
    let metadata = sparsity.dim_metadata().unwrap_or_default();
    let consistent = order.len() == shape.len() + blocked.len() && metadata.len() == order.len();
    ensure!(
        consistent && order.len() <= MAX_AXES,
        BadModel,
        "a sparse tensor of shape {shape:?} lists {} axes",
        order.len()
    );
    let mut dense = arena.zeros(values.dtype(), shape)?;

    let strides = Layout::dense(shape).strides;
    let mut axes: Vec<[usize; 2]> = shape.iter().zip(strides).map(|(&len, stride)| [len, stride as usize]).collect();
    for axis in blocked {
        let level = order.iter().position(|listed| listed as usize == axes.len()).ok_or_else(corrupt)?;
        let side = size(metadata.get(level).dense_size())?;
        let divisible = |&&mut [len, _]: &&mut [usize; 2]| side > 0 && len % side == 0;
        let outer = axes[..shape.len()].get_mut(axis as usize).filter(divisible).ok_or_else(corrupt)?;
        let [len, stride] = *outer;
        *outer = [len / side, stride * side];
        axes.push([side, stride]);
    }
    let mut axes: Vec<_> = axes.into_iter().map(Some).collect();
    let levels = order.iter().zip(metadata).map(|(axis, metadata)| {
        let [len, stride] = axes.get_mut(axis as usize).and_then(Option::take).ok_or_else(corrupt)?;
        Ok(Level {
            len,
            stride,
            sparse: (metadata.format() != DimensionType::DENSE).then(|| lists(metadata)).transpose()?,
        })
    });
    let levels = levels.collect::<Result<Vec<_>>>()?;
    if !dense.is_empty() {
        let (from, to) = (values.bytes(), dense.bytes_mut()?);
        match values.dtype().size() {
            1 => expand(&levels, 0, 0, from, to),
            2 => expand::<[u8; 2]>(&levels, 0, 0, from.as_chunks().0, to.as_chunks_mut().0),
            4 => expand::<[u8; 4]>(&levels, 0, 0, from.as_chunks().0, to.as_chunks_mut().0),
            _ => expand::<[u8; 8]>(&levels, 0, 0, from.as_chunks().0, to.as_chunks_mut().0),
        }
        .ok_or_else(corrupt)?;
    }
    Ok(dense)
}

/// Copies the values below one position: `stored` among the stored ones, and `place` in the dense tensor.
fn expand<T: Copy>(levels: &[Level], stored: usize, place: usize, values: &[T], dense: &mut [T]) -> Option<()> {
    let Some((level, rest)) = levels.split_first() else {
        *dense.get_mut(place)? = *values.get(stored)?;
        return Some(());
    };
    let mut descend = |stored: usize, at: usize| match rest {
        [] => dense.get_mut(place + at * level.stride).zip(values.get(stored)).map(|(to, value)| *to = *value),
        _ => expand(rest, stored, place + at * level.stride, values, dense),
    };
    let Some([starts, indices]) = level.sparse else {
        return (0..level.len).try_for_each(|at| descend(stored * level.len + at, at));
    };
    (starts.get(stored)?..starts.get(stored + 1)?)
        .try_for_each(|stored| descend(stored, indices.get(stored).filter(|&at| at < level.len)?))
}
