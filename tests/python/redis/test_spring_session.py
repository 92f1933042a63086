"""The commands that Spring Session's two Redis repositories send."""

import time

import pytest
import redis

SESSION = "spring:session:sessions:1"
# Its expiry announces the end of the session, whose hash outlives it for the listeners to read.
MARKER = "spring:session:sessions:expires:1"
INDEX = "spring:session:index:principal:ada"
FIELDS = {"creationTime": "1", "maxInactiveInterval": "1800", "sessionAttr:user": "ada"}


def test_the_default_repository_saves_renames_and_deletes(client):
    client.hset(SESSION, mapping=FIELDS)
    assert client.pexpireat(SESSION, int(time.time() + 1800) * 1000)
    assert client.exists(SESSION) == 1

    renamed = "spring:session:sessions:2"
    client.rename(SESSION, renamed)
    assert client.hgetall(renamed) == FIELDS
    assert 1700 < client.ttl(renamed) <= 1800
    assert client.delete(renamed) == 1
    # Spring ignores this error, which it knows by its text. redis-py drops the "ERR ".
    with pytest.raises(redis.ResponseError, match="^no such key$"):
        client.rename(renamed, SESSION)


@pytest.fixture
def indexed_session(client, subscriber, receive):
    """Starts the indexed repository, and saves a session."""
    setting = "notify-keyspace-events"
    before = client.config_get(setting)[setting]
    client.config_set(setting, before + "Egx")
    assert set(client.config_get(setting)[setting]) == set("Egx")
    subscriber.subscribe("__keyevent@0__:del", "__keyevent@0__:expired")
    subscriber.psubscribe("spring:session:event:0:created:*")
    assert [receive()[2] for _ in range(3)] == [1, 2, 3]

    client.hset(SESSION, mapping=FIELDS)
    client.sadd(INDEX, "1")
    assert client.append(MARKER, "") == 0
    assert client.expire(MARKER, 1800) and client.expire(SESSION, 2100)
    assert client.publish("spring:session:event:0:created:1", "delta") == 1
    assert receive() == ("pmessage", "spring:session:event:0:created:1", "delta")
    yield
    client.config_set(setting, before)


@pytest.mark.parametrize("is_touched", [False, True])
def test_the_end_of_an_idle_session_is_announced(
    client, receive, indexed_session, is_touched
):
    client.pexpire(MARKER, 1)
    # Spring touches the markers that are due, in case nothing else has noticed them.
    while is_touched and client.exists(MARKER):
        pass
    assert receive() == ("message", "__keyevent@0__:expired", MARKER)
    assert client.hgetall(SESSION) == FIELDS
    assert client.srem(INDEX, "1") == 1
    assert receive() == ("message", "__keyevent@0__:del", INDEX)


def test_a_session_without_a_limit_stays_until_it_is_deleted(
    client, receive, indexed_session
):
    assert client.persist(MARKER) and client.persist(SESSION)
    assert (client.get(MARKER), client.ttl(MARKER)) == ("", -1)
    assert client.smembers(INDEX) == {"1"}
    client.delete(MARKER)
    assert receive() == ("message", "__keyevent@0__:del", MARKER)
