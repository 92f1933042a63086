// What ioredis does on an application's behalf, against a server that these tests may empty.
// `cargo test` starts it, and passes its URL, with any password, in DRUMLIN_URL.

const assert = require("node:assert/strict");
const { once } = require("node:events");
const { afterEach, beforeEach, describe, it } = require("node:test");

const Redis = require("ioredis");

for (const [protocol, options] of [
  [3, {}],
  [2, { protocol: 2 }],
]) {
  describe(`RESP${protocol}`, { timeout: 60_000 }, () => {
    let redis, other;

    beforeEach(async () => {
      redis = new Redis(process.env.DRUMLIN_URL, options);
      other = redis.duplicate();
      await Promise.all([once(redis, "ready"), once(other, "ready")]);
      await redis.flushall();
    });

    afterEach(() => Promise.all([redis.quit(), other.quit()]));

    it("agrees on the protocol and names the library", async () => {
      const info = await redis.client("INFO");
      assert.match(info, new RegExp(` resp=${protocol} lib-name=ioredis`));
    });

    it("gives the usual values", async () => {
      const bytes = Buffer.from([0, 13, 10, 255]);
      assert.equal(await redis.set("bytes", bytes, "EX", 1000), "OK");
      assert.deepEqual(await redis.mgetBuffer("bytes", "no"), [bytes, null]);
      await redis.hset("hash", { a: 1, b: 2 });
      assert.deepEqual(await redis.hgetall("hash"), { a: "1", b: "2" });
      await redis.zadd("zset", 1.5, "a");
      const scores = await redis.zrange("zset", 0, -1, "WITHSCORES");
      assert.deepEqual(scores, ["a", "1.5"]);
      await assert.rejects(redis.lpush("hash", "a"), /WRONGTYPE/);
    });

    for (const batch of ["pipeline", "multi"]) {
      it(`goes on after an error in a ${batch}`, async () => {
        const commands = redis[batch]().set("n", 1).lpop("n").incr("n");
        const [set, [error], incr] = await commands.exec();
        assert.deepEqual([set[1], incr[1]], ["OK", 2]);
        assert.match(error.message, /^WRONGTYPE/);
      });
    }

    it("fails a transaction whose watched key has changed", async () => {
      await redis.watch("key");
      await other.set("key", "theirs");
      assert.equal(await redis.multi().set("key", "ours").exec(), null);
    });

    it("runs a script by its hash", async () => {
      const lua = "return redis.call('INCRBY', KEYS[1], ARGV[1])";
      redis.defineCommand("add", { numberOfKeys: 1, lua });
      assert.deepEqual(
        [await redis.add("n", 2), await redis.add("n", 3)],
        [2, 5],
      );
    });

    it("streams a scan", async () => {
      const keys = Array.from({ length: 500 }, (_, number) => `key:${number}`);
      await Promise.all(keys.map((key) => redis.set(key, "")));
      const steps = await redis.scanStream({ match: "key:*" }).toArray();
      assert.deepEqual(new Set(steps.flat()), new Set(keys));
    });

    it("is woken from a blocking pop", async () => {
      const pop = other.blpop("jobs", 0);
      while (!(await redis.info("clients")).includes("blocked_clients:1"));
      await redis.rpush("jobs", "job");
      assert.deepEqual(await pop, ["jobs", "job"]);
    });

    it("gets what is published", async () => {
      await other.psubscribe("n*");
      const message = once(other, "pmessage");
      assert.equal(await redis.publish("news", "hello"), 1);
      assert.deepEqual(await message, ["n*", "news", "hello"]);
    });

    it("returns to its database after losing the connection", async () => {
      await redis.select(2);
      await redis.set("key", "value");
      const back = once(redis, "ready");
      await other.client("KILL", "ID", await redis.client("ID"));
      await back;
      assert.equal(await redis.get("key"), "value");
    });
  });
}
