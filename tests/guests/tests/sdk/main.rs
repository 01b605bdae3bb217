//! The guest crate, and upstream's two, against the plugin.

mod binding;
mod chaining;
mod detectors;
mod images;
mod landmarks;
mod loading;
mod onnx;
mod results;
mod signatures;
mod sounds;
mod streaming;
mod strings;
mod tensors;

use std::fmt::Debug;

use wasmedge_tract_guest::{ErrorKind, Result, Session};

/// One source is compiled against upstream's published crate and against ours, and must behave alike.
macro_rules! against {
    ($name:ident, $api:ident, $source:literal) => {
        mod $name {
            use $api::*;
            include!($source);
        }
    };
}
against!(upstream_0_2, published_0_2, "compatible/v02.rs");
against!(upstream_0_3, published_0_3, "compatible/v03.rs");
against!(ours_as_0_2, wasmedge_tract_guest, "compatible/v02.rs");
against!(ours_as_0_3, wasmedge_tract_guest, "compatible/v03.rs");

fn open(model: &str) -> Session {
    Session::open(guest_tests::path(model)).unwrap()
}

#[track_caller]
fn assert_fails<T: Debug>(outcome: Result<T>, kind: ErrorKind, mention: &str) {
    let error = outcome.unwrap_err();
    assert!(
        error.kind() == kind && error.message().contains(mention),
        "expected {kind:?} with {mention:?}, got {error:?}"
    );
}
