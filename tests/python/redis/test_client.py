"""What redis-py does on an application's behalf."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlparse

import pytest
import redis
import redis.asyncio


def test_the_handshake_agrees_on_the_protocol_and_names_the_library(client, options):
    info = client.client_info()
    assert int(info["resp"]) == options.get("protocol", 3)
    assert info["lib-name"].startswith("redis-py")
    assert client.info()["redis_version"].startswith("7.4.")


def test_the_url_chooses_the_database(client, url, options):
    with redis.Redis.from_url(f"{url}/3", client_name="other", **options) as other:
        other.set("key", "value")
        assert other.client_getname() == "other"
    assert client.get("key") is None
    assert client.info("keyspace")["db3"]["keys"] == 1


@pytest.mark.parametrize("password", [None, "wrong"])
def test_a_password_is_needed_only_if_one_is_set(url, options, password):
    server = urlparse(url)
    stranger = redis.Redis(
        server.hostname, server.port, password=password, retry=None, **options
    )
    if server.password:
        with pytest.raises(redis.AuthenticationError):
            stranger.get("key")
    elif not password:
        assert stranger.get("key") is None


def test_replies_become_the_usual_python_values(client):
    assert client.set("string", "é", ex=1000) is True
    assert client.set("string", "other", nx=True) is None
    assert client.mget("string", "missing") == ["é", None]
    assert client.incrbyfloat("number", 0.1) == 0.1
    client.hset("hash", mapping={"a": 1, "b": 2})
    assert client.hgetall("hash") == {"a": "1", "b": "2"}
    client.sadd("set", "a", "b")
    assert client.smembers("set") == {"a", "b"}
    client.zadd("zset", {"a": 1.5, "b": float("inf")})
    scores = client.zrange("zset", 0, -1, withscores=True)
    assert dict(scores) == {"a": 1.5, "b": float("inf")}
    with pytest.raises(redis.ResponseError, match="^WRONGTYPE"):
        client.lpush("hash", "a")


@pytest.mark.parametrize("transaction", [False, True])
def test_a_pipeline_sees_its_own_writes_and_goes_on_after_an_error(client, transaction):
    pipeline = client.pipeline(transaction=transaction)
    for number in range(500):
        pipeline.rpush("list", f"{number:0100}")
    pipeline.incr("list").lindex("list", -1)
    *lengths, error, last = pipeline.execute(raise_on_error=False)
    assert lengths == list(range(1, 501))
    assert isinstance(error, redis.ResponseError)
    assert int(last) == 499


def test_a_transaction_with_a_malformed_command_does_nothing(client):
    with pytest.raises(redis.ResponseError, match="wrong number of arguments"):
        client.pipeline().set("key", 1).execute_command("GET").execute()
    assert client.exists("key") == 0


def test_a_change_to_a_watched_key_fails_the_transaction(client):
    with client.pipeline() as transaction:
        transaction.watch("key")
        client.set("key", "theirs")
        transaction.multi()
        with pytest.raises(redis.WatchError):
            transaction.set("key", "ours").execute()
    assert client.get("key") == "theirs"


def in_four_threads(task):
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: task(), range(60)))


def test_optimistic_transactions_lose_no_update(client):
    def add_one(transaction):
        count = int(transaction.get("count") or 0)
        transaction.multi()
        transaction.set("count", count + 1)

    in_four_threads(lambda: client.transaction(add_one, "count"))
    assert client.get("count") == "60"


def test_a_lock_loses_no_update(client):
    def add_one():
        with client.lock("lock", timeout=60, sleep=0.005):
            client.set("count", int(client.get("count") or 0) + 1)

    in_four_threads(add_one)
    assert client.get("count") == "60"


def test_only_its_owner_extends_or_releases_a_lock(client):
    lock = client.lock("lock", timeout=100)
    assert lock.acquire()
    assert not client.lock("lock").acquire(blocking=False)
    lock.extend(1000)
    assert 1000 < client.ttl("lock") <= 1100
    client.set("lock", "another's token")
    with pytest.raises(redis.exceptions.LockNotOwnedError):
        lock.release()


def test_a_script_is_loaded_again_when_the_server_has_forgotten_it(client):
    add = client.register_script("return redis.call('INCRBY', KEYS[1], ARGV[1])")
    assert add(["count"], [2]) == 2
    client.script_flush()
    assert add(["count"], [3]) == 5


def test_scan_iterators_find_everything(client):
    names = {f"{number:040}": number for number in range(1000)}
    client.mset(names)
    client.hset("hash", mapping=names)
    client.sadd("set", *names)
    client.zadd("zset", names)
    assert set(client.scan_iter(match="0*")) == set(names)
    assert list(client.scan_iter(_type="zset", count=100)) == ["zset"]
    assert {field: int(value) for field, value in client.hscan_iter("hash")} == names
    assert set(client.sscan_iter("set")) == set(names)
    assert dict(client.zscan_iter("zset")) == names


def test_subscribers_get_messages_by_channel_and_by_pattern(
    client, subscriber, receive
):
    subscriber.subscribe("news")
    subscriber.psubscribe("n*")
    assert [receive(), receive()] == [("subscribe", "news", 1), ("psubscribe", "n*", 2)]
    assert client.publish("news", "hello") == 2
    assert [receive(), receive()] == [
        ("message", "news", "hello"),
        ("pmessage", "news", "hello"),
    ]
    subscriber.unsubscribe()
    assert receive() == ("unsubscribe", "news", 1)
    assert client.publish("news", "again") == 1


def test_the_asyncio_client_is_woken_from_a_blocking_pop(url, options):
    async def pop_and_push():
        async with redis.asyncio.Redis.from_url(url, **options) as client:
            pop = asyncio.create_task(client.blpop(["jobs"], timeout=60))
            while (await client.info("clients"))["blocked_clients"] == 0:
                assert not pop.done()
                await asyncio.sleep(0.01)
            await client.rpush("jobs", "job")
            return await pop

    assert list(asyncio.run(pop_and_push())) == ["jobs", "job"]


def test_the_command_table_gives_the_keys_that_a_cluster_client_routes_by(client):
    mset = client.command()["mset"]
    assert (mset["first_key_pos"], mset["last_key_pos"], mset["step_count"]) == (
        1,
        -1,
        2,
    )
    assert client.command_getkeys("ZUNIONSTORE", "to", 2, "a", "b") == ["to", "a", "b"]
