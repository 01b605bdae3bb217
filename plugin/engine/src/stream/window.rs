//! Runs the whole model on a window that slides along the signal.

use std::ops::Range;

use super::Runner;
use super::form::{Input, decode, encode, real_zeros};
use super::frames::Frames;
use crate::error::{Result, ensure, error};
use crate::import::Role;
use crate::info::TensorInfo;
use crate::session::Session;
use crate::tensor::Tensor;

pub(super) struct Window {
    input: Input,
    outputs: Vec<TensorInfo>,
    feedback: Vec<Feedback>,
    length: u64,
    hop: u64,
    runs: u64,
}

/// State that a model hands out after one run, to be handed back for the next.
struct Feedback {
    from: TensorInfo,
    to: TensorInfo,
    initial: Tensor,
    latest: Tensor,
}

impl Window {
    pub fn new(
        session: &mut Session,
        input: Input,
        outputs: Vec<TensorInfo>,
        feedback: &[(String, String)],
        hop: usize,
    ) -> Result<Self> {
        ensure!(hop > 0, InvalidArgument, "the hop between windows cannot be 0");
        let open = || {
            error!(InvalidArgument, "input {:?} takes any number of frames: give the window's length", input.info.name)
        };
        let length = input.length.ok_or_else(open)?;
        let feedback =
            feedback.iter().map(|(from, to)| Feedback::new(session, from, to)).collect::<Result<Vec<_>>>()?;
        for output in outputs.iter().chain(feedback.iter().map(|feedback| &feedback.from)) {
            session.fetch(&output.name)?;
        }
        Ok(Self { input, outputs, feedback, length: length as u64, hop: hop as u64, runs: 0 })
    }
}

impl Runner for Window {
    fn hop(&self) -> u64 {
        self.hop
    }

    fn latency(&self) -> u64 {
        self.length
    }

    fn field(&self, result: u64) -> Range<u64> {
        let start = result.saturating_mul(self.hop);
        start..start.saturating_add(self.length)
    }

    fn results(&self, frames: &Frames, ended: bool) -> u64 {
        let whole = frames.count().checked_sub(self.length).map_or(0, |spare| spare / self.hop + 1);
        // One more window, filled up with silence, if it would see samples that no other has.
        let seen = whole.checked_sub(1).map_or(0, |last| frames.span(self.field(last)).end);
        whole + u64::from(ended && frames.samples() > seen.max(frames.span(self.field(whole)).start))
    }

    fn next_frame(&self) -> u64 {
        self.field(self.runs).start
    }

    fn run(&mut self, session: &mut Session, frames: &mut Frames, _: bool) -> Result<Vec<Vec<Tensor>>> {
        let (cx, len) = (&session.cx, self.length as usize * frames.width());
        let window = self.input.encode(&cx.arena, len, frames.read(cx, self.field(self.runs))?)?;
        let window = self.input.form.arrange(&cx.arena, window)?;
        let states = self.feedback.iter().map(|feedback| (&feedback.to, &feedback.latest));
        for (input, value) in states.chain([(&self.input.info, &window)]) {
            session.feed_tensor(&input.name, value.clone())?;
        }
        session.run()?;
        self.runs += 1;
        self.feedback.iter_mut().try_for_each(|feedback| feedback.take(session))?;
        let real = |info: &TensorInfo| {
            let output = session.output(&info.name)?.clone();
            decode(&mut session.cx, info, &output)
        };
        Ok(vec![self.outputs.iter().map(real).collect::<Result<_>>()?])
    }

    fn reset(&mut self) -> Result<()> {
        self.runs = 0;
        self.feedback.iter_mut().for_each(|feedback| feedback.latest = feedback.initial.clone());
        Ok(())
    }
}

impl Feedback {
    /// The state starts as whatever the session has been fed, or else as zeros.
    fn new(session: &Session, from: &str, to: &str) -> Result<Self> {
        let (from, to) = (session.entry().describe(from, Role::Fetch)?, session.entry().describe(to, Role::Feed)?);
        let initial = session.input(&to.name).cloned().map_or_else(|| real_zeros(&session.cx.arena, &to), Ok)?;
        Ok(Self { from, to, latest: initial.clone(), initial })
    }

    fn take(&mut self, session: &mut Session) -> Result<()> {
        let (Self { from, to, initial, .. }, output) = (&*self, session.output(&self.from.name)?.clone());
        ensure!(
            output.len() == initial.len(),
            WrongSize,
            "output {:?} is {output:?}, but input {:?} takes {initial:?}",
            from.name,
            to.name
        );
        self.latest = if output.dtype() == initial.dtype() && from.quantization == to.quantization {
            output.reshape(initial.shape())?
        } else {
            let real = decode(&mut session.cx, from, &output)?;
            encode(&session.cx.arena, to, initial.shape(), real.as_slice::<f32>()?.iter().map(|&value| value.into()))?
        };
        Ok(())
    }
}
