//! The REST API of the Open Inference Protocol (KServe v2), with its extension for binary tensors.

use hyper::StatusCode;
use hyper::header::HeaderName;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use server_messages::{DataType, Inference, Interface, Outputs, Port, Tensor};

use crate::guest::Guest;
use crate::reply::{Failure, JSON, Response, fail, whole};
use crate::routes::{Request, Server};
use crate::tensors;

/// The length of the JSON that a body starts with, where the bytes of tensors follow it.
const JSON_LENGTH: HeaderName = HeaderName::from_static("inference-header-content-length");
const MAX_RANK: usize = 32;

#[derive(Deserialize)]
struct InferRequest<'a> {
    id: Option<String>,
    parameters: Option<Parameters>,
    #[serde(borrow)]
    inputs: Vec<Input<'a>>,
    outputs: Option<Vec<Wanted>>,
}

#[derive(Deserialize)]
struct Input<'a> {
    name: String,
    datatype: DataType,
    shape: Vec<u32>,
    parameters: Option<Parameters>,
    #[serde(borrow)]
    data: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Wanted {
    name: String,
    parameters: Option<Parameters>,
}

#[derive(Clone, Copy, Default, Deserialize)]
struct Parameters {
    binary_data_size: Option<usize>,
    binary_data: Option<bool>,
    binary_data_output: Option<bool>,
    // Triton's extensions that would change the answer. Any other parameter is ignored.
    classification: Option<IgnoredAny>,
    shared_memory_region: Option<IgnoredAny>,
    sequence_id: Option<IgnoredAny>,
}

#[derive(Serialize)]
struct InferResponse<'a> {
    model_name: &'a str,
    model_version: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    outputs: Vec<Output<'a>>,
}

#[derive(Serialize)]
struct Output<'a> {
    name: &'a str,
    datatype: DataType,
    shape: &'a [usize],
    #[serde(flatten)]
    contents: Contents,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Contents {
    Data(Box<RawValue>),
    Parameters { binary_data_size: usize },
}

pub fn server_metadata() -> Value {
    json!({ "name": "wasmedge-tract", "version": env!("CARGO_PKG_VERSION"), "extensions": ["binary_tensor_data"] })
}

pub fn model_metadata(server: &Server) -> Result<Value, Failure> {
    let Interface { platform, inputs, outputs } = interface(server)?;
    let port = |port: &Port| json!({ "name": port.name, "datatype": type_name(port.datatype), "shape": sizes(port) });
    let [inputs, outputs] = [inputs, outputs].map(|ports| Value::from_iter(ports.iter().map(port)));
    Ok(json!({ "name": server.name, "versions": ["1"], "platform": platform, "inputs": inputs, "outputs": outputs }))
}

pub async fn infer(server: &Server, request: &mut Request) -> Result<Response, Failure> {
    interface(server)?;
    let json_length = request.headers().get(JSON_LENGTH).map(|header| {
        let length = header.to_str().ok().and_then(|length| length.parse().ok());
        length.ok_or_else(|| fail!(BAD_REQUEST, "{JSON_LENGTH} is {header:?}, which is no length"))
    });
    let (json_length, body) = (json_length.transpose()?, server.read(request, usize::MAX).await?);
    let (name, model) = (server.name.clone(), server.model.clone());
    let max_output_bytes = (server.max_bytes as u64).saturating_mul(2);
    // Parsing a large request takes long enough to hold up every connection, so the worker does that too.
    let job = move |guest: &mut Guest| {
        let (body, interface) = (body.bytes(), model.interface.as_ref());
        let parts = body.split_at_checked(json_length.unwrap_or(body.len()));
        let parts = parts.ok_or_else(|| fail!(BAD_REQUEST, "{JSON_LENGTH} exceeds the body's {} bytes", body.len()))?;
        run(
            guest,
            &name,
            interface.ok_or_else(|| fail!(INTERNAL_SERVER_ERROR, "no interface"))?,
            parts,
            max_output_bytes,
        )
    };
    server.pool.run(job).await
}

fn interface(server: &Server) -> Result<&Interface, Failure> {
    server.model.interface.as_ref().ok_or_else(|| server.not_served("inference on tensors"))
}

fn run(
    guest: &mut Guest,
    name: &str,
    model: &Interface,
    (json, mut binary): (&[u8], &[u8]),
    max_output_bytes: u64,
) -> Result<Response, Failure> {
    let request: InferRequest = serde_json::from_slice(json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json))
        .map_err(|error| fail!(BAD_REQUEST, "the body is no inference request: {error}"))?;
    let mut inputs = Vec::<Tensor>::new();
    for input in request.inputs {
        check(&input, find(&model.inputs, &input.name, "input", inputs.iter().map(|earlier| &earlier.name))?)?;
        inputs.push(read(input, &mut binary)?);
    }
    if !binary.is_empty() {
        return Err(fail!(BAD_REQUEST, "{} bytes of the body belong to no input", binary.len()));
    }

    let all = || model.outputs.iter().map(|port| Wanted { name: port.name.clone(), parameters: None }).collect();
    let is_binary_by_default = supported(request.parameters)?.binary_data_output.unwrap_or(false);
    let (mut outputs, mut are_binary) = (Vec::new(), Vec::new());
    for wanted in request.outputs.filter(|outputs| !outputs.is_empty()).unwrap_or_else(all) {
        find(&model.outputs, &wanted.name, "output", outputs.iter())?;
        are_binary.push(supported(wanted.parameters)?.binary_data.unwrap_or(is_binary_by_default));
        outputs.push(wanted.name);
    }
    match guest.ask("infer", &Inference { inputs, outputs, max_output_bytes })? {
        Outputs::Tensors(results) => {
            write(name, request.id, &results, &are_binary).map_err(|error| fail!(INTERNAL_SERVER_ERROR, "{error}"))
        }
        Outputs::TooLarge(bytes) => {
            Err(fail!(PAYLOAD_TOO_LARGE, "the outputs have {bytes} bytes, and twice --max-bytes is {max_output_bytes}"))
        }
    }
}

fn find<'a, 'b>(
    ports: &'a [Port],
    name: &str,
    noun: &str,
    mut earlier: impl Iterator<Item = &'b String>,
) -> Result<&'a Port, Failure> {
    if earlier.any(|earlier| earlier == name) {
        return Err(fail!(BAD_REQUEST, "the {noun} `{name}` is named twice"));
    }
    ports.iter().find(|port| port.name == name).ok_or_else(|| {
        let names = Vec::from_iter(ports.iter().map(|port| &*port.name)).join(", ");
        fail!(BAD_REQUEST, "the model has no {noun} `{name}`, only: {names}")
    })
}

fn supported(parameters: Option<Parameters>) -> Result<Parameters, Failure> {
    let refuse = |name| Err(fail!(BAD_REQUEST, "the parameter `{name}` is not supported"));
    match parameters.unwrap_or_default() {
        Parameters { classification: Some(_), .. } => refuse("classification"),
        Parameters { shared_memory_region: Some(_), .. } => refuse("shared_memory_region"),
        Parameters { sequence_id: Some(_), .. } => refuse("sequence_id"),
        parameters => Ok(parameters),
    }
}

/// A size of 1 may be exceeded: converters often fix the batch at that, and TensorFlow Lite's open sizes start there.
fn check(Input { name, datatype, shape, .. }: &Input, port: &Port) -> Result<(), Failure> {
    let agrees =
        |(declared, &given): (&Option<usize>, &u32)| declared.is_none_or(|size| size == 1 || size == given as usize);
    let fits = |declared: &Vec<_>| declared.len() == shape.len() && declared.iter().zip(shape).all(agrees);
    if shape.len() > MAX_RANK {
        Err(fail!(BAD_REQUEST, "`{name}` has {} axes, and the most is {MAX_RANK}", shape.len()))
    } else if *datatype == DataType::Bytes {
        Ok(())
    } else if port.datatype != Some(*datatype) {
        Err(fail!(BAD_REQUEST, "`{name}` is {}, not {}", type_name(port.datatype), type_name(Some(*datatype))))
    } else if !port.shape.as_ref().is_none_or(fits) {
        Err(fail!(BAD_REQUEST, "`{name}` has the shape {:?}, not {shape:?}", sizes(port)))
    } else {
        Ok(())
    }
}

fn read(Input { name, datatype, shape, parameters, data }: Input, binary: &mut &[u8]) -> Result<Tensor, Failure> {
    let data = match (data, supported(parameters)?.binary_data_size) {
        (Some(list), None) => tensors::from_json(datatype, list)
            .map_err(|reason| fail!(BAD_REQUEST, "`{name}` is not {}: {reason}", type_name(Some(datatype))))?,
        (None, Some(size)) => {
            let missing = || fail!(BAD_REQUEST, "the body ends within the {size} bytes of `{name}`");
            binary.split_off(..size).ok_or_else(missing)?.to_vec()
        }
        _ => return Err(fail!(BAD_REQUEST, "`{name}` needs either `data` or the parameter `binary_data_size`")),
    };
    let shape = Vec::from_iter(shape.into_iter().map(|size| size as usize));
    if let Some(size) = datatype.size()
        && shape.iter().try_fold(size, |bytes, &size| bytes.checked_mul(size)) != Some(data.len())
    {
        return Err(fail!(
            BAD_REQUEST,
            "`{name}` has the shape {shape:?}, but {} elements",
            data.len() as f64 / size as f64
        ));
    }
    Ok(Tensor { name, datatype, shape, data })
}

fn write(
    model_name: &str,
    id: Option<String>,
    results: &[Tensor],
    are_binary: &[bool],
) -> serde_json::Result<Response> {
    let (mut outputs, mut binary) = (Vec::new(), Vec::new());
    for (tensor @ Tensor { name, datatype, shape, data }, &is_binary) in results.iter().zip(are_binary) {
        let contents = if is_binary {
            binary.push(data);
            Contents::Parameters { binary_data_size: data.len() }
        } else {
            Contents::Data(tensors::to_json(tensor)?)
        };
        outputs.push(Output { name, datatype: *datatype, shape, contents });
    }
    let mut body = serde_json::to_vec(&InferResponse { model_name, model_version: "1", id, outputs })?;
    if binary.is_empty() {
        return Ok(whole(StatusCode::OK, JSON, body));
    }
    let json_length = body.len();
    binary.into_iter().for_each(|data| body.extend_from_slice(data));
    let mut response = whole(StatusCode::OK, "application/octet-stream", body);
    response.headers_mut().insert(JSON_LENGTH, json_length.into());
    Ok(response)
}

fn type_name(datatype: Option<DataType>) -> String {
    datatype.map_or("INVALID".into(), |datatype| format!("{datatype:?}").to_uppercase())
}

/// The protocol writes a size that may vary as -1, and has no way to write an unknown rank.
fn sizes(port: &Port) -> Vec<i64> {
    port.shape.as_deref().unwrap_or(&[None]).iter().map(|size| size.map_or(-1, |size| size as i64)).collect()
}
