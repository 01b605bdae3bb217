//! Runs ONNX, TensorFlow and TensorFlow Lite models and decodes images from a WasmEdge guest.
//!
//! Build for `wasm32-wasip1`, and run under a WasmEdge that has the wasmedge-tract plugin. The host does the arithmetic,
//! so a guest is quick even in the interpreter.
//!
//! ```no_run
//! use wasmedge_tract_guest::{Session, imaging::Image};
//!
//! let mut session = Session::open("birds.tflite")?;
//! Image::encoded(&std::fs::read("bird.jpg")?).feed(&mut session, 0)?;
//! session.try_run()?;
//! for class in session.top_k(0, 3, &session.labels(0)?)? {
//!     println!("{class}: {:.2}", class.score);
//! }
//! # Ok::<(), wasmedge_tract_guest::Error>(())
//! ```
//!
//! | To | See |
//! |---|---|
//! | Find objects and landmarks, or classify, segment or embed a photo | [`vision`] |
//! | Load, feed and run a model | [`Session`], [`SessionOptions`] |
//! | Look at a model without running it | [`ModelInfo`] |
//! | Decode, resize and draw on photos | [`imaging`] |
//! | Read classes, boxes and masks | [`Session::top_k`], [`Session::detections`], [`Session::mask`] |
//! | Embed and classify text | [`Tokenizer`], [`Session::embed`] |
//! | Chat with a language model | [`generation`] |
//! | Decode, classify and transcribe recordings | [`sound`] |
//! | Run in a tight loop, or in the background | [`Binding`], [`Session::start`] |
//! | Keep code written for `wasmedge_tensorflow_interface` | [`Session::new`], [`TFSession`], [`TFLiteSession`] |

#![deny(missing_docs, unsafe_code)]

mod element;
mod error;
pub mod generation;
pub mod imaging;
mod metadata;
mod model;
mod record;
mod results;
mod session;
pub mod sound;
pub mod streaming;
#[allow(unsafe_code)]
mod sys;
mod tensor;
mod text;
mod tokenizer;
pub mod vision;

pub use element::{DataType, TensorType};
pub use error::{Error, ErrorKind, Result, last_error};
pub use imaging::upstream::*;
pub use model::{Format, ModelInfo, Quantization, Signature, TensorInfo};
pub use results::{Class, Detection, Embedding, Labels, Mask};
pub use session::{
    Binding, Layer, ModelType, PendingRun, Session, SessionOptions, Slot, Statistics, TFLiteSession, TFSession,
};
pub use sys::upstream::*;
pub use tensor::{Tensor, TensorKey};
pub use text::Escaped;
pub use tokenizer::Tokenizer;
