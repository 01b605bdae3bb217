//! Runs TensorFlow and TensorFlow Lite models and decodes images from a WasmEdge guest.

#![deny(missing_docs, unsafe_code)]
#![allow(dead_code)] // Until sessions use the rest.

mod element;
mod error;
mod record;
#[allow(unsafe_code)]
mod sys;

pub use element::{DataType, TensorType};
pub use error::{Error, ErrorKind, Result, last_error};
pub use sys::upstream::*;
