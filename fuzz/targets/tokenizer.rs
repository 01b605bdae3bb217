//! The input is a tokenizer's file.

#![no_main]

use wasmedge_tract_fuzz::allowance;
use wasmedge_tract_text::{TextStream, Tokenizer};

const TEXT: &str = " <s>The ﬁrst cafe\u{301} doesn't  open\r\nin 東京 [MASK] 1234 🙂";

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let allowance = &allowance();
    let tokenizer = Tokenizer::read(file, allowance).or_else(|_| Tokenizer::read_words(file, r"\W+", allowance));
    if let Ok(tokenizer) = tokenizer
        && let Ok(input) = tokenizer.encode_input(TEXT, file.len().is_multiple_of(2).then_some(""), Some(48), allowance)
    {
        assert_eq!([input.ids.len(), input.segments.len()], [48; 2]);
        let mut stream = TextStream::default();
        let _ = input.ids.iter().try_for_each(|&id| stream.push(id, &tokenizer, allowance).map(drop));
    }
});
