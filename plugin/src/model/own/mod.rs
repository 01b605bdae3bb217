//! Our own functions, `tract_*`. Each returns a status, and takes a session of any format.

pub mod bundles;
pub mod chat;
pub mod describe;
pub mod errors;
pub mod labels;
pub mod load;
pub mod outputs;
pub mod run;
pub mod sound;
pub mod stream;
pub mod text;
mod upload;
mod values;
pub mod vision;

pub use upload::Upload;

/// In place of a type: a tensor's bytes, whatever its type.
const RAW: u32 = 0;
