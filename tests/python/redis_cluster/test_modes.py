"""redis-py against a cluster on loopback, with a namespace named after each `redis-mode`.

`cargo test` starts it. It passes one node's addresses in DRUMLIN_STANDALONE, DRUMLIN_CLUSTER and
DRUMLIN_PROXY, and in DRUMLIN_VICTIM the process of another, which the last test kills.
"""

import os
import signal
import time

import pytest
import redis

KEYS = [f"key{number}" for number in range(200)]


def address(mode):
    host, port = os.environ[f"DRUMLIN_{mode}"].split(":")
    return host, int(port)


def connect(kind, **options):
    options["decode_responses"] = True
    if kind == "cluster":
        return redis.RedisCluster(*address("CLUSTER"), **options)
    if kind == "sentinel":
        sentinel = redis.Sentinel([address("STANDALONE")], min_other_sentinels=2)
        return sentinel.master_for("standalone", **options)
    return redis.Redis(*address(kind.upper()), **options)


@pytest.mark.parametrize(
    "options", [{}, {"protocol": 2}], ids=["default-resp3", "resp2"]
)
@pytest.mark.parametrize("kind", ["cluster", "sentinel", "standalone", "proxy"])
def test_everyday_calls(kind, options):
    client = connect(kind, **options)
    client.flushall()
    pipeline = client.pipeline(transaction=False)
    for key in KEYS:
        pipeline.set(key, key).get(key)
    assert pipeline.execute()[1::2] == KEYS
    assert sorted(client.scan_iter()) == sorted(KEYS)
    assert (client.mget_nonatomic if kind == "cluster" else client.mget)(KEYS) == KEYS

    increment = client.register_script("return redis.call('incr', KEYS[1])")
    assert [increment([f"count{number}"]) for number in range(10)] == [1] * 10

    def double(transaction):
        count = int(transaction.get("count0"))
        transaction.multi()
        transaction.set("count0", 2 * count)

    client.transaction(double, "count0")
    assert client.get("count0") == "2"

    with client.pubsub() as subscriber:
        subscriber.subscribe("news")
        assert subscriber.get_message(timeout=60)["type"] == "subscribe"
        client.publish("news", "hello")
        assert subscriber.get_message(timeout=60)["data"] == "hello"


def test_the_layout_is_understood():
    cluster = connect("cluster")
    assert len(cluster.get_primaries()) == len(cluster.cluster_nodes()) == 3
    assert len(cluster.cluster_shards()) == 3
    assert cluster.cluster_info()["cluster_state"] == "ok"
    sentinel = redis.Sentinel([address("STANDALONE")])
    assert len(sentinel.discover_slaves("standalone")) == 1
    assert sentinel.slave_for("standalone").info()["role"] == "slave"


def test_each_client_outlives_a_node():
    clients = [connect(kind) for kind in ["cluster", "sentinel", "proxy"]]
    for client in clients:
        for key in KEYS:
            client.set(key, "before")
    os.kill(int(os.environ["DRUMLIN_VICTIM"]), signal.SIGKILL)
    deadline = time.monotonic() + 60
    for client in clients:
        left = list(KEYS)
        while left:
            try:
                assert client.get(left[-1]) == "before"
                assert client.append(left.pop(), "!") == 7
            except (redis.ConnectionError, redis.exceptions.ClusterDownError):
                assert time.monotonic() < deadline
