// Acknowledgements, retries, windows and control requests.

import assert from "node:assert/strict";
import { test } from "node:test";

import { CLIENTS, onEachTransport, subscriber } from "../support/client.js";
import { RELIABLE, serve } from "../support/server.js";
import { range, sleep } from "../support/wait.js";

onEachTransport(CLIENTS, (options) => {
  test("each ack brings the next message, and a pause holds it back", async (t) => {
    const server = await serve(t, RELIABLE);
    const client = await subscriber(t, server.url, options);
    await server.publish(range(0, 5));
    const [first] = await client.got("topic-message");
    assert.equal(first.metadata.ackRequired, true);

    const paused = await client.request("control", { topic: "news", action: "pause" });
    assert.deepEqual(paused, { topic: "news", action: "pause", window: 1, paused: true });
    client.ackAll();
    await server.metricReaches("wsserver_messages_delivered_total", 1);
    assert.equal((await server.lanes())[0].inFlight, 0);

    client.emit("control", { action: "resume" });
    await server.drained();
    assert.deepEqual(client.payloads, range(0, 5));
  });

  test("an unacknowledged message is retried, then given up with a gap", async (t) => {
    // A 2.x client proves that it is alive only by its own pings.
    const server = await serve(
      t,
      { ...RELIABLE, ackTimeoutMs: 100, maxRetries: 2 },
      { pingIntervalMs: 300 },
    );
    const client = await subscriber(t, server.url, options);
    await server.publish(["ignored"]);

    const [gap] = await client.got("gap");
    const [first, ...retries] = await client.got("topic-message", 3);
    assert.deepEqual(retries, [first, first]);
    assert.deepEqual(gap, {
      topic: "news",
      count: 1,
      reason: "RETRY_EXHAUSTED",
      seq: first.metadata.seq,
    });
  });
});

test("a slow client that acknowledges in order sees no duplicate", async (t) => {
  const ackTimeoutMs = 1000;
  const server = await serve(t, { ...RELIABLE, ackTimeoutMs, maxInFlight: 64 });
  const client = await subscriber(t, server.url);
  await server.publish(range(0, 64));
  for (const message of await client.got("topic-message", 64)) {
    await sleep((5 * ackTimeoutMs) / 64);
    client.ack(message);
  }
  await server.drained();
  assert.deepEqual(client.payloads, range(0, 64));
});

test("a client that sticks on one message gets only that one again", async (t) => {
  const server = await serve(t, { ...RELIABLE, ackTimeoutMs: 1000, maxInFlight: 64 });
  const client = await subscriber(t, server.url);
  client.on("topic-message", (message) => message.payload === 7 || client.ack(message));
  await server.publish(range(0, 64));
  await client.got("topic-message", 66);
  assert.deepEqual(client.payloads, [...range(0, 64), 7, 7]);
});

test("a window can be changed, retransmitted and acknowledged at once", async (t) => {
  const server = await serve(t, { ...RELIABLE, maxInFlight: 8 });
  const client = await subscriber(t, server.url, {}, { window: 2 });
  await server.publish(range(0, 6));
  await client.got("topic-message", 2);

  client.emit("control", { topic: "news", action: "retransmit" });
  await client.got("topic-message", 4);
  const answer = await client.request("control", { topic: "news", action: "window", window: 100 });
  assert.equal(answer.window, 8);
  client.ack((await client.got("topic-message", 8)).at(-1), { cumulative: true });
  await server.drained();
  assert.deepEqual(client.payloads, [0, 1, ...range(0, 6)]);
});
