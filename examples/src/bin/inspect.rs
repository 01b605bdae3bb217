use std::path::PathBuf;

use anyhow::Result;
use examples::printable;
use serde_json::{Value, json};
use wasmedge_tract_guest::{Escaped, Format, ModelInfo, Quantization, SessionOptions, TensorInfo};

/// Prints a model's inputs, outputs, signatures and operators, and whether it runs on this host.
#[derive(argh::FromArgs)]
#[argh(help_triggers("-h", "--help"))]
struct Args {
    /// a .tflite, .onnx or .pb file, or a SavedModel's folder
    #[argh(positional)]
    model: PathBuf,
    /// the signature to describe (default: serving_default, or else the first)
    #[argh(option)]
    signature: Option<String>,
    /// print JSON
    #[argh(switch)]
    json: bool,
}

fn main() -> Result<()> {
    let args: Args = argh::from_env();
    let model =
        args.signature.into_iter().fold(SessionOptions::new(), SessionOptions::signature).describe(&args.model)?;
    if args.json {
        println!("{}", printable(format!("{:#}", to_json(&model))));
    } else {
        print(&model);
    }
    Ok(())
}

fn print(model: &ModelInfo) {
    println!("{}, {} bytes", model.format, model.size);
    if model.signatures.len() > 1 {
        let key = model.signature.as_ref().map_or("the first signature".to_owned(), |key| format!("signature {key}"));
        println!("This describes {}; --signature picks another.", Escaped(&key));
    }
    section("Inputs", model.inputs.iter().map(describe));
    section("Outputs", model.outputs.iter().map(describe));
    for signature in &model.signatures {
        let inputs = signature.inputs.iter().map(|(alias, name)| format!("input {alias} = {name}"));
        let outputs = signature.outputs.iter().map(|(alias, name)| format!("output {alias} = {name}"));
        section(&format!("Signature {}", signature.key), inputs.chain(outputs));
    }
    section("Operators", model.operators.iter().map(|(name, count)| format!("{count:4} {name}")));
    let obstacles = model.unsupported.iter().cloned();
    match (model.is_supported(), model.format) {
        (true, _) => println!("It runs here."),
        (_, Format::TensorFlowLite) => section("It does not run here, because of", obstacles),
        _ => section("It runs here only for outputs that need none of", obstacles),
    }
}

fn section(title: &str, lines: impl Iterator<Item = String>) {
    // Names come from the file, and must not drive the terminal.
    println!("{}:", Escaped(title));
    lines.for_each(|line| println!("  {}", Escaped(&line)));
}

fn describe(tensor: &TensorInfo) -> String {
    match tensor.quantization.as_ref().map(|q| (&q.scales[..], &q.zero_points[..], q.axis)) {
        None => tensor.to_string(),
        Some(([scale], [zero_point], _)) => format!("{tensor}, scale {scale}, zero point {zero_point}"),
        Some((scales, _, axis)) => format!("{tensor}, {} scales along axis {axis}", scales.len()),
    }
}

fn to_json(model: &ModelInfo) -> Value {
    let quantization = |q: &Quantization| json!({ "scales": q.scales, "zero_points": q.zero_points, "axis": q.axis });
    let tensor = |tensor: &TensorInfo| {
        json!({
            "name": tensor.name,
            "type": tensor.data_type.map(|data_type| data_type.to_string()),
            "shape": tensor.shape,
            "quantization": tensor.quantization.as_ref().map(quantization),
        })
    };
    let aliases = |pairs: &[(String, String)]| Value::from_iter(pairs.iter().cloned());
    let signatures = model.signatures.iter().map(|signature| {
        (&signature.key, json!({ "inputs": aliases(&signature.inputs), "outputs": aliases(&signature.outputs) }))
    });
    json!({
        "format": model.format.to_string(),
        "size": model.size,
        "inputs": Value::from_iter(model.inputs.iter().map(tensor)),
        "outputs": Value::from_iter(model.outputs.iter().map(tensor)),
        "signatures": Value::from_iter(signatures),
        "signature": model.signature,
        "operators": Value::from_iter(model.operators.iter().cloned()),
        "runs": model.is_supported(),
        "unsupported": model.unsupported,
    })
}
