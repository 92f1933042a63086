//! Checks that a GeoJSON value is one of the shapes that Aerospike stores.

use bytes::Buf;
use serde::Deserialize;
use serde_json::value::RawValue;

const CELL_BYTES: usize = 8;

/// Coordinates stay unparsed until the type, which may follow them, says what they should be.
#[derive(Deserialize)]
struct Object<'a> {
    r#type: Type,
    #[serde(borrow)]
    coordinates: Option<&'a RawValue>,
    #[serde(borrow)]
    geometry: Option<&'a RawValue>,
}

#[derive(Deserialize, PartialEq)]
enum Type {
    Feature,
    Point,
    Polygon,
    MultiPolygon,
    AeroCircle,
}

/// Longitude and latitude, in degrees.
type Position = [f64; 2];
type Polygon = Vec<Vec<Position>>;

pub fn is_valid(data: &[u8]) -> bool {
    text(data).and_then(has_valid_shape).unwrap_or(false)
}

/// The text that follows the flag byte and the cells.
fn text(mut data: &[u8]) -> Option<&str> {
    let _flags = data.try_get_u8().ok()?;
    let cells = usize::from(data.try_get_u16().ok()?);
    str::from_utf8(data.get(cells * CELL_BYTES..)?).ok()
}

fn has_valid_shape(text: &str) -> Option<bool> {
    let mut object = parse_object(text)?;
    if object.r#type == Type::Feature {
        object = parse_object(object.geometry?.get())?;
    }
    let coordinates = object.coordinates?.get();
    Some(match object.r#type {
        Type::Feature => false,
        Type::Point => is_on_earth(&parse(coordinates)?),
        Type::AeroCircle => is_on_earth(&parse::<(Position, f64)>(coordinates)?.0),
        Type::Polygon => has_closed_rings(&parse(coordinates)?),
        Type::MultiPolygon => parse::<Vec<Polygon>>(coordinates)?.iter().all(has_closed_rings),
    })
}

/// Left to itself, serde would also read a struct from an array.
fn parse_object(text: &str) -> Option<Object<'_>> {
    text.trim_start().starts_with('{').then(|| parse(text))?
}

fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Option<T> {
    serde_json::from_str(text).ok()
}

fn is_on_earth([longitude, latitude]: &Position) -> bool {
    longitude.abs() <= 180.0 && latitude.abs() <= 90.0
}

fn has_closed_rings(polygon: &Polygon) -> bool {
    (polygon.iter())
        .all(|ring| ring.len() >= 4 && ring.first() == ring.last() && ring.iter().all(is_on_earth))
}
