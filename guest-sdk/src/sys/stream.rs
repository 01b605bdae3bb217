//! The stream functions. `docs/streaming.md` describes each.

use super::imports::*;
use super::model::{number, spans};
use super::{check, reply};
use crate::element::zeros;
use crate::{Result, TensorType};

/// The options record, in its three parts.
pub struct Options<'a> {
    pub signal: [u32; 8],
    pub input: &'a str,
    pub outputs: &'a [String],
    /// An output and then its input, for each pair.
    pub feedback: &'a [String],
    pub features: [u32; 11],
}

/// A stream on the host, which frees it on drop.
#[derive(Debug)]
pub struct Handle {
    stream: u32,
    /// The words in the last result, which the next is likely to need too.
    words: usize,
}

impl Handle {
    pub fn new(session: u32, Options { signal, input, outputs, feedback, features }: Options) -> Result<Self> {
        let (outputs, feedback) = (spans(outputs), spans(feedback));
        let names = [
            [input.as_ptr() as usize, input.len()],
            [outputs.as_ptr() as usize, outputs.len()],
            [feedback.as_ptr() as usize, feedback.len() / 2],
        ];
        let words = [&signal, names.map(|span| span.map(|word| word as u32)).as_flattened(), &features].concat();
        // SAFETY: the host reads the words and the names that they point to, which are alive, and writes one number.
        let stream = number(|stream| unsafe { tract_stream_create(session, words.as_ptr(), words.len(), stream) })?;
        Ok(Self { stream, words: 0 })
    }

    pub fn describe(&self) -> Result<Vec<u8>> {
        // SAFETY: `reply` passes a buffer with its capacity, and a place for the size.
        reply(|to, capacity, size| unsafe { tract_stream_describe(self.stream, to, capacity, size) })
    }

    pub fn push<T: TensorType>(&mut self, samples: &[T]) -> Result<()> {
        // SAFETY: the host reads the slice's bytes.
        check(unsafe { tract_stream_push(self.stream, samples.as_ptr().cast(), size_of_val(samples)) })
    }

    /// The next result's record. It is read as floats, most of which it is, so that no loop has to convert them.
    pub fn next(&mut self) -> Result<Option<Vec<f32>>> {
        loop {
            let (mut words, mut size) = (zeros::<f32>(self.words)?, 0);
            // SAFETY: the host writes at most the buffer's size, and one number. Any bits are a float.
            check(unsafe { tract_stream_next(self.stream, words.as_mut_ptr().cast(), 4 * words.len(), &mut size) })?;
            if size == 0 {
                return Ok(None);
            }
            self.words = size / 4;
            if self.words <= words.len() {
                words.truncate(self.words);
                return Ok(Some(words));
            }
        }
    }

    pub fn flush(&mut self) -> Result<()> {
        check(tract_stream_flush(self.stream))
    }

    pub fn reset(&mut self) -> Result<()> {
        check(tract_stream_reset(self.stream))
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        tract_stream_delete(self.stream);
    }
}
