//! The expected values are Redis 7.4's.

use super::*;

fn reprint(text: &str) -> Option<String> {
    let mut out = Vec::new();
    write_double(&mut out, float(text.as_bytes())?);
    Some(String::from_utf8(out).unwrap())
}

fn add(current: &str, increment: &str) -> Result<String, AddError> {
    add_floats(current.as_bytes(), increment.as_bytes()).map(|sum| String::from_utf8(sum).unwrap())
}

#[test]
fn integers_have_one_spelling() {
    for value in [0, 7, -7, i64::MAX, i64::MIN] {
        assert_eq!(integer(value.to_string().as_bytes()), Some(value));
    }
    for text in ["", "-", "-0", "+1", "01", " 1", "1 ", "1.0", "9223372036854775808"] {
        assert_eq!(integer(text.as_bytes()), None, "{text:?}");
    }
}

#[test]
fn floats_are_numbers_within_range() {
    for text in
        ["", ".", " 1", "1 ", "1e", "0x", "1..", "nan", "1e309", "1e-400", "0x1p99999999999"]
    {
        assert_eq!(float(text.as_bytes()), None, "{text:?}");
    }
    assert_eq!(loose_float(b" 1e309"), Some(f64::INFINITY));
    assert_eq!(loose_float(b""), Some(0.0));
    assert_eq!(weight(b"1e-310"), None);
}

#[test]
fn doubles_print_as_in_redis() {
    for (text, printed) in [
        ("-0", "-0"),
        ("+Infinity", "inf"),
        ("-inf", "-inf"),
        ("0x1.8", "1.5"),
        ("0.1", "0.1"),
        ("1e18", "1000000000000000000"),
        ("1e19", "1e+19"),
        ("12345678901234567890", "12345678901234567000"),
        ("0.000001", "0.000001"),
        ("0.0000001", "1e-7"),
        ("12345.1234567", "1.23451234567e+4"),
        ("5e-324", "5e-324"),
        ("1.7976931348623157e308", "1.7976931348623157e+308"),
        ("1e23", "99999999999999990000000"),
    ] {
        assert_eq!(reprint(text).as_deref(), Some(printed));
    }
}

#[test]
fn every_double_reads_back_as_itself() {
    let mut random = fastrand::Rng::with_seed(1);
    for value in (0..20_000).map(|_| f64::from_bits(random.u64(..))).filter(|v| !v.is_nan()) {
        assert_eq!(reprint(&format!("{value:e}")).unwrap().parse(), Ok(value));
    }
}

#[test]
fn sums_have_the_precision_of_long_doubles() {
    assert_eq!(add("0.1", "0.2").unwrap(), "0.3");
    assert_eq!(add("1000", "1.8").unwrap(), "1001.79999999999999999");
    assert_eq!(add("0", "-1e-30").unwrap(), "0");
    assert_eq!(add("0", "1e30").unwrap(), "1000000000000000000024696061952");
    assert_eq!(add("0x10", "-17").unwrap(), "-1");
    assert_eq!(add("x", "1e5000"), Err(AddError::Increment));
    assert_eq!(add("1 ", "inf"), Err(AddError::Current));
    assert_eq!(add("1e4932", "1e4932"), Err(AddError::NotFinite));
}

#[test]
fn timeouts_round_up_and_have_the_range_of_long_doubles() {
    let texts = ["0", "1.5", "1e-400", "-0.0001", "-1", "1e400", "inf", "-inf"];
    let expected = [0, 1500, 1, 0, -1000, i128::MAX, i128::MAX, i128::MIN];
    assert_eq!(texts.map(|text| milliseconds(text.as_bytes())), expected.map(Some));
    assert_eq!(milliseconds(b"1e5000"), None);
}
