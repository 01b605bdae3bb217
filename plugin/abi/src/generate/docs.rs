//! The tables of functions in `docs/`. Each follows a comment that names its section.

use std::io;

use wasmedge_tract_abi::{SECTIONS, Section, Type};

/// The section that a line announces.
pub fn marked_section(line: &str) -> Option<&str> {
    line.strip_prefix("<!-- Generated from plugin/abi/src/table.rs: ")?.strip_suffix(" -->")
}

/// The page, with each marked table made afresh.
pub fn with_tables(page: &str) -> io::Result<String> {
    let (mut lines, mut text) = (page.lines().peekable(), String::new());
    while let Some(line) = lines.next() {
        text.extend([line, "\n"]);
        if let Some(name) = marked_section(line) {
            let section = SECTIONS.iter().find(|section| section.name == name);
            text += &table(section.ok_or_else(|| io::Error::other(format!("the table has no section {name}")))?);
            while lines.next_if(|line| line.starts_with('|')).is_some() {}
        }
    }
    Ok(text)
}

fn table(section: &Section) -> String {
    let mut table = "| Function | Parameters | Effect |\n|---|---|---|\n".to_owned();
    for function in section.functions {
        let parameters: Vec<_> =
            function.parameters.iter().map(|&(name, parameter)| written(name, parameter)).collect();
        let parameters = if parameters.is_empty() { "None".to_owned() } else { format!("`{}`", parameters.join(", ")) };
        let effect = function.doc.concat();
        table += &format!("| `{}` | {parameters} |{} |\n", function.name, effect.trim_end_matches('.'));
    }
    table
}

/// A parameter in the notation that the pages explain.
fn written(name: &str, parameter: Type) -> String {
    use Type::*;
    let typed = |noun: &str| if name == noun { name.to_owned() } else { format!("{name}: {noun}") };
    match parameter {
        U32 => name.to_owned(),
        U64 => typed("i64"),
        F32 => typed("f32"),
        Text | Bytes | Words | Sizes | Spans | Buffers | Buffer | Classes => format!("{name}[]"),
        Record | Address | Out => format!("*{name}"),
        Size => "width, height".to_owned(),
        Reply => typed("reply"),
        Image => typed("image"),
        Point => typed("point"),
        Rect => typed("rect"),
        Color => typed("color"),
        Canvas | Pixels => typed("canvas"),
        Mask => typed("grid of f32"),
        ClassMap => typed("grid of u16"),
    }
}
