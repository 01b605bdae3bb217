//! The import modules `wasmedge_tensorflow` and `wasmedge_tensorflowlite`.
//!
//! Each has upstream's two generations of functions for its own format, and our `tract_` functions, which serve any.
//! All are thin adapters over one [`GuestSession`].

mod decoder;
pub mod own;
mod session;
pub mod shape;
#[cfg(test)]
mod tests;
pub mod upstream;
pub mod wasi_nn;

use std::sync::LazyLock;

use wasmedge_tract_engine::{Engine, set_image_decoder};

pub use own::Upload;
pub use session::GuestSession;

use crate::settings::settings;

/// Started by the first model, so that a host whose guests run none gets no threads.
fn engine() -> &'static Engine {
    static ENGINE: LazyLock<Engine> = LazyLock::new(|| {
        set_image_decoder(decoder::decode);
        Engine::new(settings().engine)
    });
    &ENGINE
}
