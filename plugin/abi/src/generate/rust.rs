//! The guest crate's imports.

use wasmedge_tract_abi::{Element, Function, Returns, SECTIONS, Scalar, Section};

const NOTICE: &str = "// Generated from plugin/abi/src/table.rs. Do not edit.\n";

/// What the crate itself calls.
pub fn imports() -> String {
    // It loads a SavedModel from the host's disk through upstream's function.
    let is_called =
        |function: &Function| function.returns == Returns::Status || function.name == "create_session_saved_model";
    let declare = |function: &Function| {
        let has_address = function.scalars().any(|(_, scalar)| matches!(scalar, Scalar::Const(_) | Scalar::Mut(_)));
        is_called(function).then(|| declaration(function, if has_address { "pub" } else { "pub safe" }, "usize"))
    };
    let blocks: String = SECTIONS.iter().filter_map(|section| block(section, declare)).collect();
    format!(
        "{NOTICE}\n//! The host functions that this crate calls. `docs/host-functions.md` describes them.\n{blocks}"
    )
}

/// What `wasmedge_tensorflow_interface` 0.2 makes public, with its types.
pub fn upstream() -> String {
    let declare = |function: &Function| {
        let doc: String = function.doc.iter().map(|line| format!("    ///{line}\n")).collect();
        Some(doc + &declaration(function, "pub", "u32"))
    };
    let sections = SECTIONS.iter().filter(|section| section.name.ends_with("_02"));
    let blocks: String = sections.filter_map(|section| block(section, declare)).collect();
    format!("{NOTICE}\n//! The raw imports that `wasmedge_tensorflow_interface` 0.2 makes public.\n{blocks}")
}

fn block(section: &Section, declare: impl Fn(&Function) -> Option<String>) -> Option<String> {
    let (module, items) = (section.modules.first()?, String::from_iter(section.functions.iter().filter_map(declare)));
    let attributes = format!("#[rustfmt::skip]\n#[link(wasm_import_module = \"{module}\")]");
    (!items.is_empty()).then(|| format!("\n{attributes}\nunsafe extern \"C\" {{\n{items}}}\n"))
}

/// `len` is the type of a length.
fn declaration(function: &Function, qualifiers: &str, len: &str) -> String {
    let parameters: Vec<_> =
        function.scalars().map(|(name, scalar)| format!("{name}: {}", written(scalar, len))).collect();
    let result = function.returns.scalar().map(|scalar| format!(" -> {}", written(scalar, len))).unwrap_or_default();
    format!("    {qualifiers} fn {}({}){result};\n", function.name, parameters.join(", "))
}

fn written(scalar: Scalar, len: &str) -> String {
    let pointee = |element| match element {
        Element::U8 => "u8",
        Element::U16 => "u16",
        Element::U32 => "u32",
        Element::F32 => "f32",
        Element::Len => len,
    };
    match scalar {
        Scalar::U32 => "u32".to_owned(),
        Scalar::U64 => "u64".to_owned(),
        Scalar::F32 => "f32".to_owned(),
        Scalar::Len => len.to_owned(),
        Scalar::Const(element) => format!("*const {}", pointee(element)),
        Scalar::Mut(element) => format!("*mut {}", pointee(element)),
    }
}
