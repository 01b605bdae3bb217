//! The models that `tests/models/generate.py` makes, and describes.

/// The path of one of them, as the guest sees it.
pub fn path(name: &str) -> String {
    format!("/project/tests/models/{name}")
}

pub fn read(name: &str) -> Vec<u8> {
    std::fs::read(path(name)).expect("run these tests with `cargo xtask test`")
}

/// The manual's Rust is compiled as documentation tests.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../../README.md")]
    struct Readme;

    #[doc = include_str!("../../../docs/guests.md")]
    struct Guests;

    #[doc = include_str!("../../../docs/images.md")]
    struct Images;

    #[doc = include_str!("../../../docs/streaming.md")]
    struct Streaming;

    #[doc = include_str!("../../../docs/vision.md")]
    struct Vision;

    #[doc = include_str!("../../../docs/text.md")]
    struct Text;

    #[doc = include_str!("../../../docs/generation.md")]
    struct Generation;

    #[doc = include_str!("../../../docs/sound.md")]
    struct Sound;
}
