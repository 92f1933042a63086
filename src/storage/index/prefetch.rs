//! Asking the CPU for memory ahead of its use.

#![expect(unsafe_code, reason = "stable Rust has no safe way to prefetch")]

const LINE_BYTES: usize = 64;

/// Starts loading `value` into the CPU's cache, and does not wait for it.
pub fn prefetch<T: ?Sized>(value: &T) {
    let start = std::ptr::from_ref(value).cast::<i8>();
    let skew = start.addr() % LINE_BYTES;
    for offset in (0..skew + size_of_val(value)).step_by(LINE_BYTES) {
        line(start.wrapping_sub(skew).wrapping_add(offset));
    }
}

#[cfg(target_arch = "x86_64")]
fn line(address: *const i8) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    // SAFETY: every x86-64 CPU has the instruction, and it is only a hint, at any address.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address) }
}

#[cfg(target_arch = "aarch64")]
fn line(address: *const i8) {
    // SAFETY: the instruction is only a hint, at any address.
    unsafe { std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly)) }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
fn line(_: *const i8) {}
