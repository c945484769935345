// A durable consumer outlives its server, on disk and in Redis.

import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { subscriber } from "../support/client.js";
import { freePort, newFolder, Program } from "../support/process.js";
import { RELIABLE, serve } from "../support/server.js";
import { range } from "../support/wait.js";

const DURABLE = { ...RELIABLE, durable: true };
const CONSUMER = { consumer: "till" };

async function startRedis(t) {
  const port = await freePort();
  const args = ["--bind", "127.0.0.1", "--port", `${port}`, "--save", ""];
  await new Program(t, "redis-server", args, { cwd: newFolder() }).printed(/Ready to accept/);
  return `redis://127.0.0.1:${port}`;
}

for (const driver of ["socket.io-client 2", "socket.io-client 4", "python-socketio Client"]) {
  describe(driver, () => {
    test("gets all that it had not acknowledged after kill -9", async (t) => {
      const settings = { durablePath: newFolder() };
      const server = await serve(t, DURABLE, settings);
      const client = await subscriber(t, server.url, { driver }, CONSUMER);
      await server.publish(range(0, 20));
      await client.got("topic-message");

      await server.program.stop("SIGKILL");
      await serve(t, DURABLE, { ...settings, port: server.port });
      await client.got("connect", 2);
      client.on("topic-message", (message) => client.ack(message));
      assert.equal((await client.subscribe(CONSUMER)).resumed, true);
      const [first, again] = await client.got("topic-message", 21);
      assert.deepEqual(again, first);
      assert.deepEqual(client.payloads.slice(1), range(0, 20));
    });

    test("resumes on another node of a cluster", async (t) => {
      const settings = { cluster: { redisUrl: await startRedis(t) } };
      const [one, other] = [await serve(t, DURABLE, settings), await serve(t, DURABLE, settings)];
      const before = await subscriber(t, one.url, { driver }, CONSUMER);
      await other.publish(range(0, 20));
      const [first] = await before.got("topic-message");

      await one.program.stop("SIGKILL");
      const after = await subscriber(t, other.url, { driver }, CONSUMER);
      assert.deepEqual(await after.got("topic-message"), [first]);
      after.ackAll();
      await after.got("topic-message", 20);
      assert.deepEqual(after.payloads, range(0, 20));
    });
  });
}
