//! The API of `wasmedge_tensorflow_interface` 0.2: calls that chain, and give empty results in place of errors.

use super::{Session, SessionOptions, element_count};
use crate::element::{TensorType, zeros};
use crate::error::{Error, ErrorKind, Result, error, logged, remember};
use crate::model::{Format, ModelInfo};

/// The format that [`Session::new`] expects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ModelType {
    /// A frozen GraphDef.
    TensorFlow = 0,
    /// A `.tflite` file.
    TensorFlowLite = 1,
}

/// Carries a failure along a chain, so that the end of it never shows an older run's results.
#[derive(Debug, Default)]
pub(super) enum Chain {
    #[default]
    Intact,
    InputRejected(Error),
    RunFailed(Error),
}

/// The chaining calls of `wasmedge_tensorflow_interface` 0.2. A failure is logged, leaves the results empty, and is
/// kept for [`last_error`](crate::last_error).
///
/// ```no_run
/// use wasmedge_tract_guest::{ModelType, Session, last_error};
///
/// let mut session = Session::new(std::fs::read("model.pb")?, ModelType::TensorFlow);
/// session.add_input("x", &[1f32, 2.0], &[1, 2]).add_output("y").run();
/// let y: Vec<f32> = session.get_output("y");
/// if let Some(error) = last_error() {
///     eprintln!("{error}");
/// }
/// # Ok::<(), std::io::Error>(())
/// ```
impl Session {
    /// Loads a model. If that fails, so does every later call, with the same error.
    pub fn new<S: AsRef<[u8]>>(model_buf: S, mod_type: ModelType) -> Session {
        let format = match mod_type {
            ModelType::TensorFlow => Format::GraphDef,
            ModelType::TensorFlowLite => Format::TensorFlowLite,
        };
        SessionOptions::upstream(format).load(model_buf.as_ref()).unwrap_or_else(|error| {
            remember(error.clone());
            Self::assemble(Err(error), ModelInfo::empty(format))
        })
    }

    /// Sets an input. If it is rejected, the next [`run`](Self::run) fails.
    ///
    /// A TensorFlow Lite input takes the values' bytes, whatever their type, and `shape` is not used.
    pub fn add_input<T: TensorType>(&mut self, name: &str, tensor_buf: &[T], shape: &[i64]) -> &mut Session {
        if let Err(error) = self.feed_leniently(name, tensor_buf, shape) {
            remember(error.clone());
            self.chain = Chain::InputRejected(error);
        }
        self
    }

    /// Asks the next runs of a TensorFlow graph for a tensor, as `node` or `node:index`.
    pub fn add_output(&mut self, name: &str) -> &mut Session {
        self.unless_lite(|session| session.request_output(name))
    }

    /// Forgets all inputs of a TensorFlow graph.
    pub fn clear_input(&mut self) -> &mut Session {
        self.unless_lite(|session| {
            if let Chain::InputRejected(_) = session.chain {
                session.chain = Chain::Intact;
            }
            session.reset_inputs()
        })
    }

    /// Withdraws all requests for outputs of a TensorFlow graph.
    pub fn clear_output(&mut self) -> &mut Session {
        self.unless_lite(Self::reset_outputs)
    }

    /// Runs the model.
    pub fn run(&mut self) -> &mut Session {
        let outcome = match &self.chain {
            Chain::InputRejected(error) => Err(error.clone()),
            _ => self.try_run(),
        };
        if let Err(error) = outcome {
            remember(error.clone());
            self.chain = Chain::RunFailed(error);
        }
        self
    }

    /// The bytes of an output as values of `T`, whatever the output's own type, or an empty vector on failure.
    pub fn get_output<T: TensorType>(&self, name: &str) -> Vec<T> {
        self.reinterpret(name).map_err(remember).unwrap_or_default()
    }

    pub(super) fn feed_leniently<T: TensorType>(&mut self, name: &str, values: &[T], shape: &[i64]) -> Result<()> {
        if self.model.format == Format::TensorFlowLite {
            return self.handle()?.feed_raw(name, values);
        }
        let sizes: Option<Vec<usize>> = shape.iter().map(|&size| size.try_into().ok()).collect();
        let sizes = sizes.ok_or_else(|| logged(error!(WrongSize, "input {name:?} cannot have the shape {shape:?}")))?;
        // TensorFlow ignores values beyond the shape.
        self.set_input_with_shape(name, values.get(..element_count(&sizes)).unwrap_or(values), &sizes)
    }

    pub(super) fn reinterpret<T: TensorType>(&self, name: &str) -> Result<Vec<T>> {
        let (_, bytes) = self.measure(name)?;
        if !bytes.is_multiple_of(size_of::<T>()) {
            let cause = format_args!("the {bytes} bytes of {name:?} are no whole number of {} values", T::DATA_TYPE);
            return Err(logged(Error::new(ErrorKind::WrongType, cause)));
        }
        let mut values = zeros(bytes / size_of::<T>()).map_err(logged)?;
        self.handle()?.read_raw(name, &mut values).map(|()| values)
    }

    fn unless_lite(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> &mut Self {
        if self.model.format != Format::TensorFlowLite {
            work(self).unwrap_or_else(remember);
        }
        self
    }
}
