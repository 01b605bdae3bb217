//! Builds the plugin and its guests, and sets up the tools that they need.
//!
//! `main.rs` offers these as commands; the tests under `tests/` call them directly.

pub mod aarch64;
pub mod assets;
pub mod bench;
pub mod bochs;
pub mod build;
pub mod check;
pub mod containers;
pub mod demo;
pub mod dist;
pub mod diverge;
pub mod doctor;
pub mod elf;
pub mod fuzz;
pub mod guest;
pub mod image;
pub mod install;
pub mod miri;
pub mod paths;
pub mod process;
pub mod python;
pub mod server;
pub mod template;
pub mod vision;
pub mod wasmedge;

mod cache;
mod debian;
mod layout;
mod probe;
mod sysroot;
