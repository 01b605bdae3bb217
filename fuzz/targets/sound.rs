//! The input is a sound file.

#![no_main]

use wasmedge_tract_audio::{Error, RATE, decode, find_pause, log_mel};

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let mut left: usize = 64 << 20;
    let permit =
        &mut |bytes| left.checked_sub(bytes).map(|rest| left = rest).ok_or_else(|| Error::Limit(String::new()));
    if let Ok(samples) = decode(file, RATE, permit) {
        assert!(find_pause(&samples, RATE) <= samples.len());
        let _ = log_mel(&samples, 80, 4, permit);
    }
});
