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

/// The items within `reach` of where a search for `head` would start.
pub fn around<T>(items: &[T], span: RangeInclusive<u64>, head: u64, reach: usize) -> &[T] {
    let guess = interpolate(items.len(), span, head).min(items.len());
    &items[guess.saturating_sub(reach)..items.len().min(guess + reach + 1)]
}

fn interpolate(count: usize, span: RangeInclusive<u64>, head: u64) -> usize {
    let share = head.saturating_sub(*span.start()) as f32 / (span.end() - span.start()) as f32;
    (share * count as f32) as usize
}
