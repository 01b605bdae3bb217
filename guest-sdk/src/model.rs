//! What a model takes, gives and needs.

use std::fmt;
use std::path::Path;

use crate::element::DataType;
use crate::error::{Result, error};
use crate::record::Record;
use crate::session::SessionOptions;
use crate::sys;
use crate::text::Escaped;

/// The file format of a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// A `.tflite` file.
    TensorFlowLite = 1,
    /// A frozen TensorFlow graph, usually a `.pb` file.
    GraphDef = 2,
    /// A TensorFlow SavedModel: a folder with `saved_model.pb` and `variables/`.
    SavedModel = 3,
    /// An `.onnx` file, perhaps with weights in files beside it.
    Onnx = 4,
}

impl Format {
    /// The format of a file, judged by its contents, or `None` if it is no model that the host reads.
    /// [`ModelInfo`] tells whether the model also runs.
    pub fn detect(file: &[u8]) -> Result<Option<Self>> {
        sys::model::detect_format(file).map(Self::from_code)
    }

    fn from_code(code: u32) -> Option<Self> {
        [Self::TensorFlowLite, Self::GraphDef, Self::SavedModel, Self::Onnx]
            .into_iter()
            .find(|&format| format as u32 == code)
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::TensorFlowLite => "TensorFlow Lite",
            Self::GraphDef => "TensorFlow GraphDef",
            Self::SavedModel => "TensorFlow SavedModel",
            Self::Onnx => "ONNX",
        })
    }
}

/// A description of a model, whether or not the host can run it.
///
/// ```no_run
/// use wasmedge_tract_guest::ModelInfo;
///
/// let model = ModelInfo::open("model.tflite")?;
/// if !model.is_supported() {
///     println!("the host lacks {}", model.unsupported.join(", "));
/// }
/// # Ok::<(), wasmedge_tract_guest::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ModelInfo {
    /// The format of its file.
    pub format: Format,
    /// Its size in bytes.
    pub size: u64,
    /// The tensors that it takes.
    pub inputs: Vec<TensorInfo>,
    /// The tensors that it gives. For a frozen graph these are the ones that nothing else reads.
    pub outputs: Vec<TensorInfo>,
    /// Its named entry points.
    pub signatures: Vec<Signature>,
    /// The key of the one that `inputs` and `outputs` belong to. `None` where none was asked for and the model has no
    /// `serving_default`: they are then those of its first subgraph or signature.
    pub signature: Option<String>,
    /// The name of each operator that it uses, and how often.
    pub operators: Vec<(String, usize)>,
    /// What its outputs need and the host lacks: operators by name, or the reason why the host refuses it.
    /// A TensorFlow or ONNX graph still gives the tensors that need none of this.
    pub unsupported: Vec<String>,
}

impl ModelInfo {
    /// Describes a model's file, or a SavedModel's folder.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        SessionOptions::new().describe(path)
    }

    /// Describes a model in memory.
    pub fn from_bytes(file: &[u8]) -> Result<Self> {
        let mut upload = sys::model::Upload::new()?;
        upload.append("", file)?;
        Self::read(&upload.describe(&sys::model::Options::default())?)
    }

    /// Whether the host has all that the model needs.
    pub fn is_supported(&self) -> bool {
        self.unsupported.is_empty()
    }

    pub(crate) fn read(answer: &[u8]) -> Result<Self> {
        let record = &mut Record(answer);
        Ok(Self {
            format: Format::from_code(record.u32()?)
                .ok_or_else(|| error!(Unsupported, "the format is newer than this crate"))?,
            size: record.u64()?,
            inputs: record.list(TensorInfo::read)?,
            outputs: record.list(TensorInfo::read)?,
            signatures: record.list(Signature::read)?,
            operators: record.list(|record| Ok((record.text()?, record.u32()? as usize)))?,
            unsupported: record.list(Record::text)?,
            signature: record.list(Record::text)?.pop(),
        })
    }

    /// What stands in for a model that failed to load.
    pub(crate) fn empty(format: Format) -> Self {
        let (inputs, outputs, signatures, operators, unsupported) = Default::default();
        Self { format, size: 0, inputs, outputs, signatures, signature: None, operators, unsupported }
    }
}

/// What a model says of a tensor before it has run. It displays as `name: float32[1, ?, 3]`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TensorInfo {
    /// Its name.
    pub name: String,
    /// The type of its elements, if known and one that a guest can feed or read.
    pub data_type: Option<DataType>,
    /// Its size along each axis. The outer `None` is an unknown rank; an inner one is a size that may vary.
    pub shape: Option<Vec<Option<usize>>>,
    /// What its integers stand for, if it is quantised.
    pub quantization: Option<Quantization>,
}

impl TensorInfo {
    /// The shape, if every size in it is known.
    pub fn fixed_shape(&self) -> Option<Vec<usize>> {
        self.shape.as_ref()?.iter().copied().collect()
    }

    /// The number of elements, if every size in the shape is known.
    pub fn element_count(&self) -> Option<usize> {
        self.shape.as_ref()?.iter().try_fold(1usize, |count, &size| count.checked_mul(size?))
    }

    pub(crate) fn read(record: &mut Record) -> Result<Self> {
        let (name, data_type, has_rank) = (record.text()?, DataType::from_code(record.u32()?), record.u32()? != 0);
        let shape = record.list(|record| Ok(usize::try_from(record.u64()? as i64).ok()))?;
        let quantization = Quantization {
            scales: record.list(Record::f32)?,
            zero_points: record.list(|record| Ok(record.u32()? as i32))?,
            axis: record.u32()? as usize,
        };
        let quantization = Some(quantization).filter(|quantization| !quantization.scales.is_empty());
        Ok(Self { name, data_type, shape: has_rank.then_some(shape), quantization })
    }
}

impl fmt::Display for TensorInfo {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let or_unknown = |text: Option<String>| text.unwrap_or_else(|| "?".to_owned());
        let size = |size: &Option<usize>| or_unknown(size.map(|size| size.to_string()));
        let sizes = |shape: &Vec<_>| shape.iter().map(size).collect::<Vec<_>>().join(", ");
        let shape = self.shape.as_ref().map_or_else(|| "...".to_owned(), sizes);
        let data_type = or_unknown(self.data_type.map(|data_type| data_type.to_string()));
        write!(f, "{}: {data_type}[{shape}]", Escaped(&self.name))
    }
}

/// How a tensor's integers stand for real values: `real = scale * (integer - zero_point)`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Quantization {
    /// One scale for the whole tensor, or one for each position along `axis`.
    pub scales: Vec<f32>,
    /// The zero point that goes with each scale.
    pub zero_points: Vec<i32>,
    /// The axis along which the scale varies, where there are several.
    pub axis: usize,
}

/// A named entry point of a model. While it is [selected](crate::Session::select_signature), its aliases work wherever
/// a tensor's name does.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Signature {
    /// Its name, such as `serving_default`.
    pub key: String,
    /// The alias and the tensor name of each input.
    pub inputs: Vec<(String, String)>,
    /// The alias and the tensor name of each output.
    pub outputs: Vec<(String, String)>,
}

impl Signature {
    fn read(record: &mut Record) -> Result<Self> {
        let pair = |record: &mut Record| Ok((record.text()?, record.text()?));
        Ok(Self { key: record.text()?, inputs: record.list(pair)?, outputs: record.list(pair)? })
    }
}
