//! Runs TensorFlow, TensorFlow Lite and ONNX models: a model's bytes and tensors in, tensors out.
//!
//! ```text
//! .tflite ─────┐
//! .onnx ───────┤
//! GraphDef ────┼─ import ─▶ graph ─ plan (fold, rewrite, pack) ─▶ schedule for these shapes ─▶ kernels
//! SavedModel ──┘
//! ```
//!
//! An [`Engine`] loads a [`Model`], which is immutable and shared, and opens a [`Session`] on it, which holds one
//! user's inputs, results and state. Models and their inputs are untrusted: memory is drawn from a [`Budget`], and
//! time and size are held to [`Limits`].

#![forbid(unsafe_code)]

mod archive;
mod budget;
mod cache;
mod config;
mod engine;
mod entry;
mod error;
mod executor;
mod fingerprint;
mod format;
mod graph;
mod import;
mod info;
mod metadata;
mod model;
mod model_file;
mod ops;
mod plan;
mod profile;
mod schedule;
mod session;
mod stream;
mod tensor;
#[cfg(test)]
mod testing;
mod weights;

pub use archive::Archive;
pub use budget::{Budget, Reservation};
pub use config::{Config, Limits};
pub use engine::Engine;
pub use entry::Entry;
pub use error::{Error, ErrorKind, Result, catch_panic};
pub use format::{FileKind, Format};
pub use import::onnx::external_files;
pub use import::operators;
pub use import::tflite::flat::Table as FlatTable;
pub use info::{Backend, OperatorInfo, Quantization, Signature, TensorInfo};
pub use metadata::{DetectorMetadata, Metadata, PackedTokenizer};
pub use model::Model;
pub use model_file::ModelFile;
pub use ops::{DecodedImage, ImageDecoder, set_image_decoder};
pub use profile::LayerTime;
pub use session::{Session, SessionOptions, Statistics};
pub use stream::{AudioFeatures, MAX_UNREAD_RESULTS, Stream, StreamMode, StreamOptions, StreamResult};
pub use tensor::{DType, Element, Tensor};
pub use wasmedge_tract_kernels::{Canceller, Cpu, Heap};
