"""Counts in many records with the official client until its input ends, and fails on any error.

`cargo test` gives it a node's host and port, and changes the cluster meanwhile.
"""

import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import aerospike

THREADS = 4
KEYS = 100

# The default second is too short for a busy machine. With no retries, every failure shows.
strict = {"total_timeout": 30_000, "max_retries": 0}
client = aerospike.client(
    {
        "hosts": [(sys.argv[1], int(sys.argv[2]))],
        "cluster_name": "test",
        "connect_timeout": 30_000,
        "policies": dict.fromkeys(["read", "write", "operate"], strict),
    }
)
stop = threading.Event()


def count(thread):
    calls = 0
    while not stop.is_set():
        key = ("test", "python", thread * KEYS + calls % KEYS)
        client.increment(key, "n", 1)
        assert client.get(key)[2] == {"n": calls // KEYS + 1}
        calls += 1
        time.sleep(0.005)
    return calls


with ThreadPoolExecutor(THREADS) as pool:
    counts = pool.map(count, range(THREADS))
    print("ready", flush=True)
    sys.stdin.read()
    stop.set()
    print(sum(counts))
