//! The arithmetic of INCRBYFLOAT. Redis uses C's `long double`, whose 11 extra bits on x86 are
//! why 0.1 plus 0.2 prints as 0.3. It is done in software here, so that every CPU agrees.

use rustc_apfloat::ieee::X87DoubleExtended;
use rustc_apfloat::{Float, Round};

use super::Literal;

/// The length of the longest operand.
pub const MAX_FLOAT_BYTES: usize = 5 * 1024 - 1;

const DECIMALS: usize = 17;
const DECIMAL_UNIT: u64 = 10u64.pow(DECIMALS as u32);

/// Why two numbers could not be added. The first that applies is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AddError {
    /// The increment is not a number.
    Increment,
    /// The current value is not a number.
    Current,
    /// An operand or the sum is infinite.
    NotFinite,
}

/// The sum to 17 decimals, without trailing zeros or an exponent.
pub fn add_floats(current: &[u8], increment: &[u8]) -> Result<Vec<u8>, AddError> {
    let increment = parse(increment).ok_or(AddError::Increment)?;
    let sum = (parse(current).ok_or(AddError::Current)? + increment).value;
    if !sum.is_finite() {
        return Err(AddError::NotFinite);
    }
    let magnitude = print_magnitude(sum);
    let sign = if sum.is_negative() && magnitude != "0" { "-" } else { "" };
    Ok([sign, &magnitude].concat().into_bytes())
}

/// A timeout, which Redis reads as a `long double` too, rounded up. It saturates.
pub fn milliseconds(seconds: &[u8]) -> Option<i128> {
    let milliseconds = (parse(seconds)? * X87DoubleExtended::from_u128(1000).value).value;
    Some(milliseconds.to_i128_r(i128::BITS as usize, Round::TowardPositive, &mut false).value)
}

fn parse(text: &[u8]) -> Option<X87DoubleExtended> {
    let literal = Literal::parse(text)?;
    let value: X87DoubleExtended = literal.to_soft()?;
    literal.fits(value.is_zero(), value.is_infinite()).then_some(value)
}

/// A normal value's magnitude, as a significand and a power of two.
pub fn decompose(value: X87DoubleExtended) -> (u64, i32) {
    let bits = value.to_bits();
    (bits as u64, ((bits >> 64) & 0x7fff) as i32 - X87DoubleExtended::MAX_EXP - 63)
}

fn print_magnitude(value: X87DoubleExtended) -> String {
    let (significand, exponent) = decompose(value);
    let shift = exponent.unsigned_abs();
    if exponent >= 0 {
        return print_shifted(significand, shift);
    }
    let units = shift_rounding(u128::from(significand) * u128::from(DECIMAL_UNIT), shift);
    let (whole, fraction) = (units / u128::from(DECIMAL_UNIT), units % u128::from(DECIMAL_UNIT));
    format!("{whole}.{fraction:0DECIMALS$}").trim_end_matches('0').trim_end_matches('.').into()
}

/// `value >> shift`, to the nearest integer, with ties going to the even one.
fn shift_rounding(value: u128, shift: u32) -> u128 {
    let Some(floor) = value.checked_shr(shift) else { return 0 };
    let (rest, half) = (value - (floor << shift), 1 << (shift - 1));
    floor + u128::from(rest > half || (rest == half && floor % 2 == 1))
}

/// Every digit of `significand << shift`.
fn print_shifted(significand: u64, mut shift: u32) -> String {
    // Groups of digits, the least significant first.
    let mut groups = vec![significand % DECIMAL_UNIT, significand / DECIMAL_UNIT];
    while shift > 0 {
        // A step this small leaves a carry that fits in one group.
        let step = shift.min(DECIMAL_UNIT.ilog2());
        shift -= step;
        let mut carry = 0;
        for group in &mut groups {
            let product = (u128::from(*group) << step) + carry;
            *group = (product % u128::from(DECIMAL_UNIT)) as u64;
            carry = product / u128::from(DECIMAL_UNIT);
        }
        groups.push(carry as u64);
    }
    let digits: String = groups.iter().rev().map(|group| format!("{group:0DECIMALS$}")).collect();
    digits.trim_start_matches('0').into()
}
