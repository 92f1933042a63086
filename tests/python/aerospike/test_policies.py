"""Conditions on a write, and lifetimes."""

import aerospike
import pytest
from aerospike import exception
from aerospike_helpers.operations import operations as op

MERGED = {"n": 2, "s": "x"}
REPLACED = {"n": 2}
UNTOUCHED = {"n": 1, "s": "x"}
NEVER = 2**32 - 1
TEN_YEARS = 10 * 365 * 86_400


def code_of(command):
    try:
        command()
    except exception.AerospikeError as error:
        return error.code
    return 0


@pytest.mark.parametrize(
    ("exists", "if_absent", "if_present", "bins"),
    [
        (aerospike.POLICY_EXISTS_IGNORE, 0, 0, MERGED),
        (aerospike.POLICY_EXISTS_CREATE, 0, 5, UNTOUCHED),
        (aerospike.POLICY_EXISTS_UPDATE, 2, 0, MERGED),
        (aerospike.POLICY_EXISTS_REPLACE, 2, 0, REPLACED),
        (aerospike.POLICY_EXISTS_CREATE_OR_REPLACE, 0, 0, REPLACED),
    ],
)
def test_record_exists_policies(client, key, exists, if_absent, if_present, bins):
    def put():
        client.put(key, {"n": 2}, policy={"exists": exists})

    assert code_of(put) == if_absent
    client.put(key, UNTOUCHED)
    assert code_of(put) == if_present
    assert client.get(key)[2] == bins


@pytest.mark.parametrize(
    "operation",
    [op.increment("n", 1), op.append("s", "y"), op.touch(), op.delete()],
)
def test_replace_takes_only_writes_and_reads(client, stored, operation):
    replace = {"exists": aerospike.POLICY_EXISTS_REPLACE}
    assert code_of(lambda: client.operate(stored, [operation], policy=replace)) == 4
    assert client.get(stored)[2] == UNTOUCHED


@pytest.mark.parametrize(
    ("check", "generation", "if_absent", "if_present"),
    [
        (aerospike.POLICY_GEN_EQ, 0, 0, 3),
        (aerospike.POLICY_GEN_EQ, 1, 3, 0),
        (aerospike.POLICY_GEN_EQ, 2, 3, 3),
        (aerospike.POLICY_GEN_GT, 0, 3, 3),
        (aerospike.POLICY_GEN_GT, 1, 0, 3),
        (aerospike.POLICY_GEN_GT, 2, 0, 0),
    ],
)
def test_generation_checks(client, key, check, generation, if_absent, if_present):
    meta, policy = {"gen": generation}, {"gen": check}

    def put():
        client.put(key, {"n": 2}, meta, policy)

    def remove():
        client.remove(key, policy=policy | {"generation": generation})

    def start_at_generation_one():
        code_of(lambda: client.remove(key))
        client.put(key, {"n": 1})

    assert code_of(remove) == 2
    assert code_of(put) == if_absent
    start_at_generation_one()
    assert code_of(put) == if_present
    start_at_generation_one()
    assert code_of(remove) == if_present


@pytest.mark.parametrize(
    "exists",
    [aerospike.POLICY_EXISTS_IGNORE, aerospike.POLICY_EXISTS_CREATE_OR_REPLACE],
)
@pytest.mark.parametrize(
    ("ttl", "expected"),
    [
        (5000, 5000),
        (TEN_YEARS, TEN_YEARS),
        (aerospike.TTL_DONT_UPDATE, 1000),
        (aerospike.TTL_NEVER_EXPIRE, NEVER),
        (aerospike.TTL_NAMESPACE_DEFAULT, NEVER),
    ],
)
def test_a_write_sets_the_ttl(client, key, exists, ttl, expected):
    client.put(key, {"n": 1}, policy={"ttl": 1000})
    client.put(key, {"n": 2}, policy={"ttl": ttl, "exists": exists})
    for meta in (client.get(key)[1], client.exists(key)[1]):
        assert meta["ttl"] % 2**32 == pytest.approx(expected, abs=60)


def test_a_ttl_over_ten_years_is_refused(client, key):
    with pytest.raises(exception.InvalidRequest):
        client.put(key, {"n": 1}, policy={"ttl": TEN_YEARS + 1})


def test_touch_renews_ttl_and_generation_only(client, stored):
    client.touch(stored, 5000)
    _, meta, bins = client.get(stored)
    assert meta == {"gen": 2, "ttl": pytest.approx(5000, abs=60)}
    assert bins == UNTOUCHED
