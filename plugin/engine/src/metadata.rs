//! What a TensorFlow Lite model says about its own use: a second flatbuffer inside the file, which names files in a
//! zip archive at its end.

use std::collections::BTreeMap;

use crate::archive::Archive;
use crate::entry::Entry;
use crate::error::{Error, Result, bail, ensure, error};
use crate::import::tflite::flat::Table;
use crate::model::Model;

/// A packed file is small beside its model, but a few bytes can inflate to any size.
const MAX_FILE_BYTES: u64 = 16 << 20;

/// Far more than any detector has. Anchors can share their bytes, so the file's size is too loose a bound.
const MAX_ANCHORS: usize = 1 << 20;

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
    pub const SUBGRAPH_INPUT_UNITS: usize = 5;
    pub const SUBGRAPH_CUSTOM: usize = 9;
    pub const CUSTOM_NAME: usize = 0;
    pub const CUSTOM_DATA: usize = 1;
    pub const TENSOR_NAME: usize = 0;
    pub const TENSOR_CONTENT: usize = 3;
    pub const TENSOR_PROCESS_UNITS: usize = 4;
    pub const TENSOR_FILES: usize = 6;
    pub const CONTENT_TAG: usize = 0;
    pub const CONTENT_PROPERTIES: usize = 1;
    pub const AUDIO_RATE: usize = 0;
    pub const AUDIO_CHANNELS: usize = 1;
    pub const UNIT_TAG: usize = 0;
    pub const UNIT_OPTIONS: usize = 1;
    pub const NORMALIZATION_MEAN: usize = 0;
    pub const NORMALIZATION_STD: usize = 1;
    pub const TOKENIZER_FILES: usize = 0;
    pub const WORDS_DELIMITER: usize = 0;
    pub const WORDS_FILES: usize = 1;
    pub const FILE_NAME: usize = 0;
    pub const FILE_TYPE: usize = 2;
    pub const FILE_LOCALE: usize = 3;

    // MediaPipe's schema for detectors.
    pub const DETECTOR_ANCHORS: usize = 1;
    pub const DETECTOR_DECODING: usize = 2;
    pub const ANCHORS_FIXED: usize = 0;
    pub const FIXED_LIST: usize = 0;
    pub const DECODING_CLASSES: usize = 0;
    pub const DECODING_FIRST_KEYPOINT: usize = 3;
    pub const DECODING_KEYPOINTS: usize = 4;
    pub const DECODING_VALUES_PER_KEYPOINT: usize = 5;
    pub const DECODING_SCALES: usize = 6;
    pub const DECODING_LOG_SIZES: usize = 10;
    pub const DECODING_SIGMOID: usize = 11;
}

const AUDIO_TAG: u8 = 4;
const NORMALIZATION_TAG: u8 = 1;
const BERT_TAG: u8 = 4;
const SENTENCEPIECE_TAG: u8 = 5;
const WORDS_TAG: u8 = 6;
/// Labels for the positions along an axis, and for a tensor's values.
const LABEL_FILE_TYPES: [u8; 2] = [2, 3];

/// What Ultralytics has called the one file that it packs, over the years.
const EXPORT_SETTINGS: [&[u8]; 4] = [b"metadata.json", b"temp_meta.txt", b"metadata.txt", b"meta.txt"];

/// How to decode a detector's raw outputs, as MediaPipe's tools write it.
#[derive(Clone, Debug, PartialEq)]
pub struct DetectorMetadata {
    /// The position of the output that holds the boxes, if the metadata names it.
    pub boxes: Option<usize>,
    pub classes: u32,
    pub first_keypoint: u32,
    pub keypoints: u32,
    pub values_per_keypoint: u32,
    /// Of `x`, `y`, the width and the height.
    pub scales: [f32; 4],
    pub has_log_sizes: bool,
    pub has_logits: bool,
    /// The centre and the size of each.
    pub anchors: Vec<[f32; 4]>,
}

/// BERT's vocabulary, a SentencePiece model, or a list of words.
pub struct PackedTokenizer {
    pub file: Vec<u8>,
    /// For a list of words, a regular expression for what lies between them.
    pub delimiter: Option<String>,
}

pub struct Metadata<'a> {
    file: &'a [u8],
    properties: &'a BTreeMap<String, String>,
    /// Describes the subgraph that runs. Absent for a model without metadata.
    subgraph: Option<Table<'a>>,
}

impl<'a> Metadata<'a> {
    pub fn of(model: &'a Model) -> Result<Self> {
        Self::of_entry(model, model.entry_at(0))
    }

    pub fn of_entry(model: &'a Model, entry: Entry) -> Result<Self> {
        let properties = &model.source.interface().properties;
        let Some(file) = model.tflite_bytes() else { return Ok(Self { file: &[], properties, subgraph: None }) };
        Ok(Self { file, properties, subgraph: subgraph(file, entry.point.subgraph).map_err(damaged)? })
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

    /// The sample rate and the channels of the input at this position. What is not stated is 0.
    pub fn audio(&self, input: usize) -> Result<[u32; 2]> {
        let find = || {
            if let Some(tensor) = self.tensor(field::SUBGRAPH_INPUTS, input)?
                && let Some(content) = tensor.table(field::TENSOR_CONTENT)?
                && content.scalar::<u8>(field::CONTENT_TAG)? == AUDIO_TAG
                && let Some(audio) = content.table(field::CONTENT_PROPERTIES)?
            {
                return Ok([audio.scalar(field::AUDIO_RATE)?, audio.scalar(field::AUDIO_CHANNELS)?]);
            }
            Ok([0; 2])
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
        find().map_err(damaged)?.map(|name| self.packed_file(name)).transpose()
    }

    /// The settings that Ultralytics packs with an export, as JSON or as a Python literal. They name the classes.
    pub fn export_settings(&self) -> Result<Option<Vec<u8>>> {
        // In an ONNX file each is a property: a Python literal, or a bare word.
        if !self.properties.is_empty() {
            let entry = |key: &str| Some(format!("'{key}': {}", self.properties.get(key)?));
            let entries: Vec<_> = ["stride", "task", "kpt_shape", "names"].into_iter().filter_map(entry).collect();
            return Ok(Some(format!("{{{}}}", entries.join(", ")).into_bytes()));
        }
        // Most models have no archive, and their last bytes may look like the end of one by chance.
        let Ok(archive) = Archive::new(self.file) else { return Ok(None) };
        let files = archive.files().unwrap_or_default();
        let name = EXPORT_SETTINGS.into_iter().find(|wanted| files.iter().any(|(name, _)| name == wanted));
        name.map(|name| self.packed_file(name)).transpose()
    }

    pub fn detector(&self) -> Result<Option<DetectorMetadata>> {
        let find = || {
            let Some(subgraph) = self.subgraph else { return Ok(None) };
            for entry in subgraph.tables(field::SUBGRAPH_CUSTOM)? {
                if entry.vector::<1>(field::CUSTOM_NAME)?.as_flattened() == b"DETECTOR_METADATA" {
                    return detector(subgraph, Table::root(entry.vector::<1>(field::CUSTOM_DATA)?.as_flattened())?);
                }
            }
            Ok(None)
        };
        find().map_err(damaged)
    }

    /// The tokenizer for all the inputs together, or else for the first.
    pub fn tokenizer(&self) -> Result<Option<PackedTokenizer>> {
        let find = || {
            let shared = self.subgraph.map(|subgraph| subgraph.tables(field::SUBGRAPH_INPUT_UNITS)).transpose()?;
            let first = self.list_for(field::SUBGRAPH_INPUTS, 0, field::TENSOR_PROCESS_UNITS)?;
            for unit in shared.into_iter().flatten().chain(first) {
                let Some(options) = unit.table(field::UNIT_OPTIONS)? else { continue };
                let (files, delimiter) = match unit.scalar(field::UNIT_TAG)? {
                    BERT_TAG | SENTENCEPIECE_TAG => (field::TOKENIZER_FILES, None),
                    WORDS_TAG => (field::WORDS_FILES, Some(text(options, field::WORDS_DELIMITER)?)),
                    _ => continue,
                };
                let file =
                    options.tables(files)?.next().ok_or_else(|| error!(BadModel, "its tokenizer has no file"))?;
                return Ok(Some((file.vector::<1>(field::FILE_NAME)?.as_flattened(), delimiter)));
            }
            Ok(None)
        };
        let Some((name, delimiter)) = find().map_err(damaged)? else { return Ok(None) };
        Ok(Some(PackedTokenizer { file: self.packed_file(name)?, delimiter: delimiter.map(str::to_owned) }))
    }

    /// What the metadata calls the input at this position, if anything.
    pub fn input_name(&self, input: usize) -> Result<Option<&'a str>> {
        let find =
            || self.tensor(field::SUBGRAPH_INPUTS, input)?.map(|input| text(input, field::TENSOR_NAME)).transpose();
        find().map_err(damaged)
    }

    fn packed_file(&self, name: &[u8]) -> Result<Vec<u8>> {
        let unpack = || {
            let archive = Archive::new(self.file)?;
            let files = archive.files()?;
            let Some(position) = files.iter().position(|&(other, _)| other == name) else {
                bail!(BadModel, "it is missing");
            };
            ensure!(files[position].1 <= MAX_FILE_BYTES, BadModel, "it has over {MAX_FILE_BYTES} bytes");
            archive.read(position)
        };
        unpack().map_err(|error| error.within(format!("the model's packed file {:?}", String::from_utf8_lossy(name))))
    }

    /// The description of one input or output.
    fn tensor(&self, side: usize, position: usize) -> Result<Option<Table<'a>>> {
        self.subgraph.map_or(Ok(None), |subgraph| Ok(subgraph.tables(side)?.nth(position)))
    }

    /// A list in the description of one input or output. It is empty if the metadata does not go that far.
    fn list_for(&self, side: usize, position: usize, list: usize) -> Result<Vec<Table<'a>>> {
        const MAX_ENTRIES: usize = 1024;
        let Some(tensor) = self.tensor(side, position)? else { return Ok(Vec::new()) };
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

fn text(table: Table<'_>, field: usize) -> Result<&str> {
    str::from_utf8(table.vector::<1>(field)?.as_flattened()).map_err(|_| error!(BadModel, "a text is not UTF-8"))
}

fn per_channel(options: Table, field: usize) -> Result<[f32; 3]> {
    match *options.vector::<4>(field)? {
        [all] => Ok([f32::from_le_bytes(all); 3]),
        [red, green, blue] => Ok([red, green, blue].map(f32::from_le_bytes)),
        ref other => bail!(BadModel, "it normalises with {} values, and an image needs 1 or 3", other.len()),
    }
}

/// `None` where the anchors are not listed one by one, which is the only form that object detectors use.
fn detector(subgraph: Table, root: Table) -> Result<Option<DetectorMetadata>> {
    let fixed = root.table(field::DETECTOR_ANCHORS)?.map(|anchors| anchors.table(field::ANCHORS_FIXED)).transpose()?;
    let Some((fixed, decoding)) = fixed.flatten().zip(root.table(field::DETECTOR_DECODING)?) else { return Ok(None) };
    let count = fixed.vector::<4>(field::FIXED_LIST)?.len();
    ensure!(count <= MAX_ANCHORS, BadModel, "it lists {count} anchors, and may list at most {MAX_ANCHORS}");
    let four = |table: Table, first: usize| -> Result<[f32; 4]> {
        Ok([table.scalar(first)?, table.scalar(first + 1)?, table.scalar(first + 2)?, table.scalar(first + 3)?])
    };
    let is_location =
        |output: Table| output.vector::<1>(field::TENSOR_NAME).is_ok_and(|name| name.as_flattened() == b"location");
    Ok(Some(DetectorMetadata {
        boxes: subgraph.tables(field::SUBGRAPH_OUTPUTS)?.position(is_location),
        classes: decoding.scalar(field::DECODING_CLASSES)?,
        first_keypoint: decoding.scalar(field::DECODING_FIRST_KEYPOINT)?,
        keypoints: decoding.scalar(field::DECODING_KEYPOINTS)?,
        values_per_keypoint: decoding.scalar(field::DECODING_VALUES_PER_KEYPOINT)?,
        scales: four(decoding, field::DECODING_SCALES)?,
        has_log_sizes: decoding.scalar::<u8>(field::DECODING_LOG_SIZES)? != 0,
        has_logits: decoding.scalar::<u8>(field::DECODING_SIGMOID)? != 0,
        anchors: fixed.tables(field::FIXED_LIST)?.map(|anchor| four(anchor, 0)).collect::<Result<_>>()?,
    }))
}
