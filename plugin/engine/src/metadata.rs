//! What a TensorFlow Lite model says about its own use: a second flatbuffer inside the file, which names files in a
//! zip archive at its end.

use std::io::Read;

use rawzip::{CompressionMethod, ZipArchive};

use crate::entry::Entry;
use crate::error::{Error, Result, bail, ensure, error};
use crate::import::tflite::flat::Table;
use crate::model::Model;

/// A packed file is small beside its model, but a few bytes can inflate to any size.
const MAX_FILE_BYTES: u64 = 16 << 20;

/// The positions of fields, by table, in the model's schema and then in the metadata's.
mod field {
    pub const MODEL_BUFFERS: usize = 4;
    pub const MODEL_METADATA: usize = 6;
    pub const ENTRY_NAME: usize = 0;
    pub const ENTRY_BUFFER: usize = 1;
    pub const BUFFER_DATA: usize = 0;
    pub const BUFFER_OFFSET: usize = 1;
    pub const BUFFER_SIZE: usize = 2;

    pub const ROOT_SUBGRAPHS: usize = 3;
    pub const SUBGRAPH_INPUTS: usize = 2;
    pub const SUBGRAPH_OUTPUTS: usize = 3;
    pub const TENSOR_PROCESS_UNITS: usize = 4;
    pub const TENSOR_FILES: usize = 6;
    pub const UNIT_TAG: usize = 0;
    pub const UNIT_OPTIONS: usize = 1;
    pub const NORMALIZATION_MEAN: usize = 0;
    pub const NORMALIZATION_STD: usize = 1;
    pub const FILE_NAME: usize = 0;
    pub const FILE_TYPE: usize = 2;
    pub const FILE_LOCALE: usize = 3;
}

const NORMALIZATION_TAG: u8 = 1;
/// Labels for the positions along an axis, and for a tensor's values.
const LABEL_FILE_TYPES: [u8; 2] = [2, 3];

pub struct Metadata<'a> {
    file: &'a [u8],
    /// Describes the subgraph that runs. Absent for a model without metadata.
    subgraph: Option<Table<'a>>,
}

impl<'a> Metadata<'a> {
    pub fn of(model: &'a Model) -> Result<Self> {
        Self::of_entry(model, model.entry_at(0))
    }

    pub fn of_entry(model: &'a Model, entry: Entry) -> Result<Self> {
        let Some(file) = model.tflite_bytes() else { return Ok(Self { file: &[], subgraph: None }) };
        Ok(Self { file, subgraph: subgraph(file, entry.point.subgraph).map_err(damaged)? })
    }

    /// The mean and deviation, for each of three channels, of the input at this position.
    pub fn normalization(&self, input: usize) -> Result<Option<([f32; 3], [f32; 3])>> {
        let find = || {
            for unit in self.list_for(field::SUBGRAPH_INPUTS, input, field::TENSOR_PROCESS_UNITS)? {
                if unit.scalar::<u8>(field::UNIT_TAG)? == NORMALIZATION_TAG
                    && let Some(options) = unit.table(field::UNIT_OPTIONS)?
                {
                    return Ok(Some((
                        per_channel(options, field::NORMALIZATION_MEAN)?,
                        per_channel(options, field::NORMALIZATION_STD)?,
                    )));
                }
            }
            Ok(None)
        };
        find().map_err(damaged)
    }

    /// The label file of the output at this position. Display names in English come before the others,
    /// which may be no more than identifiers.
    pub fn labels(&self, output: usize) -> Result<Option<Vec<u8>>> {
        let find = || {
            let mut first = None;
            for file in self.list_for(field::SUBGRAPH_OUTPUTS, output, field::TENSOR_FILES)? {
                if LABEL_FILE_TYPES.contains(&file.scalar(field::FILE_TYPE)?) {
                    let name = file.vector::<1>(field::FILE_NAME)?.as_flattened();
                    if file.vector::<1>(field::FILE_LOCALE)?.as_flattened() == b"en" {
                        return Ok(Some(name));
                    }
                    first.get_or_insert(name);
                }
            }
            Ok(first)
        };
        let Some(name) = find().map_err(damaged)? else { return Ok(None) };
        let place = format!("the model's packed file {:?}", String::from_utf8_lossy(name));
        unpack(self.file, name).map(Some).map_err(|error| error.within(place))
    }

    /// A list in the description of one input or output. It is empty if the metadata does not go that far.
    fn list_for(&self, side: usize, position: usize, list: usize) -> Result<Vec<Table<'a>>> {
        const MAX_ENTRIES: usize = 1024;
        let Some(subgraph) = self.subgraph else { return Ok(Vec::new()) };
        let Some(tensor) = subgraph.tables(side)?.nth(position) else { return Ok(Vec::new()) };
        tensor.tables(list).map(|entries| entries.take(MAX_ENTRIES).collect())
    }
}

fn damaged(error: Error) -> Error {
    error.within("the model's metadata")
}

fn subgraph(file: &[u8], position: usize) -> Result<Option<Table<'_>>> {
    let model = Table::root(file)?;
    for entry in model.tables(field::MODEL_METADATA)? {
        if entry.vector::<1>(field::ENTRY_NAME)?.as_flattened() == b"TFLITE_METADATA" {
            let index = entry.scalar::<u32>(field::ENTRY_BUFFER)?;
            let Some(buffer) = model.tables(field::MODEL_BUFFERS)?.nth(index as usize) else {
                bail!(BadModel, "there is no buffer {index}");
            };
            let bytes = buffer.trailing(field::BUFFER_OFFSET, field::BUFFER_SIZE)?;
            let bytes = bytes.unwrap_or(buffer.vector::<1>(field::BUFFER_DATA)?.as_flattened());
            return Ok(Table::root(bytes)?.tables(field::ROOT_SUBGRAPHS)?.nth(position));
        }
    }
    Ok(None)
}

fn per_channel(options: Table, field: usize) -> Result<[f32; 3]> {
    match *options.vector::<4>(field)? {
        [all] => Ok([f32::from_le_bytes(all); 3]),
        [red, green, blue] => Ok([red, green, blue].map(f32::from_le_bytes)),
        ref other => bail!(BadModel, "it normalises with {} values, and an image needs 1 or 3", other.len()),
    }
}

fn unpack(archive: &[u8], name: &[u8]) -> Result<Vec<u8>> {
    let unreadable = |cause: rawzip::Error| error!(BadModel, "it cannot be read: {cause}");
    let archive = ZipArchive::from_slice(archive).map_err(unreadable)?;
    let mut entries = archive.entries();
    while let Some(header) = entries.next_entry().map_err(unreadable)? {
        if header.file_path().as_ref() != name {
            continue;
        }
        let entry = archive.get_entry(header.wayfinder()).map_err(unreadable)?;
        let contents: Box<dyn Read> = match header.compression_method() {
            CompressionMethod::STORE => Box::new(entry.data()),
            CompressionMethod::DEFLATE => Box::new(flate2::bufread::DeflateDecoder::new(entry.data())),
            other => bail!(Unsupported, "it is compressed with {other}"),
        };
        let mut file = Vec::new();
        let read = entry.verifying_reader(contents).take(MAX_FILE_BYTES + 1).read_to_end(&mut file);
        read.map_err(|cause| unreadable(cause.into()))?;
        ensure!(file.len() as u64 <= MAX_FILE_BYTES, BadModel, "it has over {MAX_FILE_BYTES} bytes");
        return Ok(file);
    }
    bail!(BadModel, "it is missing")
}
