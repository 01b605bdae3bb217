//! A SavedModel's variables: an index, and shards of raw tensors. A large tensor may be stored as several slices.

use std::collections::{BTreeMap, HashMap};

use prost::Message;

use super::proto::TensorShapeProto;
use super::protobuf::{self, FLAT, Field, SHAPE, Schema, list};
use super::{constants, sorted_table};
use crate::budget::Reservation;
use crate::error::{Result, ensure, error};
use crate::import::Job;
use crate::tensor::{Arena, DType, Layout, Tensor};

pub(super) const INDEX: &str = "variables/variables.index";

#[derive(Message)]
struct Header {
    #[prost(int32, tag = 1)]
    shards: i32,
    #[prost(bool, tag = 2)]
    big_endian: bool,
}

#[derive(Message)]
struct Entry {
    #[prost(int32, tag = 1)]
    dtype: i32,
    #[prost(message, tag = 2)]
    shape: Option<TensorShapeProto>,
    #[prost(int32, tag = 3)]
    shard: i32,
    #[prost(uint64, tag = 4)]
    offset: u64,
    #[prost(uint64, tag = 5)]
    size: u64,
    #[prost(fixed32, tag = 6)]
    checksum: u32,
    #[prost(message, repeated, tag = 7)]
    slices: Vec<Slice>,
}

static ENTRY: Schema = Schema(&[(2, Field::One(&SHAPE)), (7, list::<Slice>(&Schema(&[(1, list::<Extent>(&FLAT))])))]);

#[derive(Message)]
struct Slice {
    #[prost(message, repeated, tag = 1)]
    extents: Vec<Extent>,
}

/// Without a length, the whole axis.
#[derive(Message)]
struct Extent {
    #[prost(int64, tag = 1)]
    start: i64,
    #[prost(int64, optional, tag = 2)]
    len: Option<i64>,
}

pub(super) struct Checkpoint<'a> {
    files: &'a BTreeMap<String, Vec<u8>>,
    entries: HashMap<Vec<u8>, &'a [u8]>,
    shards: i32,
    _memory: Reservation,
}

impl<'a> Checkpoint<'a> {
    /// Without an index, it is empty.
    pub fn open(files: &'a BTreeMap<String, Vec<u8>>, arena: &Arena) -> Result<Self> {
        let mut memory = arena.reserve(0)?;
        let entries = files.get(INDEX).map(|index| sorted_table::read(index, &mut memory)).transpose();
        let entries = entries.map_err(|error| error.within(INDEX))?.unwrap_or_default();
        let (header, _) =
            protobuf::decode::<Header>(entries.get(&Vec::new()).unwrap_or(&&[][..]), &FLAT, INDEX, arena)?;
        ensure!(!header.big_endian, Unsupported, "the checkpoint is big-endian");
        Ok(Self { files, entries, shards: header.shards, _memory: memory })
    }

    /// A tensor, or the part of it that `slice` describes as in `4 3 0,2:-`. `None` for a type that we do not hold.
    pub fn read(&self, job: &Job, name: &[u8], slice: &[u8]) -> Result<Option<Tensor>> {
        let ((entry, _memory), arena) = (self.entry(job, name)?, job.arena);
        let Some(dtype) = super::attributes::dtype(entry.dtype).ok() else { return Ok(None) };
        let shape = constants::shape(entry.shape.as_ref())?;
        let mut whole =
            if entry.slices.is_empty() { self.load(arena, dtype, &entry)? } else { arena.zeros(dtype, &shape)? };
        let mut covered = 0;
        for slice in &entry.slices {
            let part = self.load(arena, dtype, &self.entry(job, &slice.key(name))?.0)?;
            covered += part.len();
            ensure!(covered <= whole.len(), "its slices overlap");
            Layout::dense(part.shape()).copy(&part, &slice.within(&shape)?, &mut whole)?;
        }
        ensure!(entry.slices.is_empty() || covered == whole.len(), "the checkpoint holds only a part of it");
        match String::from_utf8_lossy(slice).rsplit_once(' ') {
            Some((_, extents)) => Slice::parse(extents)?.within(&shape)?.read(arena, &whole).map(Some),
            None => Ok(Some(whole)),
        }
    }

    fn entry(&self, job: &Job, key: &[u8]) -> Result<(Entry, Reservation)> {
        job.check_deadline()?;
        let bytes = self.entries.get(key).ok_or_else(|| error!("{INDEX} does not list it"))?;
        protobuf::decode(bytes, &ENTRY, INDEX, job.arena)
    }

    fn load(&self, arena: &Arena, dtype: DType, entry: &Entry) -> Result<Tensor> {
        let name = format!("variables/variables.data-{:05}-of-{:05}", entry.shard, self.shards);
        let shard = self.files.get(&name).ok_or_else(|| error!("the file {name} is missing"))?;
        let bytes = shard.get(entry.offset as usize..).and_then(|rest| rest.get(..entry.size as usize));
        let bytes = bytes.ok_or_else(|| error!("{name} is truncated: it has only {} bytes", shard.len()))?;
        let is_intact = sorted_table::has_checksum(bytes, &entry.checksum.to_le_bytes());
        ensure!(is_intact, "its checksum does not match: {name} is corrupt");
        arena.copy(dtype, &constants::shape(entry.shape.as_ref())?, bytes)
    }
}

impl Slice {
    fn parse(text: &str) -> Result<Self> {
        let extent = |text: &str| match text.split_once(',') {
            Some((start, len)) => Some(Extent { start: start.parse().ok()?, len: Some(len.parse().ok()?) }),
            None => (text == "-").then(Extent::default),
        };
        let extents = text.split(':').take(crate::tensor::MAX_AXES + 1).map(extent).collect::<Option<_>>();
        Ok(Self { extents: extents.ok_or_else(|| error!("{text:?} does not describe a slice"))? })
    }

    fn within(&self, shape: &[usize]) -> Result<Layout> {
        ensure!(
            self.extents.len() == shape.len(),
            "a slice of {} axes does not suit shape {shape:?}",
            self.extents.len()
        );
        self.extents.iter().zip(shape).enumerate().try_fold(Layout::dense(shape), |view, (axis, (extent, &whole))| {
            let (start, len) = (crate::tensor::size(extent.start)?, extent.len.map_or(Ok(whole), crate::tensor::size)?);
            ensure!(start + len <= whole, "a slice of {len} at {start} lies outside shape {shape:?}");
            Ok(view.narrow(axis, start, len, 1))
        })
    }

    /// The slice's key in the index, in an encoding that keeps the order of numbers and strings.
    fn key(&self, name: &[u8]) -> Vec<u8> {
        let mut key = vec![0];
        for &byte in name {
            key.push(byte);
            key.extend(matches!(byte, 0 | 0xff).then_some(!byte));
        }
        key.extend([0, 1]);
        key.extend(if self.extents.is_empty() { vec![0] } else { vec![1, self.extents.len() as u8] });
        for value in self.extents.iter().flat_map(|extent| [extent.start, extent.len.unwrap_or(-1)]) {
            // As many leading ones as there are bytes, then a sign and seven bits for each byte.
            let len = (65 - (value ^ (value >> 63)).leading_zeros()).div_ceil(7) as usize;
            let marked = i128::from(value) ^ (((1 << len) - 1) << (7 * len));
            key.extend_from_slice(&marked.to_be_bytes()[16 - len..]);
        }
        key
    }
}
