"""What each single-record command does to a record."""

import aerospike
import pytest
from aerospike import exception
from aerospike_helpers.operations import operations as op


def state(client, key):
    _, meta, bins = client.get(key)
    return meta["gen"], bins


def test_put_merges_bins(client, stored):
    client.put(stored, {"n": "now text", "new": 2})
    assert state(client, stored) == (2, {"n": "now text", "s": "x", "new": 2})


def test_select_returns_the_named_bins_that_exist(client, stored):
    assert client.select(stored, ["s", "absent"])[2] == {"s": "x"}


def test_remove(client, stored):
    assert client.exists(stored)[1]["gen"] == 1
    client.remove(stored)
    assert client.exists(stored)[1] is None
    client.put(stored, {"fresh": 1})
    assert state(client, stored) == (1, {"fresh": 1})
    client.remove(stored, policy={"durable_delete": True})
    assert client.exists(stored)[1] is None


@pytest.mark.parametrize(
    "command",
    [
        lambda client, key: client.get(key),
        lambda client, key: client.select(key, ["n"]),
        lambda client, key: client.remove(key),
        lambda client, key: client.touch(key, 100),
        lambda client, key: client.put(key, {"n": aerospike.null()}),
        lambda client, key: client.operate(key, [op.write("n", 1), op.touch()]),
        lambda client, key: client.operate(key, [op.delete()]),
    ],
)
def test_an_absent_record_is_not_found_and_not_created(client, key, command):
    with pytest.raises(exception.RecordNotFound):
        command(client, key)
    assert client.exists(key)[1] is None


def test_null_removes_a_bin_and_the_last_bin_removes_the_record(client, stored):
    client.put(stored, {"n": aerospike.null()})
    assert state(client, stored) == (2, {"s": "x"})
    client.remove_bin(stored, ["s"])
    assert client.exists(stored)[1] is None


def test_add_wraps_and_creates(client, stored):
    client.increment(stored, "n", 2**63 - 1)
    client.increment(stored, "f", 0.5)
    client.increment(stored, "f", 0.25)
    assert state(client, stored) == (4, {"n": -(2**63), "s": "x", "f": 0.75})


def test_append_and_prepend_join_strings_and_blobs(client, stored):
    client.append(stored, "s", ">")
    client.prepend(stored, "s", "<")
    client.append(stored, "b", b"2")
    client.prepend(stored, "b", b"1")
    assert state(client, stored) == (5, {"n": 1, "s": "<x>", "b": b"12"})


@pytest.mark.parametrize(
    "mismatch",
    [
        op.increment("s", 1),
        op.increment("n", 1.0),
        op.append("n", "a"),
        op.prepend("s", b"a"),
    ],
)
def test_a_type_mismatch_undoes_the_whole_command(client, stored, mismatch):
    with pytest.raises(exception.BinIncompatibleType):
        client.operate(stored, [op.write("first", 1), mismatch])
    assert state(client, stored) == (1, {"n": 1, "s": "x"})


def test_each_operation_sees_those_before_it(client, stored):
    ops = [op.read("n"), op.increment("n", 4), op.read("n")]
    ops += [op.prepend("s", "a"), op.append("s", "z"), op.read("s")]
    _, meta, results = client.operate_ordered(stored, ops)
    values = [result for result in results if result and result[1] is not None]
    assert (meta["gen"], values) == (2, [("n", 1), ("n", 5), ("s", "axz")])


def test_operate_can_take_a_record_or_start_it_over(client, stored):
    client.operate(stored, [op.delete(), op.write("only", 3)])
    assert state(client, stored) == (2, {"only": 3})
    assert client.operate(stored, [op.read("only"), op.delete()])[2]["only"] == 3
    assert client.exists(stored)[1] is None


def test_an_unknown_namespace_is_an_error(client):
    with pytest.raises(exception.AerospikeError) as error:
        client.put(("nowhere", "python", 1), {"n": 1})
    assert "nowhere" in error.value.msg


def test_credentials_are_not_needed_but_do_no_harm(config, stored):
    client = aerospike.client(config | {"user": "ada", "password": "secret"})
    assert client.get(stored)[2]["n"] == 1
    client.close()


def test_a_rack_aware_client_finds_the_node(config, stored):
    client = aerospike.client(config | {"rack_aware": True, "rack_ids": [0]})
    policy = {"replica": aerospike.POLICY_REPLICA_PREFER_RACK}
    assert client.get(stored, policy=policy)[2]["n"] == 1
    client.close()
