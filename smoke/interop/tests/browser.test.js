// What only a real browser shows: origins, credentials and compression.

import assert from "node:assert/strict";
import { test } from "node:test";

import { subscriber, TRANSPORTS } from "../support/client.js";
import { openPage } from "../support/drivers.js";
import { startProxy } from "../support/proxy.js";
import { serve, TOKENS } from "../support/server.js";
import { range } from "../support/wait.js";

async function connects(page, url, options) {
  return page.evaluate(
    (args) =>
      new Promise((resolve) => {
        const socket = globalThis.io(...args);
        socket.on("connect", () => resolve(true)).on("connect_error", () => resolve(false));
      }),
    [url, { reconnection: false, forceNew: true, ...options }],
  );
}

for (const transport of TRANSPORTS) {
  test(`a page on another host needs its origin listed, on ${transport}`, async (t) => {
    const page = await openPage(t, { host: "app.localhost" });
    const options = { transports: [transport] };
    const strict = await serve(t, {}, { origin: "https://app.example" });
    assert.equal(await connects(page, strict.url, options), false);
    await strict.program.printed(/origin/);

    const open = await serve(t, {}, { origin: new URL(page.url()).origin });
    assert.equal(await connects(page, open.url, options), true);
  });
}

test("a page on another port may send credentials and an Authorization header", async (t) => {
  const server = await serve(t, {}, TOKENS);
  const extraHeaders = { Authorization: "Bearer secret-token" };
  const client = await subscriber(t, server.url, {
    driver: "Chromium",
    withCredentials: true,
    extraHeaders,
  });
  await client.upgraded();
  await server.publish(["hello"]);
  assert.equal((await client.got("topic-message"))[0].payload, "hello");
});

for (const compressionEnabled of [true, false]) {
  test(`large text ${compressionEnabled ? "is" : "is not"} compressed`, async (t) => {
    const server = await serve(t, {}, { compressionEnabled });
    const proxy = await startProxy(t, server.port);
    const client = await subscriber(t, proxy.url, {
      driver: "Chromium",
      transports: ["websocket"],
    });
    const payloads = range(0, 20).map((n) => (n % 2 ? `small ${n}` : `${n} 😀 `.repeat(5000)));
    await server.publish(payloads);
    await client.got("topic-message", payloads.length);

    assert.deepEqual(client.payloads, payloads);
    const ratio = proxy.bytesToClients / Buffer.byteLength(payloads.join(""));
    assert.ok(
      compressionEnabled ? ratio < 0.1 : ratio > 1,
      `the wire carried ${ratio} of the text`,
    );
  });
}
