//! The API of `wasmedge_tensorflow_interface` 0.3: calls that chain, and panic on failure.

use super::{Session, SessionOptions};
use crate::element::TensorType;
use crate::error::Result;
use crate::model::Format;
use crate::sys::model::Handle;

/// A TensorFlow session as in `wasmedge_tensorflow_interface` 0.3. As there, every method panics on failure;
/// [`Session`] returns errors.
#[derive(Debug)]
pub struct TFSession(Session);

/// A TensorFlow Lite session as in `wasmedge_tensorflow_interface` 0.3. As there, every method panics on failure;
/// [`Session`] returns errors.
#[derive(Debug)]
pub struct TFLiteSession(Session);

impl TFSession {
    /// Loads a frozen GraphDef.
    #[track_caller]
    pub fn new<S: AsRef<[u8]>>(model_buf: S) -> Self {
        Self(or_panic(SessionOptions::upstream(Format::GraphDef).load(model_buf.as_ref())))
    }

    /// Has the host load a SavedModel from a folder of its own, which must lie below `WASMEDGE_TRACT_MODEL_DIRS`.
    /// [`Session::open`] reads the folder through WASI, and needs no such setting.
    #[track_caller]
    pub fn new_from_saved_model(model_path: &str, tags: &[&str]) -> Self {
        Self(or_panic(Handle::from_host_folder(model_path, tags).and_then(Session::with_handle)))
    }

    /// Feeds a tensor, named as `node` or `node:index`.
    #[track_caller]
    pub fn add_input<T: TensorType>(&mut self, name: &str, tensor_buf: &[T], shape: &[u64]) -> &mut Self {
        let shape: Vec<i64> = shape.iter().map(|&size| size as i64).collect();
        or_panic(self.0.feed_leniently(name, tensor_buf, &shape));
        self
    }

    /// Asks the next runs for a tensor.
    #[track_caller]
    pub fn add_output(&mut self, name: &str) -> &mut Self {
        or_panic(self.0.request_output(name));
        self
    }

    /// Forgets all inputs.
    #[track_caller]
    pub fn clear_input(&mut self) -> &mut Self {
        or_panic(self.0.reset_inputs());
        self
    }

    /// Withdraws all requests for outputs.
    #[track_caller]
    pub fn clear_output(&mut self) -> &mut Self {
        or_panic(self.0.reset_outputs());
        self
    }

    /// Runs the graph.
    #[track_caller]
    pub fn run(&mut self) -> &mut Self {
        or_panic(self.0.try_run());
        self
    }

    /// The bytes of an output, as values of `T`.
    #[track_caller]
    pub fn get_output<T: TensorType>(&self, name: &str) -> Vec<T> {
        or_panic(self.0.reinterpret(name))
    }
}

impl TFLiteSession {
    /// Loads a `.tflite` file.
    #[track_caller]
    pub fn new<S: AsRef<[u8]>>(model_buf: S) -> Self {
        Self(or_panic(SessionOptions::upstream(Format::TensorFlowLite).load(model_buf.as_ref())))
    }

    /// Sets an input to the bytes of these values.
    #[track_caller]
    pub fn add_input<T: TensorType>(&mut self, name: &str, tensor_buf: &[T]) -> &mut Self {
        or_panic(self.0.feed_leniently(name, tensor_buf, &[]));
        self
    }

    /// Runs the model.
    #[track_caller]
    pub fn run(&mut self) -> &mut Self {
        or_panic(self.0.try_run());
        self
    }

    /// The bytes of an output, as values of `T`.
    #[track_caller]
    pub fn get_output<T: TensorType>(&self, name: &str) -> Vec<T> {
        or_panic(self.0.reinterpret(name))
    }
}

impl From<TFSession> for Session {
    fn from(session: TFSession) -> Self {
        session.0
    }
}

impl From<TFLiteSession> for Session {
    fn from(session: TFLiteSession) -> Self {
        session.0
    }
}

#[track_caller]
fn or_panic<T>(outcome: Result<T>) -> T {
    match outcome {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}
