//! The heap never holds more than has been reserved. The counts are the process's, so this file has one test.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

use wasmedge_tract_text::{Error, Labels};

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

#[test]
fn memory_is_reserved_before_it_is_taken() {
    const COUNT: usize = 100_000;
    /// The parsers' own state, whatever the file's size.
    const FIXED: isize = 256 << 10;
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
