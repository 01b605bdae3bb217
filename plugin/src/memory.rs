//! The guest's memory. Every address that a guest passes is checked here, and nowhere else.

use std::ops::Range;

use crate::error::{Error, Kind, Result, error};

/// Converters join the names of fused operators, so real ones reach a few kilobytes.
const MAX_NAME_BYTES: usize = 16 << 10;
const MAX_NAMES: usize = 1024;

/// Two parameters: the address of some bytes, and how many there are.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub start: u32,
    pub len: u32,
}

/// One parameter: an address, where the function knows the length by other means.
#[derive(Clone, Copy, Debug)]
pub struct Pointer(pub u32);

/// Two parameters: the address of some records of `WORDS` 32-bit words each, and how many records there are.
#[derive(Clone, Copy, Debug)]
pub struct Array<const WORDS: usize> {
    pub start: u32,
    pub count: u32,
}

/// Three parameters, for an answer whose size the guest cannot know: a buffer, its capacity, and where the size goes.
#[derive(Clone, Copy, Debug)]
pub struct Reply {
    pub buffer: Span,
    pub size: Pointer,
}

impl Pointer {
    /// The `len` bytes at this address.
    pub fn span(self, len: usize) -> Result<Span> {
        let len = u32::try_from(len).map_err(|_| error!(BadPointer, "{len} bytes cannot fit in a guest's memory"))?;
        Ok(Span { start: self.0, len })
    }
}

/// The caller's memory 0, for the length of one host call. Nothing here assumes any alignment.
pub struct Memory<'a>(&'a mut [u8]);

impl<'a> Memory<'a> {
    pub fn new(bytes: &'a mut [u8]) -> Self {
        Self(bytes)
    }

    pub fn bytes(&self, span: Span) -> Result<&[u8]> {
        self.0.get(range(span)).ok_or_else(|| outside(span, self.0.len()))
    }

    pub fn bytes_mut(&mut self, span: Span) -> Result<&mut [u8]> {
        let size = self.0.len();
        self.0.get_mut(range(span)).ok_or_else(|| outside(span, size))
    }

    pub fn text(&self, span: Span) -> Result<&str> {
        str::from_utf8(self.bytes(span)?)
            .map_err(|cause| error!(InvalidArgument, "the text at address {} is not UTF-8: {cause}", span.start))
    }

    /// A text of bounded length, which is therefore cheap to copy, compare and quote.
    pub fn name(&self, span: Span) -> Result<&str> {
        match self.bytes(span)?.len() {
            ..=MAX_NAME_BYTES => self.text(span),
            len => Err(error!(InvalidArgument, "a name has {len} bytes, and may have at most {MAX_NAME_BYTES}")),
        }
    }

    /// A list of names, each given as an address and a length.
    pub fn names(&self, array: Array<2>) -> Result<Vec<&str>> {
        let spans = self.records(array)?;
        if spans.len() > MAX_NAMES {
            return Err(error!(InvalidArgument, "a list has {} names, and may have at most {MAX_NAMES}", spans.len()));
        }
        spans.map(|[start, len]| self.name(Span { start, len })).collect()
    }

    pub fn records<const WORDS: usize>(
        &self,
        array: Array<WORDS>,
    ) -> Result<impl ExactSizeIterator<Item = [u32; WORDS]> + Clone> {
        let bytes = self.bytes(Pointer(array.start).span((array.count as usize).saturating_mul(4 * WORDS))?)?;
        let (records, _) = bytes.as_chunks::<4>().0.as_chunks::<WORDS>();
        Ok(records.iter().map(|record| record.map(u32::from_le_bytes)))
    }

    /// The words of an options record. Zero is every word's default, so the record can grow: an older guest's is
    /// short, and a newer one's is long. One that uses a word beyond these fails with `too_new`.
    pub fn options<const WORDS: usize>(&self, array: Array<1>, too_new: Kind) -> Result<[u32; WORDS]> {
        let mut given = self.records(array)?.map(|[word]| word);
        let words = std::array::from_fn(|_| given.next().unwrap_or_default());
        match (WORDS..).zip(given).find(|&(_, word)| word != 0) {
            Some((index, word)) => Err(Error::new(
                too_new,
                format_args!("word {index} of the options is {word}, but this plugin knows only the first {WORDS}"),
            )),
            None => Ok(words),
        }
    }

    pub fn write(&mut self, to: Pointer, bytes: &[u8]) -> Result<()> {
        self.bytes_mut(to.span(bytes.len())?)?.copy_from_slice(bytes);
        Ok(())
    }

    pub fn write_u32(&mut self, to: Pointer, value: u32) -> Result<()> {
        self.write(to, &value.to_le_bytes())
    }

    /// Fails unless `write_u32` would succeed. A function calls this before doing what it cannot take back.
    pub fn check_u32(&self, at: Pointer) -> Result<()> {
        self.bytes(at.span(4)?).map(drop)
    }

    /// Reports the size of `answer`, and copies it if it fits. A guest whose buffer was too small asks again.
    pub fn reply(&mut self, reply: Reply, answer: &[u8]) -> Result<()> {
        let size = Pointer(reply.buffer.start).span(answer.len())?.len;
        self.check_u32(reply.size)?;
        if let Some(buffer) = self.bytes_mut(reply.buffer)?.get_mut(..answer.len()) {
            buffer.copy_from_slice(answer);
        }
        self.write_u32(reply.size, size)
    }
}

fn range(Span { start, len }: Span) -> Range<usize> {
    start as usize..(start as usize).saturating_add(len as usize)
}

fn outside(Span { start, len }: Span, size: usize) -> Error {
    error!(BadPointer, "{len} bytes at address {start} lie outside the guest's memory of {size} bytes")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_must_lie_wholly_inside() {
        let mut bytes = [0; 16];
        let memory = Memory::new(&mut bytes);
        for (start, len) in [(0, 16), (15, 1), (16, 0)] {
            assert_eq!(memory.bytes(Span { start, len }).unwrap().len(), len as usize);
        }
        for (start, len) in [(0, 17), (15, 2), (17, 0), (u32::MAX, 2), (2, u32::MAX)] {
            assert_eq!(memory.bytes(Span { start, len }).unwrap_err().kind, Kind::BadPointer);
        }
    }

    #[test]
    fn records_may_be_unaligned_and_their_size_may_not_wrap() {
        let mut bytes = [9, 1, 0, 0, 0, 0, 1, 0, 0];
        let memory = Memory::new(&mut bytes);
        assert_eq!(memory.records(Array::<2> { start: 1, count: 1 }).unwrap().collect::<Vec<_>>(), [[1, 256]]);
        assert!(memory.records(Array::<2> { start: 0, count: 1 << 29 }).is_err());
    }

    #[test]
    fn options_may_stop_early_or_run_on_in_zeros() {
        let mut bytes = [7, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 9, 0, 0, 0];
        let memory = Memory::new(&mut bytes);
        let read = |count| memory.options::<2>(Array { start: 0, count }, Kind::Unsupported);
        assert_eq!([0, 1, 3].map(|count| read(count).unwrap()), [[0, 0], [7, 0], [7, 0]]);
        assert!(read(4).unwrap_err().message.starts_with("word 3 of the options is 9"));
    }

    #[test]
    fn a_reply_that_does_not_fit_reports_only_its_size() {
        let mut bytes = [0; 7];
        let reply = Reply { buffer: Span { start: 4, len: 3 }, size: Pointer(0) };
        Memory::new(&mut bytes).reply(reply, b"four").unwrap();
        assert_eq!(bytes, [4, 0, 0, 0, 0, 0, 0]);
        Memory::new(&mut bytes).reply(reply, b"ok").unwrap();
        assert_eq!(bytes, *b"\x02\0\0\0ok\0");
    }
}
