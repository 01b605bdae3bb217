//! The host functions, stated once, in `table.rs`.
//!
//! The plugin expands [`host_functions!`] into its registrations, so a handler that does not suit its row does not
//! compile. [`SECTIONS`] holds the same rows as data. After a change, this rewrites the guest crate's imports, the C
//! header and the tables in `docs/` from them, and a test fails until it has:
//!
//! ```sh
//! cargo run --release --package wasmedge-tract-abi
//! ```

#![forbid(unsafe_code)]

mod table;
mod types;

use std::ffi::CStr;
use std::fmt;

pub use types::{Element, Returns, Scalar, Type, ValueType};

/// An import module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Module {
    TensorFlow,
    Lite,
    Image,
    WasiNn,
}

impl Module {
    pub const ALL: [Self; 4] = [Self::TensorFlow, Self::Lite, Self::Image, Self::WasiNn];

    /// What guests import it by.
    pub const fn name(self) -> &'static CStr {
        match self {
            Self::TensorFlow => c"wasmedge_tensorflow",
            Self::Lite => c"wasmedge_tensorflowlite",
            Self::Image => c"wasmedge_image",
            Self::WasiNn => c"wasi_ephemeral_nn",
        }
    }
}

impl fmt::Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.name().to_string_lossy())
    }
}

/// Functions that share a table in the docs.
pub struct Section {
    pub name: &'static str,
    /// Each of these exports them all. The guest crate imports from the first.
    pub modules: &'static [Module],
    pub functions: &'static [Function],
}

pub struct Function {
    pub name: &'static str,
    pub parameters: &'static [(&'static str, Type)],
    pub returns: Returns,
    /// Lines of Markdown, each with a space in front.
    pub doc: &'static [&'static str],
}

impl Function {
    /// The name and type of each WebAssembly parameter.
    pub fn scalars(&self) -> impl Iterator<Item = (String, Scalar)> {
        self.parameters.iter().flat_map(|&(name, parameter)| {
            parameter.scalars().iter().map(move |&(suffix, scalar)| (format!("{name}{suffix}"), scalar))
        })
    }
}

macro_rules! sections {
    ($($section:ident in [$($module:ident),+] {$(
        $(#[doc = $doc:literal])+
        fn $name:ident($($parameter:ident: $type:ident),*) -> $returns:ident $(($errno:path))? = $handler:expr;
    )+})+) => {
        pub const SECTIONS: &[Section] = &[$(Section {
            name: stringify!($section),
            modules: &[$(Module::$module),+],
            functions: &[$(Function {
                name: stringify!($name),
                parameters: &[$((stringify!($parameter), Type::$type)),*],
                returns: Returns::$returns,
                doc: &[$($doc),+],
            }),+],
        }),+];
    };
}
host_functions!(sections);

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// WasmEdge would let the later one replace the earlier, in silence.
    #[test]
    fn no_module_exports_a_name_twice() {
        for module in Module::ALL {
            let (sections, mut names) = (SECTIONS.iter().filter(|s| s.modules.contains(&module)), BTreeSet::new());
            for Function { name, .. } in sections.flat_map(|section| section.functions) {
                assert!(names.insert(name), "{module} exports {name} twice");
            }
        }
    }
}
