//! Tells whether bytes are the same as some that are no longer there to compare with.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use highway::{HighwayHash, HighwayHasher, Key};

/// A keyed hash of 128 bits. The key is random and no guest ever sees a value, so none can aim at a collision.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Fingerprint([u64; 2]);

impl Fingerprint {
    pub fn of(bytes: &[u8]) -> Self {
        static KEY: LazyLock<Key> = LazyLock::new(|| Key([0, 1, 2, 3].map(|word| RandomState::new().hash_one(word))));
        Self(HighwayHasher::new(*KEY).hash128(bytes))
    }
}
