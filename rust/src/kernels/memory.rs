//! Prefetch and huge-page hints that speed up random memory access. They do not affect results.

pub(super) const CACHE_LINE_BYTES: usize = 64;

/// Prefetches the cache line that contains `address` into L2.
#[inline(always)]
pub(super) fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, for any address. SSE is part of the x86-64 baseline.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults, for any address, and modifies no register or memory.
    unsafe {
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(nostack, preserves_flags));
    }
    let _ = address;
}

/// Allocates `len` zeroed elements, backed by huge pages if the operating system provides them.
///
/// With regular pages, TLB misses take much of the time of random reads from a large buffer.
pub(crate) fn allocate_zeroed_huge<T: bytemuck::Zeroable>(len: usize) -> Vec<T> {
    // `madvise` must precede the first write to a page. A zeroed allocation writes no page, which
    // also leaves the first touch to the threads that fill the buffer. For an over-aligned type,
    // the allocator may write the zeros itself, so they are written after `madvise` instead.
    let mut buffer: Vec<T> = if align_of::<T>() <= align_of::<u64>() {
        bytemuck::zeroed_vec(len)
    } else {
        Vec::with_capacity(len)
    };
    #[cfg(target_os = "linux")]
    {
        const HUGE_PAGE_BYTES: usize = 2 << 20;
        let start = buffer.as_mut_ptr().cast::<u8>();
        let offset = start.align_offset(HUGE_PAGE_BYTES);
        let page_count = (len * size_of::<T>()).saturating_sub(offset) / HUGE_PAGE_BYTES;
        if page_count > 0 {
            let byte_count = page_count * HUGE_PAGE_BYTES;
            // SAFETY: `page_count` is rounded down, so the range is within the allocation.
            // `MADV_HUGEPAGE` does not modify memory. If it fails, the buffer has regular pages.
            unsafe { libc::madvise(start.add(offset).cast(), byte_count, libc::MADV_HUGEPAGE) };
        }
    }
    buffer.resize_with(len, T::zeroed);
    buffer
}
