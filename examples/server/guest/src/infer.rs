//! Tensors in, tensors out.

use anyhow::{Context, Result, bail};
use examples::in_range;
use server_messages::{DataType, Inference, Interface, Outputs, Port, Tensor, match_type};
use wasmedge_tract_guest::imaging::Image;
use wasmedge_tract_guest::{DataType as Element, ErrorKind, Format, Session, TensorInfo};

use crate::classify::range;

/// Tensors go by the aliases of the model's signature, where it has one.
pub fn interface(session: &mut Session) -> Interface {
    let model = session.model().clone();
    let signature = model.signatures.iter().find(|signature| Some(&signature.key) == model.signature.as_ref());
    let ports = |tensors: &[TensorInfo], aliases: Option<&Vec<(String, String)>>| {
        let port = |tensor: &TensorInfo| {
            let alias = aliases.into_iter().flatten().find(|(_, name)| *name == tensor.name);
            let name = alias.map_or(&tensor.name, |(alias, _)| alias).clone();
            Port { name, datatype: datatype(tensor), shape: tensor.shape.clone() }
        };
        tensors.iter().map(port).collect::<Vec<_>>()
    };
    let platform = match model.format {
        Format::TensorFlowLite => "tensorflow_lite".into(),
        Format::GraphDef => "tensorflow_graphdef".into(),
        Format::SavedModel => "tensorflow_savedmodel".into(),
        other => other.to_string().to_lowercase(),
    };
    let inputs = ports(&model.inputs, signature.map(|signature| &signature.inputs));
    let mut outputs = ports(&model.outputs, signature.map(|signature| &signature.outputs));
    // A TensorFlow graph still gives the outputs that need no operator which the plugin lacks.
    outputs.retain(|output| model.is_supported() || is_supported(session, &output.name));
    for output in outputs.iter_mut().filter(|output| output.datatype == Some(DataType::Fp16)) {
        output.datatype = Some(DataType::Fp32);
    }
    Interface { platform, inputs, outputs }
}

fn is_supported(session: &mut Session, output: &str) -> bool {
    let outcome =
        session.reset_outputs().and_then(|()| session.request_output(output)).and_then(|()| session.try_run());
    outcome.err().is_none_or(|error| error.kind() != ErrorKind::Unsupported)
}

pub fn run(session: &mut Session, request: &Inference) -> Result<Outputs> {
    // Nothing of one client's request may reach the next one's.
    session.reset_inputs()?;
    session.reset_outputs()?;
    session.reset_state()?;
    request.inputs.iter().try_for_each(|input| feed(session, input))?;
    request.outputs.iter().try_for_each(|output| session.request_output(output))?;
    session.try_run()?;
    let bytes = request.outputs.iter().map(|output| size(session, output)).sum::<Result<_>>()?;
    if bytes > request.max_output_bytes {
        return Ok(Outputs::TooLarge(bytes));
    }
    request.outputs.iter().map(|output| fetch(session, output)).collect::<Result<_>>().map(Outputs::Tensors)
}

fn feed(session: &mut Session, Tensor { name, datatype, shape, data }: &Tensor) -> Result<()> {
    match_type!(datatype,
        T => session.set_input_with_shape(name, &bytemuck::pod_collect_to_vec::<u8, T>(data), shape)?,
        DataType::Bool => session.set_input_with_shape(name, &Vec::from_iter(data.iter().map(|&b| b != 0)), shape)?,
        DataType::Bytes => feed_files(session, name, shape, data)?,
        DataType::Fp16 => bail!("`{name}` is FP16, which the server cannot feed"),
    );
    Ok(())
}

/// Feeds strings to a string input, and decodes one picture file for any other.
fn feed_files(session: &mut Session, name: &str, shape: &[usize], mut data: &[u8]) -> Result<()> {
    let mut files = Vec::new();
    while !data.is_empty() {
        let split =
            data.split_first_chunk().and_then(|(len, rest)| rest.split_at_checked(u32::from_le_bytes(*len) as _));
        let (file, rest) = split.with_context(|| format!("element {} of `{name}` is cut short", files.len()))?;
        files.push(file);
        data = rest;
    }
    if shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size)) != Some(files.len()) {
        bail!("`{name}` has the shape {shape:?}, but {} elements", files.len());
    }
    // The plugin describes strings as bytes, with a last axis of any length.
    let input = session.tensor_info(name)?;
    if input.data_type == Some(Element::U8) && input.shape.is_none_or(|shape| shape.last() == Some(&None)) {
        return Ok(session.set_input_strings(name, &files)?);
    }
    let [photo] = files[..] else { bail!("as BYTES, `{name}` takes one picture file, not {}", files.len()) };
    in_range(Image::encoded(photo), range()?).feed(session, name)?;
    Ok(())
}

/// An output whose type a guest cannot hold is read as floats.
fn output_type(session: &Session, name: &str) -> Result<DataType> {
    Ok(datatype(&session.tensor_info(name)?).filter(|&datatype| datatype != DataType::Fp16).unwrap_or(DataType::Fp32))
}

fn size(session: &Session, name: &str) -> Result<u64> {
    let sizes = session.output_shape(name)?.into_iter().chain(output_type(session, name)?.size());
    Ok(sizes.fold(1, |bytes, size| bytes.saturating_mul(size as u64)))
}

fn fetch(session: &Session, name: &str) -> Result<Tensor> {
    let datatype = output_type(session, name)?;
    let data = if datatype == DataType::Fp32 {
        bytemuck::cast_slice(&session.dequantized(name)?).to_vec()
    } else {
        match_type!(datatype,
            T => bytemuck::cast_slice(&session.output::<T>(name)?).to_vec(),
            _ => bytemuck::cast_slice(&session.output::<bool>(name)?).to_vec(),
        )
    };
    Ok(Tensor { name: name.into(), datatype, shape: session.output_shape(name)?, data })
}

fn datatype(tensor: &TensorInfo) -> Option<DataType> {
    Some(match tensor.data_type? {
        Element::Bool => DataType::Bool,
        Element::U8 => DataType::Uint8,
        Element::U16 => DataType::Uint16,
        Element::U32 => DataType::Uint32,
        Element::U64 => DataType::Uint64,
        Element::I8 => DataType::Int8,
        Element::I16 => DataType::Int16,
        Element::I32 => DataType::Int32,
        Element::I64 => DataType::Int64,
        Element::F16 => DataType::Fp16,
        Element::F32 => DataType::Fp32,
        Element::F64 => DataType::Fp64,
        _ => return None,
    })
}
