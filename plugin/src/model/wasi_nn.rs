//! `wasi_ephemeral_nn` for TensorFlow Lite and ONNX. A graph is a model's file, and an execution context is a session.

use std::fs::File;
use std::io::{self, BufRead, BufReader};

use wasmedge_tract_engine::{DType, FileKind, Format, ModelFile, TensorInfo};

use super::shape::{Shape, written};
use super::{GuestSession, Upload, engine};
use crate::error::{Kind, Result, error};
use crate::function::{Call, Errno};
use crate::memory::{Array, Pointer, Span};
use crate::settings::settings;
use crate::vm::Vm;

const INVALID_ARGUMENT: u32 = 1;
const INVALID_ENCODING: u32 = 2;
const BUSY: u32 = 4;
const NOT_FOUND: u32 = 8;

pub const ERRNO: Errno = |kind| if kind == Kind::Limit { BUSY } else { INVALID_ARGUMENT };
pub const LOAD_ERRNO: Errno = |kind| match kind {
    Kind::Unsupported => INVALID_ENCODING,
    Kind::Limit => BUSY,
    _ => INVALID_ARGUMENT,
};
/// Upstream says "busy" wherever TensorFlow Lite itself fails.
pub const RUN_ERRNO: Errno = |kind| match kind {
    Kind::BadHandle | Kind::BadPointer | Kind::InvalidArgument => INVALID_ARGUMENT,
    _ => BUSY,
};
pub const NAME_ERRNO: Errno = |kind| if kind == Kind::Io { NOT_FOUND } else { ERRNO(kind) };

const ONNX: u8 = 1;
const TENSORFLOW_LITE: u8 = 4;
const CPU: u8 = 0;
const ANY_TARGET: u8 = 3;

/// A parsed model can be far larger than its file, and only a session is charged for that. So a graph keeps the file,
/// by which each context finds the model in the engine's cache.
pub struct Graph(ModelFile, Format);

pub fn load(Call { memory, vm }: &mut Call, files: Array<2>, encoding: u32, target: u32, out: Pointer) -> Result<()> {
    memory.check_u32(out)?;
    // Some bindings pass these two as bytes, and leave the upper bits to chance.
    let (encoding, target) = (encoding as u8, target as u8);
    if encoding != TENSORFLOW_LITE && encoding != ONNX {
        let served = format_args!(
            "this plugin serves only ONNX ({ONNX}) and TensorFlow Lite ({TENSORFLOW_LITE}), not encoding {encoding}"
        );
        // Upstream tells a back end that it knows of from a number that it does not.
        return Err(match encoding {
            0..=3 | 6..=14 => error!(InvalidArgument, "{served}"),
            _ => error!(Unsupported, "{served}"),
        });
    }
    if target != CPU && target != ANY_TARGET {
        return Err(error!(InvalidArgument, "models run on the CPU ({CPU}), not on target {target}"));
    }
    let (1, Some([start, len])) = (files.count, memory.records(files)?.next()) else {
        return Err(error!(InvalidArgument, "a model is one file, not {}", files.count));
    };
    vm.graphs.check_room()?;
    let mut upload = Upload::new(&vm.budget)?;
    upload.append("", memory.bytes(Span { start, len })?)?;
    let format = if encoding == ONNX { Format::Onnx } else { Format::TensorFlowLite };
    memory.write_u32(out, add_graph(vm, upload, Some(format))?)
}

/// The guest names one of the host's files, and never learns its path.
pub fn load_by_name(Call { memory, vm }: &mut Call, name: Span, out: Pointer) -> Result<()> {
    memory.check_u32(out)?;
    let name = memory.name(name)?;
    let Some(path) = settings().preloads.get(name) else {
        return Err(error!(Io, "the host's WASMEDGE_TRACT_PRELOAD names no model {name:?}"));
    };
    vm.graphs.check_room()?;
    let unreadable = |cause: io::Error| error!(Io, "cannot read the preloaded model {name:?}: {cause}");
    let mut file = BufReader::with_capacity(256 << 10, File::open(path).map_err(unreadable)?);
    let mut upload = Upload::new(&vm.budget)?;
    loop {
        let piece = file.fill_buf().map_err(unreadable)?;
        upload.append("", piece)?;
        match piece.len() {
            0 => return memory.write_u32(out, add_graph(vm, upload, None)?),
            len => file.consume(len),
        }
    }
}

pub fn load_by_name_with_config(call: &mut Call, name: Span, config: Span, out: Pointer) -> Result<()> {
    call.memory.bytes(config)?;
    load_by_name(call, name, out)
}

fn add_graph(vm: &mut Vm, upload: Upload, format: Option<Format>) -> Result<u32> {
    let mut file = upload.model.ok_or_else(|| error!(Internal, "the upload has no model"))?;
    let found = || FileKind::of(file.bytes()).format().filter(|&found| found == Format::Onnx);
    let format = format.or_else(found).unwrap_or(Format::TensorFlowLite);
    engine().load_file(&mut file, format, &vm.budget)?;
    vm.graphs.insert(Graph(file, format))
}

pub fn init_execution_context(Call { memory, vm }: &mut Call, graph: u32, out: Pointer) -> Result<()> {
    memory.check_u32(out)?;
    let Graph(file, format) = vm.graphs.get_mut(graph)?;
    let model = engine().load_file(file, *format, &vm.budget)?;
    memory.write_u32(out, GuestSession::open(vm, |_| Ok(model))?)
}

pub fn set_input(Call { memory, vm }: &mut Call, context: u32, index: u32, tensor: Pointer) -> Result<()> {
    let session = vm.session(context)?;
    let record = memory.records(Array::<5> { start: tensor.0, count: 1 })?.next();
    let [sizes, rank, type_code, start, len] = record.unwrap_or_default();
    let shape = Shape::new(memory.records(Array::<1> { start: sizes, count: rank })?.map(|[size]| size))?;
    let model = session.model().clone();
    let input = nth(model.entry(session.signature())?.inputs(), index, "input")?;
    // The type is one byte, followed by padding.
    let dtype = judge_type(input, type_code as u8)?;
    check_shape(input, &shape)?;
    Ok(session.feed(&input.name, dtype, &shape, memory.bytes(Span { start, len })?)?)
}

pub fn compute(call: &mut Call, context: u32) -> Result<()> {
    call.vm.sessions.get_mut(context)?.run()
}

pub fn get_output(Call { memory, vm }: &mut Call, context: u32, index: u32, to: Span, out: Pointer) -> Result<()> {
    let session = &*vm.session(context)?;
    memory.check_u32(out)?;
    let name = &nth(session.entry().outputs(), index, "output")?.name;
    let bytes = session.output(name)?.bytes();
    let size = bytes.len();
    let buffer = memory.bytes_mut(to)?.get_mut(..size);
    buffer
        .ok_or_else(|| error!(WrongSize, "output {name:?} has {size} bytes, and the buffer room for {}", to.len))?
        .copy_from_slice(bytes);
    memory.write_u32(out, size as u32)
}

pub fn unload(call: &mut Call, graph: u32) -> Result<()> {
    call.vm.graphs.remove(graph).map(drop)
}

pub fn finalize_execution_context(call: &mut Call, context: u32) -> Result<()> {
    call.vm.sessions.remove(context).map(drop)
}

fn nth<'a>(tensors: &'a [TensorInfo], index: u32, noun: &str) -> Result<&'a TensorInfo> {
    let missing = || error!(UnknownTensor, "there is no {noun} {index}: the model has {}", tensors.len());
    tensors.get(index as usize).ok_or_else(missing)
}

/// WasmEdge 0.15 renumbered the types, and a guest does not say which numbers it uses. The model's own type decides.
fn judge_type(input: &TensorInfo, code: u8) -> Result<DType> {
    let name = &input.name;
    let dtype = input.dtype.ok_or_else(|| error!(WrongType, "input {name:?} has a type that cannot be fed"))?;
    let codes: &[u8] = match dtype {
        DType::F16 => &[0],
        DType::F32 => &[1],
        DType::F64 => &[2],
        // There is no code for int8, so its bytes are given as they are.
        DType::U8 | DType::I8 => &[2, 3],
        DType::I32 => &[3, 4],
        DType::I64 => &[5],
        _ => return Err(error!(WrongType, "input {name:?} takes {dtype}, for which WASI-NN has no type")),
    };
    if !codes.contains(&code) {
        return Err(error!(WrongType, "input {name:?} takes {dtype}, which has the type codes {codes:?}, not {code}"));
    }
    Ok(dtype)
}

/// Only the batch may differ from the size that the file states, or a transposed picture would pass for a resized one.
fn check_shape(input: &TensorInfo, shape: &[usize]) -> Result<()> {
    let Some(declared) = &input.shape else { return Ok(()) };
    let fits = |(declared, given): (&Option<usize>, &usize)| declared.is_none_or(|size| size == *given);
    if declared.len() == shape.len() && declared.iter().zip(shape).skip(1).all(fits) {
        return Ok(());
    }
    Err(error!(WrongSize, "input {:?} takes the shape {}, not {shape:?}", input.name, written(declared)))
}

// Guests import the rest whether or not they call them.

pub fn for_language_models(_: &mut Call, _context: u32) -> Result<()> {
    Err(error!(Unsupported, "only the back ends for language models have this function"))
}

pub fn get_output_single(call: &mut Call, context: u32, _index: u32, _to: Span, _written: Pointer) -> Result<()> {
    for_language_models(call, context)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_takes_its_code_of_either_generation_and_no_other() {
        let old = [DType::F16, DType::F32, DType::U8, DType::I32];
        let new = [DType::F16, DType::F32, DType::F64, DType::U8, DType::I32, DType::I64];
        for dtype in new.into_iter().chain([DType::I8, DType::Bool]) {
            let input = TensorInfo { name: "x".into(), dtype: Some(dtype), shape: None, quantization: None };
            for code in 0..8 {
                let given_as = if dtype == DType::I8 { DType::U8 } else { dtype };
                let is_named = [old.get(code), new.get(code)].contains(&Some(&given_as));
                assert_eq!(judge_type(&input, code as u8).ok(), is_named.then_some(dtype), "{dtype} as {code}");
            }
        }
    }
}
