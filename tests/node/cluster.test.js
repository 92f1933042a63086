// ioredis against a cluster on loopback, with a namespace named after each `redis-mode`.
// `cargo test` starts it. It passes one node's addresses in DRUMLIN_STANDALONE, DRUMLIN_CLUSTER and
// DRUMLIN_PROXY, and in DRUMLIN_VICTIM the process of another, which the last test kills.

const assert = require("node:assert/strict");
const { once } = require("node:events");
const { after, describe, it } = require("node:test");
const { setTimeout } = require("node:timers/promises");

const Redis = require("ioredis");

function address(mode) {
  const [host, port] = process.env[`DRUMLIN_${mode}`].split(":");
  return { host, port: Number(port) };
}

const keys = Array.from({ length: 200 }, (_, number) => `key${number}`);

describe("a cluster", { timeout: 120_000 }, () => {
  const clients = {
    cluster: new Redis.Cluster([address("CLUSTER")]),
    sentinel: new Redis({
      sentinels: [address("STANDALONE")],
      name: "standalone",
      failoverDetector: true,
    }),
    proxy: new Redis(address("PROXY")),
  };
  for (const client of Object.values(clients)) client.on("error", () => {});

  after(() => Object.values(clients).forEach((client) => client.disconnect()));

  for (const [kind, client] of Object.entries(clients)) {
    it(`serves a ${kind} client`, async () => {
      await Promise.all(keys.map((key) => client.set(key, key)));
      const values = await Promise.all(keys.map((key) => client.get(key)));
      assert.deepEqual(values, keys);

      const results = await client.multi().incr("{a}1").incr("{a}2").exec();
      assert.deepEqual(results.flat(), [null, 1, null, 1]);
      const lua = "return redis.call('get', KEYS[1])";
      client.defineCommand("fetch", { numberOfKeys: 1, lua });
      for (const key of keys.slice(0, 10)) {
        assert.equal(await client.fetch(key), key);
      }

      const subscriber = client.duplicate();
      await subscriber.subscribe("news");
      const received = once(subscriber, "message");
      await client.publish("news", "hello");
      assert.deepEqual(await received, ["news", "hello"]);
      subscriber.disconnect();
    });
  }

  it("outlives a node", async () => {
    process.kill(Number(process.env.DRUMLIN_VICTIM), "SIGKILL");
    for (const client of Object.values(clients)) {
      for (const key of keys) {
        let value;
        while (!(value = await client.get(key).catch(() => setTimeout(100))));
        assert.equal(value, key);
        assert.equal(await client.set(key, "after"), "OK");
      }
    }
  });
});
