"""Fixtures for a server on loopback that these tests may empty.

`cargo test` starts it, and passes its URL, with any password, in DRUMLIN_URL.
"""

import os

import pytest
import redis


@pytest.fixture
def url():
    url = os.environ["DRUMLIN_URL"]
    with redis.Redis.from_url(url) as client:
        client.flushall()
    return url


@pytest.fixture(params=[{}, {"protocol": 2}], ids=["default-resp3", "resp2"])
def options(request):
    return {"decode_responses": True} | request.param


@pytest.fixture
def client(url, options):
    with redis.Redis.from_url(url, **options) as client:
        yield client


@pytest.fixture
def subscriber(client):
    with client.pubsub() as subscriber:
        yield subscriber


@pytest.fixture
def receive(subscriber):
    """Waits for the subscriber's next message, as (type, channel, data)."""

    def receive():
        message = subscriber.get_message(timeout=60)
        assert message, "no message came"
        return message["type"], message["channel"], message["data"]

    return receive
