//! Runs TensorFlow and TensorFlow Lite models and decodes images from a WasmEdge guest.

#![deny(missing_docs, unsafe_code)]

mod element;
mod error;
pub mod imaging;
mod model;
mod record;
mod results;
mod session;
#[allow(unsafe_code)]
mod sys;
mod tensor;

pub use element::{DataType, TensorType};
pub use error::{Error, ErrorKind, Result, last_error};
pub use imaging::upstream::*;
pub use model::{Format, ModelInfo, Quantization, Signature, TensorInfo};
pub use results::{Class, Labels};
pub use session::{
    Binding, Layer, ModelType, PendingRun, Session, SessionOptions, Slot, Statistics, TFLiteSession, TFSession,
};
pub use sys::upstream::*;
pub use tensor::{Tensor, TensorKey};
