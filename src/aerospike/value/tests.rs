use super::msgpack::MAX_DEPTH;
use super::*;

fn assert_verdicts(kind: u8, good: &[&[u8]], bad: &[&[u8]], code: ResultCode) {
    for data in good {
        assert_eq!(check(kind, data), Ok(()), "{}", data.escape_ascii());
    }
    for data in bad {
        assert_eq!(check(kind, data), Err(code), "{}", data.escape_ascii());
    }
}

#[test]
fn fixed_size_values_have_their_size() {
    let code = ResultCode::PARAMETER;
    assert_verdicts(particle::INTEGER, &[&[0; 8]], &[&[], &[0; 4], &[0; 9]], code);
    assert_verdicts(particle::FLOAT, &[&[0; 8]], &[&[], &[0; 4]], code);
    assert_verdicts(particle::BOOL, &[&[0], &[1]], &[&[], &[2], &[0, 0]], code);
    assert_verdicts(21, &[], &[b"an unknown type"], code);
}

#[test]
fn a_value_that_no_record_can_hold_is_not_parsed() {
    assert_eq!(check(particle::MAP, &vec![0; MAX_RECORD_BYTES + 1]), Err(ResultCode::TOO_BIG));
}

#[test]
fn a_hyperloglog_has_the_registers_that_its_header_promises() {
    let sketch =
        |index, minhash, bytes: usize| [vec![0, index, minhash], vec![0; 8 + bytes]].concat();
    assert_verdicts(
        particle::HLL,
        &[&sketch(4, 0, 12), &sketch(8, 10, 512)],
        &[&[], &sketch(4, 0, 11), &sketch(3, 0, 6), &sketch(4, 1, 14), &sketch(255, 255, 0)],
        ResultCode::PARAMETER,
    );
}

#[test]
fn a_list_is_exactly_one_whole_array() {
    let mixed: &[u8] = b"\x97\xc0\xc3\xd1\xff\x00\xca\0\0\0\0\xa2\x03a\xc4\x02\x04b\x81\x01\x90";
    let good: [&[u8]; _] = [b"\x90", b"\xdc\0\x01\x01", b"\x92\xc7\0\x01\x03", mixed];
    let mut bad: Vec<&[u8]> = vec![b"\x80", b"\x01", b"\x91\x01\x01", b"\x91\xc1"];
    bad.extend([&b"\x91\xd4\xff\x00"[..], b"\xdd\xff\xff\xff\xff", b"\x91\xdb\xff\xff\xff\xff"]);
    bad.extend((0..mixed.len()).map(|length| &mixed[..length]));
    assert_verdicts(particle::LIST, &good, &bad, ResultCode::SERVER_ERROR);
}

#[test]
fn map_keys_are_distinct_integers_strings_or_blobs() {
    assert_verdicts(
        particle::MAP,
        &[b"\x80", b"\x83\xa2\x04a\x00\xa2\x03a\x00\x01\x00", b"\x82\x01\x81\x02\x00\x02\x00"],
        &[
            b"\x90",
            b"\x81\x01",
            b"\x82\x01\x00\xcc\x01\x00",
            b"\x83\x01\x00\x02\x81\x03\x00\x01\x00",
            b"\x81\xc0\x00",
            b"\x81\x90\x00",
            b"\x81\xa2\x07a\x00",
        ],
        ResultCode::SERVER_ERROR,
    );
}

#[test]
fn a_map_that_claims_key_order_has_it() {
    assert_verdicts(
        particle::MAP,
        &[b"\x81\xc7\0\x01\xc0", b"\x85\xc7\0\x01\xc0\xff\x00\x01\x00\xa2\x03b\x00\xa2\x04a\x00"],
        &[b"\x83\xc7\0\x01\xc0\x02\x00\x01\x00", b"\x81\x01\x83\xc7\0\x03\xc0\x02\x00\x01\x00"],
        ResultCode::SERVER_ERROR,
    );
}

#[test]
fn nesting_is_bounded() {
    let nested = |depth| [vec![0x91; depth], vec![0]].concat();
    let (good, bad) = (nested(MAX_DEPTH), nested(MAX_DEPTH + 1));
    assert_verdicts(particle::LIST, &[&good], &[&bad], ResultCode::SERVER_ERROR);
}

#[test]
fn geojson_is_a_known_shape_on_earth() {
    let verdict = |text: &str| check(particle::GEOJSON, &[&[0; 3], text.as_bytes()].concat());
    let point = r#"{"coordinates": [-180, 90.0], "type": "Point", "note": [[]]}"#;
    let feature = format!(r#"{{"type": "Feature", "geometry": {point}}}"#);
    for good in [
        point,
        &feature,
        r#"{"type": "AeroCircle", "coordinates": [[1, 2], 30]}"#,
        r#"{"type": "MultiPolygon", "coordinates": [[[[0, 0], [1, 0], [1, 1], [0, 0]]]]}"#,
    ] {
        assert_eq!(verdict(good), Ok(()), "{good}");
    }
    for bad in [
        "",
        "{}",
        r#"["Point", [1, 2], null]"#,
        r#"{"type": "Point", "coordinates": [1, 91]}"#,
        r#"{"type": "Point", "coordinates": [1, 2, 3]}"#,
        r#"{"type": "LineString", "coordinates": [[0, 0], [1, 0]]}"#,
        r#"{"type": "Polygon", "coordinates": [[[0, 0], [1, 0], [1, 1], [0, 1]]]}"#,
        &format!(r#"{{"type": "Feature", "geometry": {feature}}}"#),
        &format!(r#"{{"type": "Point", "coordinates": {}"#, "[".repeat(1 << 20)),
    ] {
        assert_eq!(verdict(bad), Err(ResultCode::INVALID_GEOJSON), "{bad:.80}");
    }
    let with_cells = |count| [&[0, 0, count][..], &[7; 8], point.as_bytes()].concat();
    let (good, bad) = (with_cells(1), with_cells(200));
    assert_verdicts(particle::GEOJSON, &[&good], &[&bad], ResultCode::INVALID_GEOJSON);
}
