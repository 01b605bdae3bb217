//! Advice to the system about fresh memory. It changes no contents, and only Linux takes it.

/// The size of a huge page where ordinary ones have 4 KiB.
pub(crate) const HUGE_PAGE: usize = 2 << 20;
const PAGE: usize = 4096;

#[derive(Clone, Copy)]
pub(crate) enum Advice {
    SmallPages,
    HugePages,
    PopulateForWriting,
}

/// Asks the system for all the pages of fresh memory at once, which is cheaper than a fault for each.
pub fn prefault<T>(memory: &mut [T]) {
    if size_of_val(memory) >= 32 << 10 {
        let (start, len) = (memory.as_mut_ptr().cast::<u8>(), size_of_val(memory));
        let skipped = start.addr().wrapping_neg() % PAGE;
        advise(start.wrapping_add(skipped), (len - skipped) / PAGE * PAGE, Advice::PopulateForWriting);
    }
}

/// Asks for huge pages under an allocation. The advice covers every page that it touches, because advice on a part of
/// a mapping splits it, and the system can then no longer grow it without a copy.
pub(crate) fn prefer_huge_pages(start: *mut u8, len: usize) {
    let before = start.addr() % PAGE;
    advise(start.wrapping_sub(before), before + len, Advice::HugePages);
}

/// Where advice is refused, by an old kernel or for other page sizes, the faults come as usual.
pub(crate) fn advise(start: *mut u8, len: usize, advice: Advice) {
    #[cfg(all(target_os = "linux", not(miri)))]
    {
        let advice = match advice {
            Advice::SmallPages => libc::MADV_NOHUGEPAGE,
            Advice::HugePages => libc::MADV_HUGEPAGE,
            Advice::PopulateForWriting => libc::MADV_POPULATE_WRITE,
        };
        // SAFETY: no kind of advice changes what any address holds.
        unsafe { libc::madvise(start.cast(), len, advice) };
    }
    #[cfg(not(all(target_os = "linux", not(miri))))]
    let _ = (start, len, advice);
}
