//! Decoded sounds, and the way from one to a speech model's input. `docs/sound.md` describes these functions.

use std::time::Instant;

use wasmedge_tract_audio::{self as audio, Permit};
use wasmedge_tract_engine::{Budget, DType, Reservation};

use crate::error::{Error, Kind, Result, error};
use crate::function::Call;
use crate::memory::{Array, Pointer, Reply, Span};
use crate::model::shape::{declared, written};
use crate::record::Record;
use crate::settings::settings;

pub struct Sound {
    samples: Vec<f32>,
    rate: u32,
    _memory: Reservation,
}

impl Sound {
    fn part(&self, first: u32, count: usize) -> Result<&[f32]> {
        let (part, len) = (self.samples.get(first as usize..).and_then(|rest| rest.get(..count)), self.samples.len());
        part.ok_or_else(|| error!(WrongSize, "{count} samples from {first} lie outside the sound's {len}"))
    }
}

/// Runs some work within the VM's memory and the time of a run. Its values come with their own reservation.
fn limited(budget: &Budget, work: impl FnOnce(Permit) -> audio::Result<Vec<f32>>) -> Result<(Vec<f32>, Reservation)> {
    let (mut held, started, time) = (budget.reserve(0)?, Instant::now(), settings().engine.limits.run_time);
    let values = work(&mut |bytes| match started.elapsed() <= time {
        true => held.grow(bytes).map_err(|error| audio::Error::Limit(Error::from(error).message)),
        false => {
            Err(audio::Error::Limit(format!("the sound passed {time:?}, the limit of WASMEDGE_TRACT_MAX_RUN_SECONDS")))
        }
    })?;
    drop(held);
    budget.reserve(size_of_val(&values[..])).map(|memory| (values, memory)).map_err(Into::into)
}

pub fn create(Call { memory, vm }: &mut Call, data: Span, options: Array<1>, out: Pointer) -> Result<()> {
    memory.check_u32(out)?;
    vm.sounds.check_room()?;
    let (data, [rate, source_rate, channels]) = (memory.bytes(data)?, memory.options(options, Kind::InvalidArgument)?);
    let (samples, _memory) = limited(&vm.budget, |permit| match [source_rate, channels] {
        [0, 0] => audio::decode(data, rate, permit),
        _ => audio::from_samples(data, channels as usize, source_rate, rate, permit),
    })?;
    if u32::try_from(samples.len()).is_err() {
        return Err(error!(Limit, "the sound has {} samples, and a guest can number {}", samples.len(), u32::MAX));
    }
    memory.write_u32(out, vm.sounds.insert(Sound { samples, rate, _memory })?)
}

pub fn delete(call: &mut Call, sound: u32) -> Result<()> {
    call.vm.sounds.remove(sound).map(drop)
}

pub fn describe(Call { memory, vm }: &mut Call, sound: u32, reply: Reply) -> Result<()> {
    let sound = vm.sounds.get_mut(sound)?;
    memory.reply(reply, Record::default().u32(sound.samples.len() as u32).u32(sound.rate).bytes())
}

pub fn read(Call { memory, vm }: &mut Call, sound: u32, first: u32, buffer: Span) -> Result<()> {
    let (slots, []) = memory.bytes_mut(buffer)?.as_chunks_mut() else {
        return Err(error!(WrongSize, "{} bytes are not whole samples of float32", buffer.len));
    };
    let samples = vm.sounds.get_mut(sound)?.part(first, slots.len())?;
    slots.iter_mut().zip(samples).for_each(|(slot, sample)| *slot = sample.to_le_bytes());
    Ok(())
}

pub fn find_pause(Call { memory, vm }: &mut Call, sound: u32, first: u32, count: u32, out: Pointer) -> Result<()> {
    let sound = vm.sounds.get_mut(sound)?;
    let samples = sound.part(first, count as usize)?;
    let _energies = vm.budget.reserve(samples.len())?;
    memory.write_u32(out, first + audio::find_pause(samples, sound.rate) as u32)
}

pub fn feed_log_mel(
    Call { memory, vm }: &mut Call,
    session: u32,
    name: Span,
    sound: u32,
    first: u32,
    count: u32,
) -> Result<()> {
    let (name, session, sound) = (memory.name(name)?, vm.sessions.get_mut(session)?.idle()?, vm.sounds.get_mut(sound)?);
    let (samples, input) = (sound.part(first, count as usize)?, declared(session.entry(), name)?);
    if sound.rate != audio::RATE {
        return Err(error!(InvalidArgument, "log-mel frames take a sound at {} Hz, not {}", audio::RATE, sound.rate));
    }
    let shape = input.shape.unwrap_or_default();
    let (&[Some(bands), Some(frames)] | &[None | Some(1), Some(bands), Some(frames)]) = &shape[..] else {
        return Err(error!(WrongSize, "input {name:?} has the shape {}, not [1, bands, frames]", written(&shape)));
    };
    if samples.len() > frames.saturating_mul(audio::HOP) {
        return Err(error!(WrongSize, "input {name:?} takes {frames} frames, which do not hold {count} samples"));
    }
    let (levels, _memory) = limited(&vm.budget, |permit| audio::log_mel(samples, bands, frames, permit))?;
    Ok(session.feed(name, DType::F32, &[1, bands, frames][3 - shape.len()..], bytemuck::cast_slice(&levels))?)
}
