//! Builds the plugin and its guests, and sets up the tools that they need.
//!
//! `main.rs` offers these as commands; the tests under `tests/` call them directly.

pub mod aarch64;
pub mod assets;
pub mod build;
pub mod check;
pub mod demo;
pub mod diverge;
pub mod guest;
pub mod paths;
pub mod process;
pub mod python;
pub mod wasmedge;

mod cache;
mod debian;
mod sysroot;
