// Every client, on each transport, subscribes and meets each overflow action.

import assert from "node:assert/strict";
import { test } from "node:test";

import { CLIENTS, connect, onEachTransport, subscriber } from "../support/client.js";
import { serve } from "../support/server.js";
import { range, until } from "../support/wait.js";

// Message 0 fills a window of one. Messages 1 to 19 then meet a lane that holds four.
const OUTCOMES = {
  REJECT_NEW: { received: [0, 1, 2, 3, 4], gap: { reason: "REJECTED", first: 5 } },
  DROP_OLDEST: { received: [0, 16, 17, 18, 19], gap: { reason: "DROPPED", first: 1 } },
  COALESCE: { received: [0, 19, 17, 18] },
  SNAPSHOT_ONLY: { received: [0, 19] },
  SPILL_TO_DISK: { received: range(0, 20) },
};

function policy(overflowAction) {
  return { topics: [overflowAction], overflowAction, maxQueuedMessagesPerClient: 4 };
}

async function overflow(server, client, topic) {
  await client.subscribe({ topic, window: 1 });
  await server.publish([0], { topic });
  const [first] = await client.got("topic-message");
  await server.publish(range(1, 20), { topic, keyOf: (n) => `key${n % 3}` });
  return first;
}

onEachTransport(CLIENTS, (options) => {
  test("subscribes, receives and unsubscribes", async (t) => {
    const server = await serve(t);
    const client = await connect(t, server.url, options);
    assert.equal(await client.transport(), options.transports[0]);

    client.emit("subscribe", { topic: "nothing" });
    const [error] = await client.got("error");
    assert.deepEqual([error.code, error.topic], ["UNKNOWN_TOPIC", "nothing"]);

    client.emit("subscribe", { topic: "news", token: null });
    assert.deepEqual(await client.got("subscribed"), [{ topic: "news", resumed: false }]);
    await server.publish([{ price: 42.5 }]);
    const [{ metadata, payload }] = await client.got("topic-message");
    const { messageId, seq, ...rest } = metadata;
    assert.deepEqual(payload, { price: 42.5 });
    assert.deepEqual(rest, { namespace: "/feed", topic: "news", ackRequired: false });
    assert.deepEqual([typeof messageId, typeof seq], ["string", "number"]);

    client.emit("unsubscribe", { topic: "news" });
    assert.deepEqual(await client.got("unsubscribed"), [{ topic: "news" }]);
    assert.deepEqual(await server.lanes(), []);
  });

  for (const [topic, { received, gap }] of Object.entries(OUTCOMES)) {
    test(topic, async (t) => {
      const server = await serve(t, policy(topic));
      const client = await connect(t, server.url, options);
      const first = await overflow(server, client, topic);
      client.ackAll();

      await client.got("topic-message", received.length);
      if (gap) await client.got("gap");
      await server.drained();
      assert.deepEqual(client.payloads, received);
      const gaps = gap
        ? [{ topic, count: 15, reason: gap.reason, seq: first.metadata.seq + gap.first }]
        : [];
      assert.deepEqual(client.bodies("gap"), gaps);
    });
  }

  test("DISCONNECT says why, and the client comes back by itself to a new lane", async (t) => {
    const server = await serve(t, { overflowAction: "DISCONNECT", maxQueuedMessagesPerClient: 4 });
    const client = await subscriber(t, server.url, options, { window: 1 });
    await overflow(server, client, "news");

    const [error] = await client.got("error");
    assert.equal(error.code, "SLOW_CONSUMER");
    await client.got("connect", 2);
    assert.equal((await client.subscribe()).resumed, false);
  });
});

for (const overflowAction of ["REJECT_NEW", "DROP_OLDEST"]) {
  test(`a client that stops reading meets ${overflowAction}, and one beside it loses nothing`, async (t) => {
    const server = await serve(t, { overflowAction }, { compressionEnabled: false });
    const fast = await subscriber(t, server.url, { transports: ["websocket"] });
    const stalled = await subscriber(t, server.url, { transports: ["websocket"] });
    const { ws } = stalled.socket.io.engine.transport;
    ws.pause();
    const payloads = range(0, 1000).map((n) => `${n}`.padEnd(10_000, "."));
    for (let start = 0; start < payloads.length; start += 20) {
      await server.publish(payloads.slice(start, start + 20));
      await fast.got("topic-message", start + 20);
    }
    assert.deepEqual([fast.payloads, fast.bodies("gap")], [payloads, []]);

    ws.resume();
    const lost = () => stalled.bodies("gap").reduce((sum, { count }) => sum + count, 0);
    await until(
      "messages and gaps to add up",
      () => stalled.payloads.length + lost() === payloads.length,
    );
    assert.ok(lost() > 500, `only ${lost()} were lost, so the backlog waited below the lane`);
    assert.equal(await server.metric("wsserver_messages_lost_total"), lost());
  });
}
