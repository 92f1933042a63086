//! Prints doubles. The digits come from Loitsch's Grisu2, as Redis's do: they always read back as
//! the same double, but for a few values differ from the shortest ones, which Rust would print.

use std::iter::repeat_n;
use std::sync::LazyLock;

use rustc_apfloat::Float;
use rustc_apfloat::ieee::X87DoubleExtended;

use super::long_double::decompose;

/// Whole numbers up to this size are printed in full.
const MAX_PLAIN_INTEGER: f64 = (1u64 << 62) as f64;

/// Appends `value` as Redis prints a score.
pub fn write_double(out: &mut Vec<u8>, value: f64) {
    if value.is_nan() {
        return out.extend_from_slice(b"nan");
    }
    if value.is_sign_negative() {
        out.push(b'-');
    }
    let value = value.abs();
    let mut buffer = itoa::Buffer::new();
    if value.is_infinite() {
        out.extend_from_slice(b"inf");
    } else if value <= MAX_PLAIN_INTEGER && value == (value as u64) as f64 {
        out.extend_from_slice(buffer.format(value as u64).as_bytes());
    } else {
        let (digits, power) = grisu2(value);
        lay_out(out, buffer.format(digits).as_bytes(), power);
    }
}

/// Appends `digits` times ten to the `power`.
fn lay_out(out: &mut Vec<u8>, digits: &[u8], power: i32) {
    let point = digits.len() as i32 + power;
    let exponent = point - 1;
    if (0..=7).contains(&power) {
        out.extend_from_slice(digits);
        out.extend(repeat_n(b'0', power as usize));
    } else if power >= 0 || (power <= -7 && exponent.abs() >= 4) {
        write_with_point(out, digits, 1);
        out.extend_from_slice(if exponent < 0 { b"e" } else { b"e+" });
        out.extend_from_slice(itoa::Buffer::new().format(exponent).as_bytes());
    } else if point > 0 {
        write_with_point(out, digits, point as usize);
    } else {
        out.extend_from_slice(b"0.");
        out.extend(repeat_n(b'0', point.unsigned_abs() as usize));
        out.extend_from_slice(digits);
    }
}

fn write_with_point(out: &mut Vec<u8>, digits: &[u8], point: usize) {
    let (whole, fraction) = digits.split_at(point);
    out.extend_from_slice(whole);
    if !fraction.is_empty() {
        out.push(b'.');
        out.extend_from_slice(fraction);
    }
}

/// Ten to the `decimal` is about `significand` times two to the `binary`.
struct Power {
    decimal: i32,
    significand: u64,
    binary: i32,
}

/// Every eighth power of ten, over the whole range of doubles.
static POWERS: LazyLock<Vec<Power>> = LazyLock::new(|| {
    let power = |decimal| {
        let value = format!("1e{decimal}").parse().unwrap_or(X87DoubleExtended::ZERO);
        let (significand, binary) = decompose(value);
        Power { decimal, significand, binary }
    };
    (-348..=340).step_by(8).map(power).collect()
});

/// The digits and power of ten of a positive, finite `value`.
fn grisu2(value: f64) -> (u64, i32) {
    const HIDDEN_BIT: u64 = 1 << 52;
    let (fraction, biased) = (value.to_bits() % HIDDEN_BIT, (value.to_bits() / HIDDEN_BIT) as i32);
    let significand = if biased == 0 { fraction } else { fraction | HIDDEN_BIT };

    // The value and the points halfway to its neighbours, shifted up to fill 64 bits.
    let shift = significand.leading_zeros();
    let middle = significand << shift;
    let half_gap = 1 << (shift - 1);
    let lower_gap = if significand == HIDDEN_BIT { half_gap / 2 } else { half_gap };
    let exponent = biased.max(1) - 1075 - shift as i32;

    // This power leaves between 32 and 60 bits after the point.
    let power = &POWERS[POWERS.partition_point(|power| exponent + power.binary + 64 < -60)];
    let scale = |x: u64| ((u128::from(x) * u128::from(power.significand) + (1 << 63)) >> 64) as u64;
    let (lower, upper) = (scale(middle - lower_gap) + 1, scale(middle + half_gap) - 1);
    let one = 1 << -(exponent + power.binary + 64);
    let (digits, place) = shorten(upper, upper - scale(middle), upper - lower, one);
    (digits, place - power.decimal)
}

/// The fewest digits that lie within `width` below `upper`, and of those the nearest to `distance`
/// below it, with the last one's place. The arguments are in fixed point.
fn shorten(upper: u64, distance: u64, width: u64, one: u64) -> (u64, i32) {
    let mut place = (upper / one).ilog10() as i32;
    let mut unit = u128::from(one) * 10u128.pow(place as u32);
    let [mut rest, mut distance, mut width] = [upper, distance, width].map(u128::from);
    let mut digits = 0;
    loop {
        digits = digits * 10 + (rest / unit) as u64;
        rest %= unit;
        if rest < width || (rest == width && place >= 0) {
            break;
        }
        if place > 0 {
            unit /= 10;
        } else {
            [rest, distance, width] = [rest * 10, distance * 10, width * 10];
        }
        place -= 1;
    }
    while rest + unit <= width && (rest + unit).abs_diff(distance) < rest.abs_diff(distance) {
        digits -= 1;
        rest += unit;
    }
    (digits, place)
}
