"""A ranking of players in each region, and one of the whole world.

Usage: python ranking.py [URL]
"""

import sys
from typing import cast

from redis import Redis

WORLD = "world"


def key(region: str) -> str:
    return f"example:ranking:{region}"


def record(redis: Redis, region: str, player: str, score: int) -> None:
    """Keeps the player's best score. Both rankings change together or not at all."""
    transaction = redis.pipeline()
    for ranking in (region, WORLD):
        transaction.zadd(key(ranking), {player: score}, gt=True)
    transaction.execute()


def places(redis: Redis, region: str, first: int, last: int) -> str:
    """The players at those places, counting from 1."""
    rows = redis.zrevrange(key(region), first - 1, last - 1, withscores=True)
    numbered = enumerate(cast(list[tuple[str, float]], rows), first)
    return ", ".join(f"{n}. {player} {score:.0f}" for n, (player, score) in numbered)


def neighbours(redis: Redis, region: str, player: str) -> str:
    """The player, and those just above and below."""
    ahead = redis.zrevrank(key(region), player)
    if not isinstance(ahead, int):
        return "unranked"
    return places(redis, region, max(ahead, 1), ahead + 2)


def main(url: str = "redis://localhost:6379") -> None:
    redis = Redis.from_url(url, decode_responses=True)
    for region, player, score in [
        ("north", "ada", 310),
        ("north", "bo", 450),
        ("south", "cy", 520),
        ("south", "di", 280),
        ("north", "ed", 120),
        ("north", "ada", 480),
        ("north", "bo", 90),
    ]:
        record(redis, region, player, score)

    for region in ("north", "south", WORLD):
        print(f"{region}:", places(redis, region, 1, 3))
    print("around di:", neighbours(redis, WORLD, "di"))


if __name__ == "__main__":
    main(*sys.argv[1:])
