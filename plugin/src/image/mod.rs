//! The import module `wasmedge_image`.

use crate::function::Function;

pub fn functions() -> Vec<Function> {
    Vec::new()
}
