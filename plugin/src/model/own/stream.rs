//! Streams over a session's model. `docs/streaming.md` describes these functions.

use wasmedge_tract_engine::{AudioFeatures, DType, Stream, StreamMode, StreamOptions};

use crate::error::{Kind, Result, error};
use crate::function::Call;
use crate::memory::{Array, Memory, Pointer, Reply, Span};
use crate::model::shape::dtype;
use crate::record::Record;

pub fn create(Call { memory, vm }: &mut Call, session: u32, options: Array<1>, handle: Pointer) -> Result<()> {
    memory.check_u32(handle)?;
    vm.streams.check_room()?;
    let stream = Stream::new(vm.session(session)?, &read_options(memory, options)?)?;
    memory.write_u32(handle, vm.streams.insert(stream)?)
}

pub fn delete(call: &mut Call, stream: u32) -> Result<()> {
    call.vm.streams.remove(stream).map(drop)
}

pub fn describe(Call { memory, vm }: &mut Call, stream: u32, reply: Reply) -> Result<()> {
    let stream = vm.streams.get_mut(stream)?;
    memory.reply(reply, Record::default().u64(stream.latency()).u64(stream.hop()).bytes())
}

pub fn push(Call { memory, vm }: &mut Call, stream: u32, samples: Span) -> Result<()> {
    Ok(vm.streams.get_mut(stream)?.push(memory.bytes(samples)?)?)
}

pub fn flush(call: &mut Call, stream: u32) -> Result<()> {
    call.vm.streams.get_mut(stream).map(Stream::flush)
}

pub fn reset(call: &mut Call, stream: u32) -> Result<()> {
    Ok(call.vm.streams.get_mut(stream)?.reset()?)
}

/// A result counts as read only once it has reached the guest.
pub fn next(Call { memory, vm }: &mut Call, stream: u32, reply: Reply) -> Result<()> {
    let stream = vm.streams.get_mut(stream)?;
    let Some(result) = stream.peek()? else { return memory.reply(reply, &[]) };
    // The record, with room to grow.
    let _memory = vm.budget.reserve(2 * result.outputs().map(size_of_val).sum::<usize>())?;
    let mut record = Record::default();
    record.u64(result.samples.start).u64(result.samples.end);
    record.list(result.outputs(), |record, values| record.list(values, |record, &value| record.f32(value)));
    memory.reply(reply, record.bytes())?;
    if record.bytes().len() <= reply.buffer.len as usize {
        stream.advance();
    }
    Ok(())
}

fn read_options(memory: &Memory, array: Array<1>) -> Result<StreamOptions> {
    let words = memory.options::<25>(array, Kind::InvalidArgument)?;
    let [mode, step, length, time_axis, sample_type, channels, offset, scale, words @ ..] = words;
    let [input, input_len, outputs, output_count, feedback, feedback_count, words @ ..] = words;
    let [kind, rate, window, hop, fft_length, bands, coefficients, lowest, highest, power, log_offset] = words;
    if mode > 1 || kind > 3 || power > 1 {
        return Err(error!(
            InvalidArgument,
            "the stream's options (mode {mode}, features {kind}, power {power}) are newer than this plugin"
        ));
    }
    let given = |word: u32| (word > 0).then_some(word as usize);
    let feedback = memory.names(Array { start: feedback, count: feedback_count.saturating_mul(2) })?;
    Ok(StreamOptions {
        mode: match (mode, length) {
            (0, _) => StreamMode::Window { hop: step as usize, length: given(length) },
            (_, 0) => StreamMode::Pulsed { pulse: step as usize },
            _ => return Err(error!(InvalidArgument, "a pulsed stream has no window to give a length of {length}")),
        },
        input: given(input_len)
            .map(|_| memory.name(Span { start: input, len: input_len }))
            .transpose()?
            .map(Into::into),
        outputs: memory.names(Array { start: outputs, count: output_count })?.into_iter().map(Into::into).collect(),
        feedback: feedback.as_chunks().0.iter().map(|&[from, to]| (from.into(), to.into())).collect(),
        time_axis: given(time_axis).map(|axis| axis - 1),
        sample_type: if sample_type == 0 { DType::F32 } else { dtype(sample_type)? },
        channels: given(channels).unwrap_or(1),
        offset: f32::from_bits(offset),
        scale: if scale == 0 { 1.0 } else { f32::from_bits(scale) },
        features: (kind > 0).then_some(AudioFeatures {
            sample_rate: f32::from_bits(rate),
            window: window as usize,
            hop: hop as usize,
            fft_length: given(fft_length),
            bands: bands as usize,
            frequencies: [lowest, highest].map(f32::from_bits),
            power: power == 1,
            log_offset: f32::from_bits(log_offset),
            coefficients: (kind == 2).then_some(coefficients as usize),
            micro_speech: kind == 3,
        }),
    })
}
