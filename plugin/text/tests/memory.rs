//! The heap never holds more than has been reserved. The counts are the process's, so this file has one test.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};
use std::time::Duration;

use wasmedge_tract_text::{Allowance, Error, Labels, Tokenizer};

/// The bytes in use less those reserved, and the most that this has been.
static EXCESS: AtomicIsize = AtomicIsize::new(0);
static PEAK: AtomicIsize = AtomicIsize::new(0);

struct Counting;

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let size = layout.size() as isize;
        PEAK.fetch_max(EXCESS.fetch_add(size, Relaxed) + size, Relaxed);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        EXCESS.fetch_sub(layout.size() as isize, Relaxed);
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static HEAP: Counting = Counting;

const COUNT: usize = 100_000;
/// The parsers' own state, whatever the file's size.
const FIXED: isize = 256 << 10;

#[test]
fn memory_is_reserved_before_it_is_taken() {
    labels();
    tokenizers();
}

/// Fails if the work takes more than it has asked for, or if its result holds more than it has said it keeps.
fn within_allowance<T>(what: &str, work: impl FnOnce(&Allowance) -> Result<T, Error>) -> T {
    let reserved = AtomicIsize::new(0);
    let allowance = Allowance::new(Duration::MAX, |bytes| {
        reserved.fetch_add(bytes as isize, Relaxed);
        EXCESS.fetch_sub(bytes as isize, Relaxed);
        Ok(())
    });
    EXCESS.store(0, Relaxed);
    PEAK.store(0, Relaxed);
    let result = work(&allowance).unwrap();
    let (peak, held) = (PEAK.load(Relaxed), EXCESS.load(Relaxed) + reserved.load(Relaxed));
    assert!(peak <= FIXED, "{what} took {peak} bytes more than it reserved");
    assert!(held <= allowance.kept() as isize + FIXED, "{what} holds {held} bytes, and keeps {}", allowance.kept());
    result
}

fn tokenizers() {
    let fixture = |name| std::fs::read(format!("{}/tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let list = |item: fn(usize) -> String| (0..COUNT / 3).map(item).collect::<Vec<_>>().join(",");
    let small = r#""model": {"unk_token": "a", "vocab": {"a": 0}}"#;
    let added = list(|n| {
        format!(
            r#"{{"content":"{n}!","single_word":false,"lstrip":false,"rstrip":false,"normalized":true,"special":false}}"#
        )
    });
    let large = [
        format!(r#"{{"model": {{"unk_id": 0, "vocab": [{}]}}}}"#, list(|n| format!(r#"["{n}abc",0]"#))),
        format!(
            r#"{{"model": {{"vocab": {{{}}}, "merges": [{}]}}}}"#,
            list(|n| format!(r#""{n}":{n}"#)),
            list(|_| r#"["1","2"]"#.into())
        ),
        format!(r#"{{{small}, "added_tokens": [{added}]}}"#),
        format!(
            r#"{{{small}, "normalizer": {{"normalizers": [{{"type": "NFKD"}}], "more": [{}]}}}}"#,
            list(|_| r#"{"":[0]}"#.into())
        ),
        format!("[UNK]\n[CLS]\n[SEP]\n{}", list(|n| format!("{n}\n"))),
    ];
    let names = ["bpe.model", "unigram.model", "bytes.json", "fallback.json", "unigram.json", "wordpiece.json"];
    for file in large.map(String::into_bytes).into_iter().chain(names.map(fixture)) {
        let name = format!("{} of {} bytes", file[..40].escape_ascii(), file.len());
        // The library's own regular expressions are compiled once for the process, when they are first used.
        let unlimited = Allowance::new(Duration::MAX, |_| Ok(()));
        Tokenizer::read(&file, &unlimited).unwrap().encode("a", &unlimited).unwrap();
        let tokenizer = within_allowance(&name, |allowance| Tokenizer::read(&file, allowance));
        for text in ["a", "!", "a ", "\u{fdfa}", "東"].map(|piece| piece.repeat(COUNT / 20)) {
            let ids = |allowance: &Allowance| tokenizer.encode(&text, allowance);
            within_allowance(&name, |allowance| tokenizer.decode(&ids(allowance)?, allowance).map(drop));
        }
    }
}

fn labels() {
    let numbered = |row: fn(usize) -> String| (0..COUNT).map(row).collect::<String>();
    let texts = [
        "a\n".repeat(COUNT),
        "a".repeat(10 * COUNT),
        "1 a\n1000000 b".to_owned(),
        numbered(|n| format!("{n} a\n")),
        format!("id,name\n{}", numbered(|n| format!("{n},a\n"))),
        format!("id,name\n0, \"{}, b\"", "a".repeat(10 * COUNT)),
        format!("[{}]", "\"a\",".repeat(COUNT)),
        format!("[{}]", "0,".repeat(COUNT)),
        format!("[[\"a\",{}]]", "[0],".repeat(COUNT)),
        format!("[\n\"{}\"]", "\\L\n".repeat(10 * COUNT)),
        format!("{{\"names\":{{{}}}}}", numbered(|n| format!("{n}: a,"))),
        numbered(|n| format!("item{{id:{n} name:'a'}}\n")),
        format!("item{{id:0 name:'{}'}}", "a".repeat(10 * COUNT)),
    ];
    let latin_1 = [b"\xe9t\xe9\n".repeat(COUNT), b"\x80\x80\x80\x80\x80\x80\x80\n".repeat(COUNT)];
    for file in texts.map(String::into_bytes).iter().chain(&latin_1) {
        for limit in [isize::MAX, 1 << 20] {
            let mut reserved = 0;
            let mut reserve = |bytes| {
                reserved += bytes as isize;
                let granted = (reserved <= limit).then(|| _ = EXCESS.fetch_sub(bytes as isize, Relaxed));
                granted.ok_or_else(|| Error::Limit(String::new()))
            };
            EXCESS.store(0, Relaxed);
            PEAK.store(0, Relaxed);
            let outcome = Labels::read(file, &mut reserve);
            let (peak, start) = (PEAK.load(Relaxed), file[..12].escape_ascii());
            assert!(peak <= FIXED, "{start} took {peak} bytes more than it reserved");
            assert_eq!(matches!(outcome, Err(Error::Limit(_))), reserved > limit, "{start}");
        }
    }
}
