// Long streams arrive whole and in order, whatever the transport does meanwhile.

import assert from "node:assert/strict";
import { describe, test } from "node:test";

import {
  connect,
  NODE_CLIENTS,
  onEachTransport,
  PYTHON_CLIENTS,
  subscriber,
} from "../support/client.js";
import { isUpgrade, startProxy } from "../support/proxy.js";
import { serve } from "../support/server.js";
import { range, until } from "../support/wait.js";

const STREAM = range(0, 10_000);

async function assertWholeStream(server, client, payloads = STREAM) {
  await server.publish(payloads, { waitMs: 30_000 });
  await client.got("topic-message", payloads.length);
  assert.deepEqual(client.payloads, payloads);
  assert.deepEqual([client.bodies("gap"), client.bodies("disconnect")], [[], []]);
}

/** A proxy that holds the WebSocket back until the stream is under way, then shows it to `onUpgrade`. */
async function subscriberWithLateUpgrade(t, server, driver, onUpgrade = () => {}) {
  const admit = async (head, link) => {
    if (!isUpgrade(head)) return;
    await until("the stream to begin", () => received() >= 500);
    onUpgrade(link);
  };
  let received = () => 0;
  const proxy = await startProxy(t, server.port, { admit });
  const client = await subscriber(t, proxy.url, { driver });
  received = () => client.calls("topic-message").length;
  return client;
}

onEachTransport(NODE_CLIENTS, (options) => {
  test("10,000 messages by the waiting publish", async (t) => {
    const server = await serve(t);
    await assertWholeStream(server, await subscriber(t, server.url, options));
  });
});

for (const driver of NODE_CLIENTS) {
  describe(driver, () => {
    test("10,000 messages across an upgrade in mid-stream", async (t) => {
      const server = await serve(t);
      const client = await subscriberWithLateUpgrade(t, server, driver);
      let receivedAtUpgrade;
      client.socket.io.engine.on("upgrade", () => (receivedAtUpgrade = client.payloads.length));
      await assertWholeStream(server, client);
      assert.ok(
        receivedAtUpgrade >= 500 && receivedAtUpgrade < STREAM.length,
        `upgraded at ${receivedAtUpgrade}`,
      );
    });

    test("an upgrade that dies after its probe swallows nothing", async (t) => {
      const server = await serve(t);
      let probed = false;
      const client = await subscriberWithLateUpgrade(t, server, driver, (link) => {
        link.onServerData = (chunk) => {
          if (!chunk.includes("3probe")) return;
          probed = true;
          link.cut();
        };
      });
      await assertWholeStream(server, client, range(0, 2000));
      assert.deepEqual([probed, client.transport()], [true, "polling"]);
    });

    test("a subscribe during the upgrade waits for it when polling is not allowed", async (t) => {
      const server = await serve(t, { allowPolling: false });
      const client = await subscriber(t, server.url, { driver });
      await client.upgraded();
      await assertWholeStream(server, client, range(0, 10));
    });
  });
}

test("a client that only polls is refused a topic that does not allow it", async (t) => {
  const server = await serve(t, { allowPolling: false });
  const client = await connect(t, server.url, { transports: ["polling"] });
  const { error } = await client.request("subscribe", { topic: "news" });
  assert.equal(error.code, "TRANSPORT_REJECTED");
});

for (const driver of PYTHON_CLIENTS) {
  test(`${driver} never gets more packets in a poll than it accepts`, async (t) => {
    const server = await serve(t, { maxQueuedMessagesPerClient: 500 }, { pingIntervalMs: 50 });
    const client = await subscriber(t, server.url, { driver, transports: ["polling"] });
    await server.publish(range(0, 500));
    await client.got("topic-message", 500);
    assert.deepEqual(
      client.payloads.sort((a, b) => a - b),
      range(0, 500),
    );
    assert.deepEqual(client.bodies("disconnect"), []);
  });
}

onEachTransport(["socket.io-client 2", "socket.io-client 4"], (options) => {
  test("a backlog on a slow link that still moves causes no ping timeout", async (t) => {
    // The backlog takes six seconds to cross, which is twice what either end waits for a heartbeat.
    const server = await serve(
      t,
      { maxQueuedMessagesPerClient: 1000, maxQueuedBytesPerClient: 8_000_000 },
      { pingIntervalMs: 500, pingTimeoutMs: 2500, compressionEnabled: false },
    );
    const proxy = await startProxy(t, server.port, { bytesPerSecond: 1_000_000 });
    const client = await subscriber(t, proxy.url, options);
    await assertWholeStream(
      server,
      client,
      range(0, 600).map((n) => `${n}`.padEnd(10_000, ".")),
    );
  });
});
