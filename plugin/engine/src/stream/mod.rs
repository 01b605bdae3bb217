//! Runs a model over a signal that never ends.
//!
//! ```text
//! push ─▶ samples ─ audio features? ─▶ frames ─┬─ window: the whole model, every hop ───┬─▶ results
//!                                              └─ pulsed: each layer, on new frames only ┘
//! ```
//!
//! A push only stores samples. The model runs when a result is asked for, so how a signal is cut into pushes cannot
//! matter, and a push of any length holds no more than its own samples.

mod features;
mod form;
mod frames;
mod micro_speech;
mod pulsed;
mod queue;
mod window;

use std::collections::{HashSet, VecDeque};
use std::ops::Range;

pub use features::AudioFeatures;
pub(crate) use form::real_zeros;

use crate::error::{Error, Result, contain, ensure, error};
use crate::import::{EntryPoint, Role};
use crate::info::TensorInfo;
use crate::session::Session;
use crate::tensor::{DType, Tensor};
use frames::Frames;

/// A push is refused while this many results are waiting to be read.
pub const MAX_UNREAD_RESULTS: u64 = 4096;

/// Each is looked up among the others, on every run.
const MAX_OUTPUTS: usize = 4096;

/// Lengths count frames: samples, or with audio features, frames of those.
#[derive(Clone, Copy, Debug)]
pub enum StreamMode {
    /// Runs the model on the last window, every `hop` frames. The window's length is by default the input's.
    Window { hop: usize, length: Option<usize> },
    /// Takes `pulse` frames at a time through a model that is convolutional along time.
    Pulsed { pulse: usize },
}

#[derive(Clone, Debug)]
pub struct StreamOptions {
    pub mode: StreamMode,
    /// By default, the model's one input that is neither fed nor fed back.
    pub input: Option<String>,
    /// By default, the model's outputs that are not fed back.
    pub outputs: Vec<String>,
    /// Pairs of an output and the input that takes its value in the next run.
    pub feedback: Vec<(String, String)>,
    /// By default, the axis that leaves one frame's worth of values when it is taken away.
    pub time_axis: Option<usize>,
    pub sample_type: DType,
    pub channels: usize,
    /// A sample stands for `(sample - offset) * scale`.
    pub offset: f32,
    pub scale: f32,
    pub features: Option<AudioFeatures>,
}

impl StreamOptions {
    /// One channel of `f32`, taken as it is.
    pub fn new(mode: StreamMode) -> Self {
        Self {
            mode,
            input: None,
            outputs: Vec::new(),
            feedback: Vec::new(),
            time_axis: None,
            sample_type: DType::F32,
            channels: 1,
            offset: 0.0,
            scale: 1.0,
            features: None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct StreamResult {
    /// The samples that the model saw for this result, counted from the signal's start.
    pub samples: Range<u64>,
    /// Dequantised, one for each of the stream's outputs.
    outputs: Vec<Tensor>,
}

impl StreamResult {
    pub fn outputs(&self) -> impl ExactSizeIterator<Item = &[f32]> {
        self.outputs.iter().map(|output| bytemuck::cast_slice(output.bytes()))
    }
}

/// One of the two ways to run a model over frames.
trait Runner: Send {
    /// Frames from one result to the next.
    fn hop(&self) -> u64;

    /// The frames that it takes for the first result to be ready.
    fn latency(&self) -> u64;

    /// The frames that a result depends on.
    fn field(&self, result: u64) -> Range<u64>;

    /// How many results the frames so far give, in all.
    fn results(&self, frames: &Frames, ended: bool) -> u64;

    /// The first frame that a later run reads.
    fn next_frame(&self) -> u64;

    /// Runs once, and returns the outputs of each result that this completes.
    fn run(&mut self, session: &mut Session, frames: &mut Frames, ended: bool) -> Result<Vec<Vec<Tensor>>>;

    fn reset(&mut self) -> Result<()>;
}

pub struct Stream {
    session: Session,
    frames: Frames,
    runner: Box<dyn Runner>,
    ready: VecDeque<Vec<Tensor>>,
    read: u64,
    ended: bool,
    /// A run that failed may have left the history half updated, so nothing follows it until a reset.
    failure: Option<Error>,
}

impl Stream {
    /// The stream has its own state, and a copy of what the session has been fed. The session is not changed.
    pub fn new(session: &Session, options: &StreamOptions) -> Result<Self> {
        let mut session = session.fork()?;
        let frames = Frames::new(options, session.cx.arena.budget())?;
        let (input, outputs) = (choose_input(&session, options)?, choose_outputs(&session, options)?);
        let runner = contain(|| {
            Ok::<Box<dyn Runner>, _>(match options.mode {
                StreamMode::Window { hop, length } => {
                    let input = form::Input::new(input, frames.width(), options.time_axis, length)?;
                    Box::new(window::Window::new(&mut session, input, outputs, &options.feedback, hop)?)
                }
                StreamMode::Pulsed { pulse } => {
                    ensure!(options.feedback.is_empty(), InvalidArgument, "a pulsed stream cannot feed outputs back");
                    let input = form::Input::new(input, frames.width(), options.time_axis, None)?;
                    Box::new(pulsed::Pulsed::new(&mut session, input, outputs, pulse)?)
                }
            })
        })?;
        Ok(Self { session, frames, runner, ready: VecDeque::new(), read: 0, ended: false, failure: None })
    }

    /// The samples that it takes for the first result to be ready.
    pub fn latency(&self) -> u64 {
        self.frames.span(0..self.runner.latency()).end
    }

    /// Samples from one result to the next.
    pub fn hop(&self) -> u64 {
        self.frames.span(self.runner.hop()..0).start
    }

    /// The results that can be read without another push.
    pub fn unread(&self) -> u64 {
        self.runner.results(&self.frames, self.ended).saturating_sub(self.read)
    }

    /// Takes interleaved, little-endian samples: all of them, or after an error none.
    pub fn push(&mut self, samples: &[u8]) -> Result<()> {
        ensure!(!self.ended, InvalidArgument, "the stream has been flushed: reset it to start another signal");
        let unread = self.unread();
        ensure!(
            unread < MAX_UNREAD_RESULTS,
            InvalidArgument,
            "{unread} results are waiting, and a stream takes no samples while {MAX_UNREAD_RESULTS} are: read them first"
        );
        self.frames.push(samples)?;
        self.frames.discard_before(self.runner.next_frame());
        Ok(())
    }

    /// Ends the signal, which makes the results that reach past its end ready too.
    pub fn flush(&mut self) {
        self.ended = true;
    }

    /// Starts a new signal, as a new stream would. Unread results are dropped.
    pub fn reset(&mut self) -> Result<()> {
        self.frames.clear();
        self.ready.clear();
        self.session.reset_state();
        (self.read, self.ended, self.failure) = (0, false, self.runner.reset().err());
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// The next result, which stays the next until [`Self::advance`].
    pub fn peek(&mut self) -> Result<Option<StreamResult>> {
        self.session.cx.start_clock();
        while self.ready.is_empty() && self.unread() > 0 {
            self.failure.clone().map_or(Ok(()), Err)?;
            let results = contain(|| self.runner.run(&mut self.session, &mut self.frames, self.ended));
            self.session.cx.rest();
            self.ready.extend(results.inspect_err(|error| self.failure = Some(error.clone()))?);
            self.frames.discard_before(self.runner.next_frame());
        }
        let (Range { start, end }, pushed) = (self.frames.span(self.runner.field(self.read)), self.frames.samples());
        let result = |outputs: &Vec<Tensor>| StreamResult {
            samples: start.min(pushed)..end.min(pushed),
            outputs: outputs.clone(),
        };
        Ok(self.ready.front().map(result))
    }

    /// Moves past the result that [`Self::peek`] gave.
    pub fn advance(&mut self) {
        self.read += u64::from(self.ready.pop_front().is_some());
    }
}

/// The model's inputs or outputs, without those that are fed back.
fn not_fed_back<'a>(session: &'a Session, options: &StreamOptions, role: Role) -> Result<Vec<&'a TensorInfo>> {
    let (entry, is_feed) = (session.entry(), role == Role::Feed);
    let names = options.feedback.iter().map(|(output, input)| if is_feed { input } else { output });
    let fed_back = names.map(|name| entry.find(name, role)).collect::<Result<HashSet<_>>>()?;
    let EntryPoint { inputs, input_ids, outputs, output_ids, .. } = entry.point;
    let tensors = if is_feed { inputs.iter().zip(input_ids) } else { outputs.iter().zip(output_ids) };
    Ok(tensors.filter(|(_, id)| !fed_back.contains(id)).map(|(info, _)| info).collect())
}

fn choose_input(session: &Session, options: &StreamOptions) -> Result<TensorInfo> {
    if let Some(name) = &options.input {
        return session.entry().describe(name, Role::Feed);
    }
    let mut candidates = not_fed_back(session, options, Role::Feed)?;
    if candidates.len() > 1 {
        candidates.retain(|input| session.input(&input.name).is_none());
    }
    match candidates[..] {
        [input] => Ok(input.clone()),
        _ => {
            let names: Vec<&str> = session.entry().inputs().iter().map(|input| input.name.as_str()).collect();
            Err(error!(
                InvalidArgument,
                "name the input that takes the signal, and feed the others: the model has {names:?}"
            ))
        }
    }
}

fn choose_outputs(session: &Session, options: &StreamOptions) -> Result<Vec<TensorInfo>> {
    if !options.outputs.is_empty() {
        return options.outputs.iter().map(|name| session.entry().describe(name, Role::Fetch)).collect();
    }
    let outputs = not_fed_back(session, options, Role::Fetch)?;
    let count = outputs.len();
    ensure!(count <= MAX_OUTPUTS, Limit, "the model has {count} outputs, and a stream takes at most {MAX_OUTPUTS}");
    ensure!(
        !outputs.is_empty(),
        InvalidArgument,
        "every output of the model is fed back: name those that make a result"
    );
    Ok(outputs.into_iter().cloned().collect())
}
