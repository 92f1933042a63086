//! Finding a key among sorted items, in few cache misses when keys are uniform.

use std::ops::RangeInclusive;

/// Like `partition_point`, starting where `head` would fall if the items' heads were spread
/// evenly over `span`. Steps double from there, so any skew costs O(log n).
pub fn partition_point<T>(
    items: &[T],
    span: RangeInclusive<u64>,
    head: u64,
    is_before: impl Fn(&T) -> bool,
) -> usize {
    let Some(last) = items.len().checked_sub(1) else { return 0 };
    let guess = interpolate(items.len(), span, head).min(last);
    let (mut low, mut high, mut step) = (guess, guess, 2);
    if is_before(&items[guess]) {
        loop {
            (low, high) = (high + 1, (high + step).min(items.len()));
            if high == items.len() || !is_before(&items[high]) {
                break;
            }
            step *= 2;
        }
    } else {
        while low > 0 {
            (low, high) = (low.saturating_sub(step), low);
            if is_before(&items[low]) {
                break;
            }
            step *= 2;
        }
    }
    low + items[low..high].partition_point(is_before)
}

/// Loads the cache lines that a search for `head` is likely to need, all at once. The search
/// itself would wait for each in turn.
pub fn warm<T>(items: &[T], span: RangeInclusive<u64>, head: u64, touch: impl Fn(&T) -> u8) {
    const REACH: usize = 12;
    let first = interpolate(items.len(), span, head).saturating_sub(REACH);
    let likely = items.iter().skip(first).step_by(64 / size_of::<T>()).take(REACH + 1);
    std::hint::black_box(likely.fold(0, |any, item| any | touch(item)));
}

fn interpolate(count: usize, span: RangeInclusive<u64>, head: u64) -> usize {
    let share = head.saturating_sub(*span.start()) as f32 / (span.end() - span.start()) as f32;
    (share * count as f32) as usize
}
