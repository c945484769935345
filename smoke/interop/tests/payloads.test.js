// What goes in comes out: awkward text, big numbers, binary, and plain events.

import assert from "node:assert/strict";
import { test } from "node:test";

import { CLIENTS, connect, onEachTransport, subscriber } from "../support/client.js";
import { RELIABLE, serve, serveEcho } from "../support/server.js";
import { range, until } from "../support/wait.js";

const TEXTS = [
  "😀 👩‍👩‍👧 𝄞",
  "é ÿ Ā 中文",
  "lone \ud83d high, lone \ude00 low",
  "nul \0",
  "record \x1e separator",
  'line \n \u2028 "quote" \\ 12:34',
  "",
];
const ALL_BYTES = Buffer.from(range(0, 256));

onEachTransport(CLIENTS, (options) => {
  test("text and binary survive in both directions", async (t) => {
    const server = await serve(t, { ...RELIABLE, allowClientPublish: true });
    const client = await subscriber(t, server.url, options);
    client.ackAll();
    await server.publish(TEXTS);
    await server.drained();

    const large = "😀 compressible ".repeat(10_000);
    const fromClient = [
      ...TEXTS,
      large,
      null,
      ALL_BYTES,
      { name: "😀", parts: [ALL_BYTES, Buffer.of(30)] },
    ];
    for (const payload of fromClient) {
      const { messageId } = await client.request("publish", { topic: "news", payload });
      assert.equal(typeof messageId, "string");
      await server.drained();
    }
    assert.deepEqual(client.payloads, [...TEXTS, ...fromClient]);
  });
});

onEachTransport(["socket.io-client 2", "socket.io-client 4"], (options) => {
  test("big integers, key order and number spelling arrive byte for byte", async (t) => {
    const server = await serve(t);
    const client = await subscriber(t, server.url, options);
    const packets = [];
    client.socket.io.engine.on("data", (text) => packets.push(text));

    const payload = '{"z":123456789012345678901234567890,"a":9007199254740993,"2":1.10,"1":1E+400}';
    await server.post(`{"namespace":"/feed","topic":"news","payload":${payload}}`);
    await until("the packet", () => packets.some((text) => text.includes("topic-message")));
    assert.ok(
      packets.some((text) => text.includes(`"payload":${payload}`)),
      packets.join("\n"),
    );
  });

  test("a burst of text and binary keeps its order", async (t) => {
    const server = await serve(t, { allowClientPublish: true, maxQueuedMessagesPerClient: 200 });
    const client = await subscriber(t, server.url, options);
    const publisher = await connect(t, server.url, options);
    const payloads = range(0, 100).map((n) => (n % 3 ? `😀${n}` : Buffer.of(n, 255, 0)));
    for (const payload of payloads) publisher.emit("publish", { topic: "news", payload });
    await client.got("topic-message", payloads.length);
    assert.deepEqual(client.payloads, payloads);
  });

  test("the echo example returns plain events and callbacks", async (t) => {
    const args = [1, "😀", { nested: [ALL_BYTES] }, Buffer.of(1, 2)];
    const client = await connect(t, `${await serveEcho(t)}/custom`, {
      ...options,
      events: ["auth", "message-back"],
    });
    assert.deepEqual(await client.got("auth"), [{}]);

    client.emit("message", ...args);
    await client.got("message-back");
    assert.deepEqual(client.calls("message-back"), [args]);
    assert.deepEqual(await client.call("message-with-ack", ...args), args);
  });
});
