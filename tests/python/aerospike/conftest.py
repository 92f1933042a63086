"""Fixtures for a node on loopback whose namespace `test` has the default settings.

`cargo test` starts that node and passes its port in DRUMLIN_PORT.
"""

import os
import uuid

import aerospike
import pytest


@pytest.fixture(scope="session")
def config(tmp_path_factory):
    # The default second is too short for an unoptimised server on a busy machine.
    patient = {"total_timeout": 30_000}
    commands = ["read", "write", "operate", "remove", "apply", "batch"]
    return {
        "hosts": [("127.0.0.1", int(os.environ["DRUMLIN_PORT"]))],
        # Where the client copies each UDF that it tries to register.
        "lua": {"user_path": str(tmp_path_factory.mktemp("lua"))},
        "connect_timeout": 30_000,
        "policies": {"info": {"timeout": 30_000}} | dict.fromkeys(commands, patient),
    }


@pytest.fixture(scope="session")
def client(config):
    client = aerospike.client(config)
    yield client
    client.close()


@pytest.fixture
def key():
    """A key that no record has."""
    return ("test", "python", uuid.uuid4().hex)


@pytest.fixture
def stored(client, key):
    """The key of a record at generation 1 that holds {"n": 1, "s": "x"}."""
    client.put(key, {"n": 1, "s": "x"})
    return key
