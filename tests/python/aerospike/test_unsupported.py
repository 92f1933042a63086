"""What is not implemented says so, and changes nothing."""

import aerospike
import pytest
from aerospike import exception
from aerospike_helpers import expressions
from aerospike_helpers.operations import (
    bitwise_operations,
    expression_operations,
    hll_operations,
    list_operations,
    map_operations,
)
from aerospike_helpers.operations import operations as op

UNSUPPORTED = 16
IS_ONE = expressions.Eq(expressions.IntBin("n"), 1).compile()


def after_a_write(operation):
    return lambda client, key: client.operate(key, [op.write("n", 2), operation])


COMMANDS = {
    "list": after_a_write(list_operations.list_append("l", 1)),
    "map": after_a_write(map_operations.map_size("m")),
    "bits": after_a_write(bitwise_operations.bit_count("b", 0, 8)),
    "hll": after_a_write(hll_operations.hll_init("h", 8)),
    "expression": after_a_write(expression_operations.expression_read("e", IS_ONE)),
    "filtered read": lambda client, key: client.get(key, {"expressions": IS_ONE}),
    "filtered delete": lambda client, key: client.remove(
        key, policy={"expressions": IS_ONE}
    ),
    "transaction": lambda client, key: client.put(
        key, {"n": 2}, policy={"txn": aerospike.Transaction()}
    ),
    "udf": lambda client, key: client.apply(key, "module", "function", []),
    "scan": lambda client, key: client.scan(*key[:2]).results(),
    "query": lambda client, key: client.query(*key[:2]).results(),
    "truncate": lambda client, key: client.truncate(*key[:2], 0),
    "index": lambda client, key: client.index_single_value_create(
        *key[:2], "n", aerospike.INDEX_NUMERIC, "by_n"
    ),
    "set-config": lambda client, _: client.info_random_node(
        "set-config:context=namespace;namespace=test;default-ttl=1"
    ),
}


@pytest.mark.parametrize("name", COMMANDS)
def test_the_client_raises_unsupported_feature(client, stored, name):
    with pytest.raises(exception.AerospikeError) as error:
        COMMANDS[name](client, stored)
    assert error.value.code == UNSUPPORTED
    _, meta, bins = client.get(stored)
    assert (meta["gen"], bins) == (1, {"n": 1, "s": "x"})


def test_a_udf_cannot_be_registered(client, tmp_path):
    module = tmp_path / "module.lua"
    module.write_text("function f() end")
    with pytest.raises(exception.AerospikeError) as error:
        client.udf_put(str(module))
    assert error.value.code == UNSUPPORTED


def test_a_batch_and_each_of_its_rows_fail(client, stored):
    keys = [stored, ("test", "python", "another")]
    for batch in (client.batch_read(keys), client.batch_remove(keys)):
        assert batch.result == UNSUPPORTED
        assert [row.result for row in batch.batch_records] == [UNSUPPORTED] * 2
    assert client.exists(stored)[1] is not None
