//! The heap of a process that renders once and ends.

/// The allocator is set up for the controller, which holds as little as it can. Here time counts instead.
pub(super) fn prefer_speed() {
    // The kernel takes everything back at the end, so the allocator need not first return it piece by piece.
    const NO_CLEAN_UP: std::ffi::c_long = 2;
    mimalloc::option_set(mimalloc::sys::mi_option_destroy_on_exit, NO_CLEAN_UP);
    #[cfg(target_os = "linux")]
    ask_for_huge_pages();
}

/// Faulting in 4 KiB at a time is a fifth of a large render. A kernel that declines leaves everything as it was.
#[cfg(target_os = "linux")]
#[allow(unsafe_code, reason = "neither call has a safe wrapper")]
fn ask_for_huge_pages() {
    const HUGE_PAGE: usize = 2 << 20;
    const BYTES: usize = 64 << 20;
    let mut sample = Box::new(0u8);
    let start = std::ptr::from_mut(&mut *sample).map_addr(|address| address - address % HUGE_PAGE);
    // SAFETY: both calls only choose the size of pages. They read and change no memory, whatever the range holds.
    unsafe {
        libc::prctl(libc::PR_SET_THP_DISABLE, 0usize, 0usize, 0usize, 0usize);
        libc::madvise(start.cast(), BYTES, libc::MADV_HUGEPAGE);
    }
}
