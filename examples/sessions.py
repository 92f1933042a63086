"""Web sessions that end after half an hour without a request.

Usage: python sessions.py [URL]
"""

import secrets
import sys
from datetime import timedelta

from redis import Redis
from redis.client import Pipeline

IDLE_LIMIT = timedelta(minutes=30)


def key(token: str) -> str:
    return f"example:session:{token}"


def log_in(redis: Redis, user: str) -> str:
    token = secrets.token_urlsafe()
    # One transaction, so that no crash can leave a session without its TTL.
    transaction = redis.pipeline()
    transaction.hset(key(token), "user", user)
    transaction.expire(key(token), IDLE_LIMIT)
    transaction.execute()
    return token


def load(redis: Redis, token: str) -> dict[str, str]:
    """The session's fields, or none if it has ended. Loading it keeps it alive."""
    transaction = redis.pipeline()
    transaction.hgetall(key(token))
    transaction.expire(key(token), IDLE_LIMIT)
    fields, _ = transaction.execute()
    return dict(fields)


def update(redis: Redis, token: str, field: str, value: str) -> bool:
    """Sets a field, unless the session has ended: a bare HSET would revive it."""

    def attempt(transaction: Pipeline) -> None:
        if transaction.exists(key(token)):
            transaction.multi()
            transaction.hset(key(token), field, value)

    # The key is watched, and the attempt repeated if it changes meanwhile.
    return bool(redis.transaction(attempt, key(token)))


def log_out(redis: Redis, token: str) -> None:
    redis.delete(key(token))


def main(url: str = "redis://localhost:6379") -> None:
    redis = Redis.from_url(url, decode_responses=True)
    token = log_in(redis, "ada")
    print("updated:", update(redis, token, "theme", "dark"))
    print("session:", load(redis, token))
    print("minutes left:", round(redis.ttl(key(token)) / 60))

    log_out(redis, token)
    print("updated after logging out:", update(redis, token, "theme", "light"))
    print("session:", load(redis, token))


if __name__ == "__main__":
    main(*sys.argv[1:])
