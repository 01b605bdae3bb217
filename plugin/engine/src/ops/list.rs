//! Lists of tensors, which loops collect their results in. `TensorList`, `TensorArray` and ONNX's sequences are these.

use std::sync::Arc;

use super::concat::{concat, split, stack};
use super::prelude::*;
use super::shape::indices;
use crate::budget::Reservation;
use crate::tensor::MAX_AXES;

pub(crate) struct TensorList {
    dtype: DType,
    /// The shape of an item, with -1 for a length that is not known.
    item_shape: Option<TVec<i64>>,
    items: Vec<Option<Tensor>>,
    /// The most that an item takes, apart from its elements.
    item_bytes: usize,
    /// That much for the whole capacity of `items`.
    memory: Reservation,
}

/// What a tensor takes apart from its elements. A shape of many axes is stored on the heap.
fn handle_bytes(rank: usize) -> usize {
    let is_spilled = rank > Shape::new().inline_size();
    size_of::<Option<Tensor>>() + if is_spilled { rank.next_power_of_two() * size_of::<usize>() } else { 0 }
}

/// A shape with -1 for unknown lengths, where the scalar -1 means that the rank is unknown too.
fn partial_shape(hint: Option<&Tensor>) -> Result<Option<TVec<i64>>> {
    hint.filter(|hint| hint.rank() > 0).map(Tensor::list).transpose()
}

impl TensorList {
    fn new(cx: &Context, dtype: DType, item_shape: Option<TVec<i64>>, capacity: usize) -> Result<Self> {
        let item_bytes = handle_bytes(0);
        let memory = cx.arena.reserve(capacity.saturating_mul(item_bytes))?;
        Ok(Self { dtype, item_shape, items: Vec::with_capacity(capacity), item_bytes, memory })
    }

    fn make_room(&mut self, item_bytes: usize) -> Result<()> {
        if item_bytes > self.item_bytes {
            self.memory.grow((item_bytes - self.item_bytes) * self.items.capacity())?;
            self.item_bytes = item_bytes;
        }
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.items.len()
    }

    /// The first input, to change: in place if nothing else holds it. It then has at least `len` items.
    fn take(cx: &Context, inputs: &mut Inputs, len: usize) -> Result<Self> {
        let shared = inputs.list(0)?.clone();
        inputs.take(0);
        let copy = |list: &Self, capacity: usize| {
            let mut copy = Self::new(cx, list.dtype, list.item_shape.clone(), capacity)?;
            copy.make_room(list.item_bytes)?;
            copy.items.extend_from_slice(&list.items);
            Ok::<_, Error>(copy)
        };
        let mut list = match Arc::try_unwrap(shared) {
            Ok(list) if list.items.capacity() >= len => list,
            Ok(list) => copy(&list, len.max(2 * list.len()))?,
            Err(list) => copy(&list, len.max(list.len()))?,
        };
        list.items.resize(len.max(list.len()), None);
        Ok(list)
    }

    fn set(&mut self, at: usize, item: Tensor) -> Result<()> {
        item.expect_type(self.dtype)?;
        self.make_room(handle_bytes(item.rank()))?;
        self.items[at] = Some(item);
        Ok(())
    }

    /// The shape of an item that was never set, from what the list and the caller know.
    fn default_shape(&self, hint: Option<&Tensor>) -> Result<Shape> {
        let known = match (self.item_shape.clone(), partial_shape(hint)?) {
            (Some(a), Some(b)) if a.len() == b.len() => Some(a.iter().zip(b).map(|(&a, b)| a.max(b)).collect()),
            (a, b) => a.or(b),
        };
        match (known, self.items.iter().flatten().next()) {
            (Some(shape), _) if shape.iter().all(|&len| len >= 0) => shape.into_iter().map(size).collect(),
            (_, Some(item)) => Ok(item.shape().into()),
            (shape, None) => bail!("the list has no item to take a shape from, and declares only {shape:?}"),
        }
    }

    /// Items that were never set read as zeros.
    fn get(&self, cx: &Context, at: i64, hint: Option<&Tensor>) -> Result<Tensor> {
        match &self.items[index(at, self.len())?] {
            Some(item) => Ok(item.clone()),
            None => cx.arena.zeros(self.dtype, &self.default_shape(hint)?),
        }
    }

    /// Like [`Self::get`], with room for each item and one copy of it. Finding a shape for the zeros may take a walk
    /// along the whole list, so they are made once.
    fn get_many(
        &self,
        cx: &Context,
        picks: impl ExactSizeIterator<Item = i64>,
        hint: Option<&Tensor>,
    ) -> Result<(Vec<Tensor>, Reservation)> {
        let hinted = hint.map_or(0, Tensor::len).max(self.item_shape.as_ref().map_or(0, TVec::len));
        let item_bytes = self.item_bytes.max(handle_bytes(hinted.min(MAX_AXES)));
        let memory = cx.arena.reserve(3 * picks.len() * item_bytes)?;
        let (mut items, mut zeros) = (Vec::with_capacity(picks.len()), None);
        for at in picks {
            items.push(match self.items[index(at, self.len())?].as_ref().or(zeros.as_ref()) {
                Some(item) => item.clone(),
                None => zeros.insert(self.get(cx, at, hint)?).clone(),
            });
        }
        Ok((items, memory))
    }

    fn gather(
        &self,
        cx: &mut Context,
        picks: impl ExactSizeIterator<Item = i64>,
        hint: Option<&Tensor>,
    ) -> Result<Tensor> {
        if picks.len() == 0 {
            return cx.arena.zeros(self.dtype, &joined(&[&[0], &self.default_shape(hint)?]));
        }
        let (items, _working) = self.get_many(cx, picks, hint)?;
        stack(cx, &items.iter().collect::<Vec<_>>(), 0)
    }
}

impl From<TensorList> for Value {
    fn from(list: TensorList) -> Self {
        Self::List(Arc::new(list))
    }
}

/// `shape?` is what is known of an item's shape.
#[derive(Clone, Copy)]
pub(crate) enum ListOp {
    /// `(length, shape?)`
    New(DType),
    /// `(list)`
    Length,
    /// `(list)`
    ItemShape(DType),
    /// `(list, length)`
    Resize,
    /// `(list, index, shape?)`
    Get,
    /// `(list, index, item)`
    Set { grows: bool },
    /// `(list, item)`
    Push,
    /// `(list, item, index?)`: before that item, or at the end. An empty list takes on the item's type.
    Insert,
    /// `(list, index)`
    Erase,
    /// `(list)`: along an axis of the items, or a new one.
    Join { axis: i64, stacks: bool },
    /// `(list, shape?)` to `(list, item)`
    Pop,
    /// `(list, indices?, shape?)`: stacks the listed items, or all.
    Gather,
    /// `(list, indices?, rows)`: sets the listed items, or the first so many.
    Scatter,
    /// `(list, shape?)` to `(joined along the first axis, lengths)`
    Concat,
    /// `(list, x, lengths)`
    Split,
}

impl Op for ListOp {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let list = match *self {
            Self::New(dtype) => {
                let len = size(inputs.get(0)?.integer()?.max(0))?;
                let mut list = TensorList::new(cx, dtype, partial_shape(inputs.optional(1))?, len)?;
                list.items.resize(len, None);
                list
            }
            Self::Length => return one(indices(cx, DType::I32, &[], [inputs.list(0)?.len()])?),
            Self::ItemShape(dtype) => {
                let shape = inputs.list(0)?.item_shape.as_deref().map_or(Tensor::scalar(-1), Tensor::vector);
                return one(super::cast::cast(cx, &shape, dtype)?);
            }
            Self::Resize => {
                let len = size(inputs.get(1)?.integer()?)?;
                let mut list = TensorList::take(cx, inputs, len)?;
                list.items.truncate(len);
                list
            }
            Self::Get => return one(inputs.list(0)?.get(cx, inputs.get(1)?.integer()?, inputs.optional(2))?),
            Self::Set { grows } => {
                let (at, len) = (inputs.get(1)?.integer()?, inputs.list(0)?.len());
                let at = if grows { size(at)? } else { index(at, len)? };
                let mut list = TensorList::take(cx, inputs, at + 1)?;
                list.set(at, inputs.get(2)?.clone())?;
                list
            }
            Self::Push => {
                let at = inputs.list(0)?.len();
                let mut list = TensorList::take(cx, inputs, at + 1)?;
                list.set(at, inputs.get(1)?.clone())?;
                list
            }
            Self::Insert => {
                let (len, item) = (inputs.list(0)?.len(), inputs.get(1)?.clone());
                let at = inputs.optional(2).map_or(Ok(len), |at| index(at.integer()?, len + 1))?;
                let mut list = TensorList::take(cx, inputs, len + 1)?;
                list.dtype = if len == 0 { item.dtype() } else { list.dtype };
                list.set(len, item)?;
                list.items[at..].rotate_right(1);
                list
            }
            Self::Erase => {
                let at = index(inputs.get(1)?.integer()?, inputs.list(0)?.len())?;
                let mut list = TensorList::take(cx, inputs, 0)?;
                list.items.remove(at);
                list
            }
            Self::Join { axis, stacks } => {
                let list = inputs.list(0)?;
                let (items, _working) = list.get_many(cx, (0..list.len()).map(|at| at as i64), None)?;
                return one(if stacks { stack } else { concat }(cx, &items.iter().collect::<Vec<_>>(), axis)?);
            }
            Self::Pop => {
                let mut list = TensorList::take(cx, inputs, 0)?;
                let item = list.get(cx, list.len() as i64 - 1, inputs.optional(1))?;
                list.items.pop();
                return Ok(tvec![list.into(), item.into()]);
            }
            Self::Gather => {
                let (list, hint) = (inputs.list(0)?, inputs.optional(2));
                return one(match inputs.optional(1) {
                    Some(picks) => list.gather(cx, picks.integers()?, hint)?,
                    None => list.gather(cx, (0..list.len()).map(|at| at as i64), hint)?,
                });
            }
            Self::Scatter => scatter(cx, inputs)?,
            Self::Concat => return concat_items(cx, inputs.list(0)?, inputs.optional(1)),
            Self::Split => {
                let (x, lengths) = (inputs.get(1)?.clone(), inputs.get(2)?.clone());
                let mut list = TensorList::take(cx, inputs, lengths.len())?;
                let lengths = lengths.integers()?.map(size).collect::<Result<Vec<_>>>()?;
                for (at, part) in split(cx, &x, axis(0, x.rank())?, &lengths)?.enumerate() {
                    list.set(at, part?)?;
                }
                list
            }
        };
        Ok(tvec![list.into()])
    }
}

fn scatter(cx: &Context, inputs: &mut Inputs) -> Result<TensorList> {
    let rows = inputs.get(2)?.clone();
    let count = rows.shape()[axis(0, rows.rank())?];
    let places = match inputs.optional(1) {
        Some(places) => places.clone(),
        None => indices(cx, DType::I64, &[count], 0..count)?,
    };
    places.expect_shape(&[count])?;
    let len = size(places.integers()?.max().map_or(0, |last| last.saturating_add(1)))?;
    let mut list = TensorList::take(cx, inputs, len)?;
    list.item_shape = Some(rows.shape()[1..].iter().map(|&len| len as i64).collect());
    for (row, place) in places.integers()?.enumerate() {
        list.set(index(place, len)?, rows.row(row)?)?;
    }
    Ok(list)
}

fn concat_items(cx: &mut Context, list: &TensorList, hint: Option<&Tensor>) -> Result<Outputs> {
    let (items, _working) = list.get_many(cx, (0..list.len()).map(|at| at as i64), hint)?;
    let joined = if items.is_empty() {
        let declared = partial_shape(hint)?.or(list.item_shape.clone()).unwrap_or(tvec![0]);
        let lengths = declared.iter().enumerate().map(|(axis, &len)| size(if axis == 0 { 0 } else { len }));
        cx.arena.zeros(list.dtype, &lengths.collect::<Result<Shape>>()?)?
    } else {
        concat(cx, &items.iter().collect::<Vec<_>>(), 0)?
    };
    let lengths = indices(cx, DType::I64, &[items.len()], items.iter().map(|item| item.shape()[0]))?;
    Ok(tvec![joined.into(), lengths.into()])
}
