"""Every type of value and key comes back as it went in."""

import aerospike
import pytest
from aerospike import exception
from aerospike_helpers import HyperLogLog

VALUES = [
    0,
    -(2**63),
    2**63 - 1,
    -1.5,
    float("inf"),
    True,
    False,
    "",
    "naïve 東京",
    b"\x00\xff",
    [],
    [1, -200, 2**40, 0.5, "a", b"b", None, True, [[]], {"k": [1]}],
    list(range(70_000)),
    {},
    {"b": 1, "a": {2: None}, 7: "x", -7: 1.0, b"z": []},
    aerospike.KeyOrderedDict({"b": 1, "aa": 2, 300: 3, -1: 4, b"a": 5}),
    HyperLogLog(bytes([0, 4, 0]) + bytes(20)),
]


@pytest.mark.parametrize("value", VALUES, ids=lambda value: ascii(value)[:30])
def test_a_value_round_trips(client, key, value):
    client.put(key, {"v": value})
    found = client.get(key)[2]["v"]
    assert (found, type(found)) == (value, type(value))


def test_geojson_round_trips(client, key):
    point = {"type": "Point", "coordinates": [-3.2, 55.9]}
    client.put(key, {"v": aerospike.GeoJSON(point)})
    assert client.get(key)[2]["v"].unwrap() == point


def test_invalid_geojson_is_refused(client, key):
    nowhere = aerospike.GeoJSON({"type": "Point", "coordinates": [0, 200]})
    with pytest.raises(exception.AerospikeError) as error:
        client.put(key, {"ok": 1, "v": nowhere})
    assert error.value.code == 160
    assert client.exists(key)[1] is None


@pytest.mark.parametrize("user_key", [7, "seven", bytearray(b"\x07")])
@pytest.mark.parametrize("set_name", [None, "s" * 63])
def test_a_key_of_any_type_names_a_record(client, set_name, user_key):
    key = ("test", set_name, user_key)
    client.put(key, {"v": 1}, policy={"key": aerospike.POLICY_KEY_SEND})
    digest = client.get(key)[0][3]
    assert client.get(("test", set_name, None, digest))[2] == {"v": 1}


def test_a_compressed_request_is_understood(client, key):
    bins = {"v": "compressible " * 10_000}
    client.put(key, bins, policy={"compress": True})
    assert client.get(key, policy={"compress": True})[2] == bins
