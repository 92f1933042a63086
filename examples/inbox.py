"""Offline messages: keep them until the user's device says that it has them.

Usage: python inbox.py [URL]
"""

import json
import sys
import uuid
from datetime import timedelta
from typing import cast

from redis import Redis

KEPT_FOR = timedelta(days=7)


class Inbox:
    def __init__(self, redis: Redis, user: str) -> None:
        self.redis = redis
        self.key = f"example:inbox:{user}"

    def push(self, text: str) -> None:
        # The id tells apart two messages with the same text.
        message = json.dumps({"id": uuid.uuid4().hex, "text": text})
        transaction = self.redis.pipeline()
        transaction.rpush(self.key, message)
        transaction.expire(self.key, KEPT_FOR)
        transaction.execute()

    def read(self, limit: int = 100) -> list[str]:
        """The oldest messages. They stay, so a delivery that fails loses nothing."""
        return cast(list[str], self.redis.lrange(self.key, 0, limit - 1))

    def acknowledge(self, messages: list[str]) -> None:
        """Removes exactly these messages.

        DEL would lose any pushed since the read. LTRIM would keep those, but lose
        them if the acknowledgement were repeated or came from two devices.
        """
        transaction = self.redis.pipeline()
        for message in messages:
            transaction.lrem(self.key, 1, message)
        transaction.execute()


def deliver(inbox: Inbox) -> list[str]:
    messages = inbox.read()
    print("delivered:", [json.loads(message)["text"] for message in messages])
    return messages


def main(url: str = "redis://localhost:6379") -> None:
    inbox = Inbox(Redis.from_url(url, decode_responses=True), "ada")
    inbox.push("Lunch?")
    inbox.push("Are you there?")

    delivered = deliver(inbox)
    inbox.push("Are you there?")  # Arrives between the read and its acknowledgement,
    inbox.acknowledge(delivered)
    inbox.acknowledge(delivered)  # which the device then sends again.

    inbox.acknowledge(deliver(inbox))
    deliver(inbox)


if __name__ == "__main__":
    main(*sys.argv[1:])
