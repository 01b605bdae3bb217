//! Advice to the system about fresh memory. It changes no contents, and only Linux takes it.

/// The size of a huge page where ordinary ones have 4 KiB.
pub(crate) const HUGE_PAGE: usize = 2 << 20;
const PAGE: usize = 4096;

#[derive(Clone, Copy)]
enum Advice {
    HugePages,
    PopulateForWriting,
}

/// Asks the system for all the pages of fresh memory at once, which is cheaper than a fault for each.
pub fn prefault<T>(memory: &mut [T]) {
    if size_of_val(memory) >= 32 << 10 {
        advise(memory.as_mut_ptr().cast(), size_of_val(memory), PAGE, Advice::PopulateForWriting);
    }
}

/// Asks for huge pages under as much of an allocation as they can cover.
pub(crate) fn prefer_huge_pages(start: *mut u8, len: usize) {
    advise(start, len, HUGE_PAGE, Advice::HugePages);
}

/// Where advice is refused, by an old kernel or for other page sizes, the faults come as usual.
fn advise(start: *mut u8, len: usize, page: usize, advice: Advice) {
    let skipped = start.addr().wrapping_neg() % page;
    let (start, len) = (start.wrapping_add(skipped), len.saturating_sub(skipped) / page * page);
    #[cfg(all(target_os = "linux", not(miri)))]
    if len > 0 {
        let advice = match advice {
            Advice::HugePages => libc::MADV_HUGEPAGE,
            Advice::PopulateForWriting => libc::MADV_POPULATE_WRITE,
        };
        // SAFETY: neither kind of advice changes what any address holds.
        unsafe { libc::madvise(start.cast(), len, advice) };
    }
    #[cfg(not(all(target_os = "linux", not(miri))))]
    let _ = (start, len, advice);
}
