//! State that a model gives as an output and takes back as an input, such as an attention cache. It stays in its
//! buffer from run to run, and from one signature to another.

use super::Session;
use crate::error::{Error, Result, ensure, error};
use crate::import::{Role, TensorId};
use crate::stream::real_zeros;
use crate::tensor::Shape;

/// For an entry in a session's two tables, beyond its name.
const BYTES_PER_STATE: usize = 512;

pub(super) struct Feedback {
    /// What signatures know the state by.
    name: String,
    output: TensorId,
    pub input: TensorId,
    /// Of the input, in the latest run.
    pub shape: Shape,
}

impl Session {
    /// After each successful run, `output` becomes the value of `input`, without a copy. Signatures that call their
    /// input by the same name share the state. It starts as whatever has been fed, or else as zeros.
    pub fn feed_back(&mut self, output: &str, input: &str) -> Result<()> {
        let (entry, name) = (self.entry(), input.to_owned());
        let (from, to) = (entry.describe(output, Role::Fetch)?, entry.describe(input, Role::Feed)?);
        let is_same_type = from.dtype.zip(to.dtype).is_none_or(|(from, to)| from == to);
        let is_alike = is_same_type && from.quantization == to.quantization;
        ensure!(is_alike, WrongType, "output {output:?} and input {input:?} differ in type or quantisation");
        let (output, input) = (entry.find(output, Role::Fetch)?, entry.find(input, Role::Feed)?);
        let taken = self.call.feedback.iter().any(|other| other.input == input);
        ensure!(!taken, InvalidArgument, "an output is already fed back to input {name:?}");
        self.memory.grow(2 * name.len() + BYTES_PER_STATE)?;
        self.call.feedback.push(Feedback { name, output, input, shape: Shape::new() });
        self.unpark_states();
        Ok(())
    }

    pub(super) fn fed_back_outputs(&self) -> impl Iterator<Item = TensorId> {
        self.call.feedback.iter().map(|feedback| feedback.output)
    }

    /// Takes the states from the selected signature, which keeps no share in their buffers.
    pub(super) fn park_states(&mut self) {
        for Feedback { name, output, input, .. } in &self.call.feedback {
            self.call.results.retain(|(id, _)| id != output);
            if let Ok(at) = self.call.feeds.binary_search_by_key(input, |(id, _)| *id) {
                self.parked.insert(name.clone(), self.call.feeds.remove(at).1);
            }
        }
    }

    pub(super) fn unpark_states(&mut self) {
        for at in 0..self.call.feedback.len() {
            if let Some(state) = self.parked.remove(&self.call.feedback[at].name) {
                self.call.set_feed(self.call.feedback[at].input, state);
            }
        }
    }

    /// Comes before a run.
    pub(super) fn start_states(&mut self) -> Result<()> {
        ensure!(!self.is_state_lost, InvalidArgument, "a failed run has changed the session's state: reset it");
        for at in 0..self.call.feedback.len() {
            let input = self.call.feedback[at].input;
            if self.fed(input).is_none() {
                let zeros = real_zeros(&self.cx.arena, &self.model.source.describe(input))?;
                self.call.set_feed(input, zeros);
            }
            self.call.feedback[at].shape = self.fed(input).map(|state| state.shape().into()).unwrap_or_default();
        }
        Ok(())
    }

    /// Comes after a successful run. An output of another size, such as a cache that grows, keeps its own shape.
    pub(super) fn advance_states(&mut self) -> Result<()> {
        for at in 0..self.call.feedback.len() {
            let Feedback { output, input, ref shape, .. } = self.call.feedback[at];
            let result = self.call.results.iter().find(|(id, _)| *id == output);
            let mut state = result.ok_or_else(|| error!("a state has not been computed"))?.1.clone();
            if state.len() == shape.iter().product::<usize>() {
                state = state.reshape(shape)?;
            }
            self.call.set_feed(input, state);
        }
        Ok(())
    }

    /// Comes after a failed run that was changing states in place.
    pub(super) fn lose_states(&mut self, cause: &Error) -> Error {
        self.clear_states();
        self.is_state_lost = true;
        Error::new(cause.kind(), format!("{cause}; the session's state was being changed in place, and must be reset"))
    }

    pub(super) fn clear_states(&mut self) {
        self.park_states();
        self.parked.clear();
        self.is_state_lost = false;
    }
}
