//! The header for guests in C.

use wasmedge_tract_abi::{Element, Function, Module, Returns, SECTIONS, Scalar, Type};

const START: &str = r#"// Generated from plugin/abi/src/table.rs. Do not edit.

// The plugin's own host functions, for guests in C and C++. docs/host-functions.md has the conventions and the records.
// Each returns 0, or a status whose cause tract_last_error gives.

#ifndef WASMEDGE_TRACT_H
#define WASMEDGE_TRACT_H

#include <stddef.h>
#include <stdint.h>

#define TRACT_IMPORT(module, name) __attribute__((import_module(module), import_name(#name))) uint32_t name
"#;

const WIDTH: usize = 120;

pub fn header() -> String {
    let mut text = START.to_owned();
    for section in SECTIONS {
        let own = section.functions.iter().filter(|function| function.returns == Returns::Status);
        text.extend(own.map(|function| declaration(section.modules[0], function)));
    }
    text + "\n#endif\n"
}

fn declaration(module: Module, function: &Function) -> String {
    let mut text: String = function.doc.iter().map(|line| format!("\n//{line}")).collect();
    text += &format!("\nTRACT_IMPORT(\"{module}\", {})(", function.name);
    let mut parameters = Vec::new();
    for &(name, parameter) in function.parameters {
        let scalars = parameter.scalars().iter();
        parameters.extend(scalars.map(|&(suffix, scalar)| format!("{}{name}{suffix}", written(parameter, scalar))));
    }
    let mut column = WIDTH;
    for (index, parameter) in parameters.iter().enumerate() {
        let gap = if column + parameter.len() + 3 > WIDTH { "\n    " } else { " " };
        column = if gap == " " { column + 1 } else { 4 } + parameter.len() + 1;
        text.extend([if index > 0 { "," } else { "" }, gap, parameter]);
    }
    text + if parameters.is_empty() { "void);\n" } else { ");\n" }
}

/// What comes before a parameter's name.
fn written(parameter: Type, scalar: Scalar) -> String {
    let pointee = |element| match element {
        Element::U8 if parameter == Type::Text => "char",
        Element::U8 => "void",
        Element::U16 => "uint16_t",
        Element::U32 => "uint32_t",
        Element::F32 => "float",
        Element::Len => "size_t",
    };
    match scalar {
        Scalar::U32 => "uint32_t ".to_owned(),
        Scalar::U64 => "uint64_t ".to_owned(),
        Scalar::F32 => "float ".to_owned(),
        Scalar::Len => "size_t ".to_owned(),
        Scalar::Const(element) => format!("const {} *", pointee(element)),
        Scalar::Mut(element) => format!("{} *", pointee(element)),
    }
}
