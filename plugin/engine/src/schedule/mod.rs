//! Schedules: what a graph comes down to once the shapes of its inputs are known.
//!
//! An operator checks types and shapes, works out its geometry, and hands the loop over the data to
//! [`Context::launch`](crate::executor::Context::launch). On real tensors the loop runs at once. On placeholders, which
//! have only a type and a shape, it is recorded as a step. So one `eval` both computes and infers.
//!
//! | File | Job |
//! |---|---|
//! | `tracer` | Evaluates nodes on placeholders, up to the first that needs their values |
//! | `trace` | The steps that this records, and the buffers that they read and write |
//! | `liveness` | Gives each buffer its place: in the slab, over a dead input, or in a tensor of its own |
//! | `part` | The result, a flat list of steps, and how it runs |

mod liveness;
mod part;
#[cfg(test)]
mod tests;
mod trace;
mod tracer;

pub(crate) use part::Part;
pub(crate) use trace::{Operands, Trace};
pub(crate) use tracer::{trace_body, trace_part};
