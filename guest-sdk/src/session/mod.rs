//! A model that is ready to run, with its inputs, outputs and state.

mod background;
mod binding;
mod chaining;
mod options;
mod statistics;
mod upstream03;

use std::io::Read;
use std::path::Path;

pub use background::PendingRun;
pub use binding::{Binding, Slot};
pub use chaining::ModelType;
pub use options::SessionOptions;
pub use statistics::{Layer, Statistics};
pub use upstream03::{TFLiteSession, TFSession};

use crate::element::{TensorType, zeros};
use crate::error::{Error, Result, error};
use crate::model::{ModelInfo, TensorInfo};
use crate::record::Record;
use crate::sys::model::{CLEAR_INPUTS, CLEAR_OUTPUTS, CLEAR_STATE, Handle};
use crate::tensor::{Tensor, TensorKey};

/// A model on the host, with its inputs, its latest outputs and any recurrent state. Dropping it frees them.
///
/// ```no_run
/// use wasmedge_tract_guest::Session;
///
/// let mut session = Session::open("model.tflite")?;
/// session.set_input(0, &[0.5f32, 1.5])?;
/// session.try_run()?;
/// let result = session.output::<f32>(0)?;
/// println!("{:?} of shape {:?}", &result[..], result.shape());
/// # Ok::<(), wasmedge_tract_guest::Error>(())
/// ```
///
/// An input keeps its value from run to run until it is set again.
#[derive(Debug)]
pub struct Session {
    /// Only [`Session::new`] makes a session whose model did not load.
    handle: Result<Handle>,
    model: ModelInfo,
    /// The descriptions of the signatures that were selected before, so that turning back to one is quick.
    others: Vec<ModelInfo>,
    /// Whether an input was given a shape, after which the outputs' need not be those that the model states.
    pub(crate) is_resized: bool,
    chain: chaining::Chain,
}

/// Loading. The format is told from the contents; [`SessionOptions`] has the same calls, with options.
impl Session {
    /// Loads a model's file, or a SavedModel's folder, through WASI. The model passes to the host in pieces.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        SessionOptions::new().open(path)
    }

    /// Loads a model from memory. The host takes a copy.
    pub fn from_bytes(file: &[u8]) -> Result<Self> {
        SessionOptions::new().load(file)
    }

    /// Loads a model in pieces, so that it is never whole in the guest's memory.
    pub fn from_reader(file: impl Read) -> Result<Self> {
        SessionOptions::new().read(file)
    }

    fn with_handle(handle: Handle) -> Result<Self> {
        let model = ModelInfo::read(&handle.describe()?)?;
        Ok(Self::assemble(Ok(handle), model))
    }

    fn assemble(handle: Result<Handle>, model: ModelInfo) -> Self {
        Self { handle, model, others: Vec::new(), is_resized: false, chain: Default::default() }
    }

    pub(crate) fn handle(&self) -> Result<&Handle> {
        self.handle.as_ref().map_err(Error::clone)
    }

    /// The handle, for reading outputs. A chain's run can fail without the host's knowing.
    pub(crate) fn results(&self) -> Result<&Handle> {
        match &self.chain {
            chaining::Chain::RunFailed(error) => Err(error.clone()),
            _ => self.handle(),
        }
    }

    pub(crate) fn input_name<'a>(&'a self, input: &'a impl TensorKey) -> Result<&'a str> {
        self.handle()?;
        input.name(&self.model.inputs, "input")
    }

    pub(crate) fn output_name<'a>(&'a self, output: &'a impl TensorKey) -> Result<&'a str> {
        self.handle()?;
        output.name(&self.model.outputs, "output")
    }
}

/// Looking at the model.
impl Session {
    /// The model's format, size, signatures and operators.
    pub fn model(&self) -> &ModelInfo {
        &self.model
    }

    /// The inputs of the selected signature, in the order that positions refer to.
    pub fn inputs(&self) -> &[TensorInfo] {
        &self.model.inputs
    }

    /// The outputs of the selected signature, in the order that positions refer to.
    pub fn outputs(&self) -> &[TensorInfo] {
        &self.model.outputs
    }

    /// What the model says of any of its tensors, by name.
    pub fn tensor_info(&self, name: &str) -> Result<TensorInfo> {
        TensorInfo::read(&mut Record(&self.handle()?.describe_tensor(name)?))
    }

    /// Sizes and times.
    pub fn statistics(&self) -> Result<Statistics> {
        Statistics::read(&self.handle()?.statistics()?)
    }
}

/// Running.
impl Session {
    /// Turns to another of the model's [signatures](ModelInfo::signatures). Positions, aliases, runs and results then
    /// refer to it. All signatures share the session's variables, and each keeps its own inputs and outputs.
    ///
    /// ```no_run
    /// # let mut session = wasmedge_tract_guest::Session::open("model.tflite")?;
    /// session.select_signature("add")?;
    /// session.set_input("x", &[2.5f32])?;
    /// session.try_run()?;
    /// session.select_signature("serving_default")?; // It sees what `add` did to the variables.
    /// # Ok::<(), wasmedge_tract_guest::Error>(())
    /// ```
    pub fn select_signature(&mut self, key: &str) -> Result<()> {
        self.handle()?.select(key)?;
        let is_wanted = |model: &ModelInfo| model.signature.as_deref() == Some(key);
        if !is_wanted(&self.model) {
            let model = match self.others.iter().position(is_wanted) {
                Some(index) => self.others.swap_remove(index),
                None => ModelInfo::read(&self.handle()?.describe()?)?,
            };
            self.others.push(std::mem::replace(&mut self.model, model));
        }
        Ok(())
    }

    /// Makes an output the value of an input after each successful run, for a model that hands its state out and takes
    /// it back. The state stays on the host, in one buffer. It starts as whatever has been set, or else as zeros, and
    /// [`reset_state`](Self::reset_state) makes it zeros again.
    ///
    /// It holds for the selected signature. Signatures that name their input alike share the state:
    ///
    /// ```no_run
    /// # let mut session = wasmedge_tract_guest::Session::open("model.tflite")?;
    /// for signature in ["prefill", "decode"] {
    ///     session.select_signature(signature)?;
    ///     session.feed_back("new_cache", "cache")?;
    /// }
    /// # Ok::<(), wasmedge_tract_guest::Error>(())
    /// ```
    ///
    /// A failed run leaves the state as it was, unless the model changes it in place. The error then says so, and runs
    /// fail until the state is reset.
    pub fn feed_back(&mut self, output: &str, input: &str) -> Result<()> {
        self.handle()?.feed_back(output, input)
    }

    /// Copies `values` to an input, whose shape stays as the latest feed or the model has it. Where the model leaves
    /// one size open, such as the batch's, the number of values decides it.
    pub fn set_input<T: TensorType>(&mut self, input: impl TensorKey, values: &[T]) -> Result<()> {
        self.handle()?.feed(self.input_name(&input)?, values, None)
    }

    /// Copies `values` to an input, and gives it this shape. That resizes a TensorFlow Lite input, as for a batch.
    /// Any tensor of a TensorFlow or ONNX graph can be fed, and what lies before it is then not run.
    pub fn set_input_with_shape<T: TensorType>(
        &mut self,
        input: impl TensorKey,
        values: &[T],
        shape: &[usize],
    ) -> Result<()> {
        self.is_resized = true;
        self.handle()?.feed(self.input_name(&input)?, values, Some(shape))
    }

    /// Copies strings to a string input of a TensorFlow model, such as the picture files that a served model takes.
    /// Their number decides the size of the first axis, if the input has any.
    pub fn set_input_strings(&mut self, input: impl TensorKey, strings: &[impl AsRef<[u8]>]) -> Result<()> {
        let width = strings.iter().map(|string| string.as_ref().len()).max().unwrap_or(0);
        let mut rows = Vec::with_capacity(strings.len() * width);
        for (row, string) in strings.iter().enumerate() {
            rows.extend_from_slice(string.as_ref());
            rows.resize((row + 1) * width, 0);
        }
        // The host describes the input as bytes, with one more axis.
        let declared = self.tensor_info(self.input_name(&input)?)?.shape.map(|shape| shape.len().saturating_sub(1));
        let rank = declared.unwrap_or(0).max(usize::from(strings.len() != 1));
        let shape: Vec<_> = (0..rank).map(|axis| if axis == 0 { strings.len() } else { 1 }).chain([width]).collect();
        self.set_input_with_shape(input, &rows, &shape)
    }

    /// Asks the next runs for a tensor. A TensorFlow graph then computes only the tensors that were asked for; with no
    /// request it computes all of [`outputs`](Self::outputs), as a TensorFlow Lite model always does.
    pub fn request_output(&mut self, output: impl TensorKey) -> Result<()> {
        self.handle()?.fetch(self.output_name(&output)?)
    }

    /// Runs the model. After a failure there are no outputs, and the session can be used again.
    pub fn try_run(&mut self) -> Result<()> {
        self.chain = Default::default();
        self.handle()?.run(&[], &mut [])
    }

    /// Forgets all inputs.
    pub fn reset_inputs(&mut self) -> Result<()> {
        self.handle()?.clear(CLEAR_INPUTS)
    }

    /// Withdraws all requests for outputs.
    pub fn reset_outputs(&mut self) -> Result<()> {
        self.handle()?.clear(CLEAR_OUTPUTS)
    }

    /// Puts a recurrent model's state back to what it was before the first run.
    pub fn reset_state(&mut self) -> Result<()> {
        self.handle()?.clear(CLEAR_STATE)
    }
}

/// Reading the latest run's outputs, requested tensors and [kept](SessionOptions::keep) tensors.
impl Session {
    /// A copy of a tensor, which must be of type `T`.
    pub fn output<T: TensorType>(&self, output: impl TensorKey) -> Result<Tensor<T>> {
        self.tensor(&output, |values| self.output_into(&output, values))
    }

    /// Copies a tensor of type `T` into a buffer of exactly its length.
    pub fn output_into<T: TensorType>(&self, output: impl TensorKey, values: &mut [T]) -> Result<()> {
        self.results()?.read(self.output_name(&output)?, values)
    }

    /// The real values of a tensor of any numeric type. The host applies the scale and zero point of a quantised one.
    pub fn dequantized(&self, output: impl TensorKey) -> Result<Tensor<f32>> {
        self.tensor(&output, |values| self.dequantized_into(&output, values))
    }

    /// Writes the [real values](Self::dequantized) of a tensor into a buffer of exactly its length.
    pub fn dequantized_into(&self, output: impl TensorKey, values: &mut [f32]) -> Result<()> {
        self.results()?.read_dequantized(self.output_name(&output)?, values)
    }

    /// The shape that a tensor had in the latest run.
    pub fn output_shape(&self, output: impl TensorKey) -> Result<Vec<usize>> {
        self.measure(self.output_name(&output)?).map(|(shape, _)| shape)
    }

    fn tensor<T: TensorType>(
        &self,
        output: impl TensorKey,
        read: impl FnOnce(&mut [T]) -> Result<()>,
    ) -> Result<Tensor<T>> {
        let shape = self.output_shape(output)?;
        let mut values = zeros(element_count(&shape))?;
        read(&mut values).map(|()| Tensor { shape, values })
    }

    /// The shape of an output, and its size in bytes.
    fn measure(&self, name: &str) -> Result<(Vec<usize>, usize)> {
        let answer = self.results()?.output_shape(name)?;
        let size = |record: &mut Record| {
            usize::try_from(record.u64()?).map_err(|_| error!(Limit, "`{name}` is too large for a guest's memory"))
        };
        let record = &mut Record(&answer);
        let (_data_type, bytes) = (record.u32()?, size(record)?);
        Ok((record.list(size)?, bytes))
    }
}

/// Saturates, which no buffer's length can match.
fn element_count(shape: &[usize]) -> usize {
    shape.iter().fold(1, |count, &size| count.saturating_mul(size))
}
