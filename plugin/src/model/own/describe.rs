//! What a model, a tensor and a session tell about themselves.

use wasmedge_tract_engine::{DType, Format, Model, TensorInfo};

use super::load::format_code;
use crate::error::Result;
use crate::function::Call;
use crate::memory::{Reply, Span};
use crate::record::Record;

pub fn session(Call { memory, vm }: &mut Call, session: u32, reply: Reply) -> Result<()> {
    let session = vm.session(session)?;
    memory.reply(reply, model(session.model(), session.signature(), None)?.bytes())
}

pub fn tensor(Call { memory, vm }: &mut Call, session: u32, name: Span, reply: Reply) -> Result<()> {
    let info = vm.session(session)?.entry().tensor(memory.name(name)?)?;
    memory.reply(reply, tensor_info(&mut Record::default(), &info).bytes())
}

pub fn statistics(Call { memory, vm }: &mut Call, session: u32, reply: Reply) -> Result<()> {
    let session = vm.session(session)?;
    let (statistics, mut record) = (session.statistics(), Record::default());
    record.u64(session.model().size() as u64).u64(statistics.arena_bytes as u64);
    record.u64(statistics.runs).u64(statistics.last_run.as_nanos() as u64);
    record.list(&statistics.layers, |record, layer| {
        record.text(&layer.name).text(&layer.operator).u64(layer.calls).u64(layer.time.as_nanos() as u64)
    });
    memory.reply(reply, record.bytes())
}

/// `refusal` is why a TensorFlow Lite session cannot be made on this signature.
pub fn model(model: &Model, signature: Option<&str>, refusal: Option<String>) -> Result<Record> {
    let lacking = match (model.format(), model.unsupported()) {
        // Only other signatures can need those operators.
        (Format::TensorFlowLite, _) if refusal.is_none() => &[],
        (_, []) => refusal.as_slice(),
        (_, operators) => operators,
    };
    let (entry, mut record) = (model.entry(signature)?, Record::default());
    record.u32(format_code(model.format())).u64(model.size() as u64);
    record.list(entry.inputs(), tensor_info).list(entry.outputs(), tensor_info);
    record.list(model.signatures(), |record, signature| {
        record.text(&signature.key).list(&signature.inputs, alias).list(&signature.outputs, alias)
    });
    record.list(model.operators(), |record, (name, &count)| record.text(name).u32(count as u32));
    record.list(lacking, |record, name| record.text(name)).list(signature, Record::text);
    Ok(record)
}

/// TensorFlow's number for a type, or 0 for none.
pub fn dtype_code(dtype: Option<DType>) -> u32 {
    dtype.map_or(0, |dtype| dtype.tensorflow_code() as u32)
}

fn alias<'a>(record: &'a mut Record, (alias, tensor): &(String, String)) -> &'a mut Record {
    record.text(alias).text(tensor)
}

fn tensor_info<'a>(record: &'a mut Record, info: &TensorInfo) -> &'a mut Record {
    let quantization = info.quantization.as_ref();
    record
        .text(&info.name)
        .u32(dtype_code(info.dtype))
        .u32(info.shape.is_some().into())
        .list(info.shape.iter().flatten(), |record, size| record.u64(size.map_or(u64::MAX, |size| size as u64)))
        .list(quantization.iter().flat_map(|q| &q.scales), |record, &scale| record.f32(scale))
        .list(quantization.iter().flat_map(|q| &q.zero_points), |record, &zero| record.u32(zero as u32))
        .u32(quantization.map_or(0, |q| q.axis as u32))
}
