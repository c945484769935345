// Recovery by the stock client's session and by a consumer name, and the move to a successor.

import assert from "node:assert/strict";
import { test } from "node:test";

import {
  CLIENTS,
  connect,
  dial,
  NODE_CLIENTS,
  onEachTransport,
  subscriber,
} from "../support/client.js";
import { startProxy } from "../support/proxy.js";
import { RELIABLE, serve, TOKENS } from "../support/server.js";
import { range, sleep, until } from "../support/wait.js";

/** Keeps the client off the server while `meanwhile` runs, and waits for its return. */
async function outage(proxy, client, meanwhile) {
  const connections = client.calls("connect").length;
  proxy.refusing = true;
  proxy.cut();
  await client.got("disconnect", connections);
  await meanwhile();
  proxy.refusing = false;
  await client.got("connect", connections + 1);
}

onEachTransport(["socket.io-client 4", "Chromium"], (options) => {
  test("a cut before the first message loses nothing", async (t) => {
    const server = await serve(t, RELIABLE);
    const proxy = await startProxy(t, server.port);
    const client = await subscriber(t, proxy.url, options);
    client.ackAll();
    await outage(proxy, client, () => server.publish(range(0, 10)));
    await server.drained();
    assert.deepEqual(client.payloads, range(0, 10));
  });
});

onEachTransport(["socket.io-client 4"], (options) => {
  test("a recovered lane keeps its id, and takes an ack for an earlier send", async (t) => {
    const server = await serve(t, RELIABLE);
    const proxy = await startProxy(t, server.port);
    const client = await subscriber(t, proxy.url, options);
    const { id } = client.socket;
    await server.publish(["first", "second"]);
    const [first] = await client.got("topic-message");

    // The client buffers this ack, and sends it once it is back.
    await outage(proxy, client, () => client.ack(first));
    assert.deepEqual([client.socket.recovered, client.socket.id], [true, id]);
    await until("the second message", () => client.payloads.includes("second"));
    assert.equal((await client.subscribe()).resumed, true);
  });

  test("best-effort messages that died in transit become a gap with no count", async (t) => {
    const server = await serve(t);
    const proxy = await startProxy(t, server.port);
    const client = await subscriber(t, proxy.url, options);
    await server.publish(["arrives"]);
    await client.got("topic-message");
    proxy.blackhole();
    await server.publish(["may die"]);
    await outage(proxy, client, () => {});
    await server.publish(["after"]);

    await until("the last message", () => client.payloads.includes("after"));
    assert.deepEqual(
      client.bodies("gap").map(({ reason, count }) => [reason, count]),
      [["RECONNECT", null]],
    );
  });

  test("a deliberate disconnect ends the lanes at once", async (t) => {
    const server = await serve(t, RELIABLE);
    const client = await subscriber(t, server.url, options);
    client.socket.disconnect();
    await server.metricReaches("wsserver_lane_count", 0);
    client.socket.connect();
    await client.got("connect", 2);
    assert.ok(!client.socket.recovered);
  });
});

test("a newer connection takes a consumer over", async (t) => {
  const server = await serve(t, RELIABLE);
  const older = await subscriber(t, server.url, {}, { consumer: "till" });
  await server.publish(["unacknowledged"]);
  await older.got("topic-message");

  const newer = await subscriber(t, server.url, {}, { consumer: "till" });
  assert.equal((await older.got("error"))[0].code, "CONSUMER_REPLACED");
  assert.deepEqual(await newer.got("topic-message"), older.bodies("topic-message"));
});

onEachTransport(CLIENTS, (options) => {
  test("a named consumer resumes after a cut", async (t) => {
    const server = await serve(t, RELIABLE);
    const proxy = await startProxy(t, server.port);
    const client = await subscriber(t, proxy.url, options, { consumer: "till" });
    await server.publish([0]);
    await client.got("topic-message");

    await outage(proxy, client, () => server.publish([1, 2]));
    assert.equal((await client.subscribe({ consumer: "till" })).resumed, true);
    await client.got("topic-message", 2);
    client.ackAll();
    await server.drained();
    assert.deepEqual(client.payloads, [0, 0, 1, 2]);
  });

  test("after SIGTERM it gets what was queued, then finds the successor by itself", async (t) => {
    const server = await serve(t, RELIABLE, { shutdownDrainMs: 20_000 });
    const client = await subscriber(t, server.url, options);
    await server.publish(range(0, 20));
    await client.got("topic-message");

    const stopped = server.program.stop("SIGTERM");
    client.ackAll();
    assert.equal(await stopped, 0);
    assert.deepEqual(client.payloads, range(0, 20));

    const successor = await serve(t, RELIABLE, { port: server.port });
    await client.got("connect", 2);
    assert.equal((await client.subscribe()).resumed, false);
    await successor.publish(["again"]);
    assert.equal((await client.got("topic-message", 21)).at(-1).payload, "again");
  });
});

test("a stalled client and an open poll do not hold up SIGTERM past the drain time", async (t) => {
  const server = await serve(t, RELIABLE, { shutdownDrainMs: 500 });
  const stalled = await subscriber(t, server.url);
  const polling = await connect(t, server.url, { transports: ["polling"] });
  await server.publish(range(0, 5));

  const stopped = server.program.stop("SIGTERM");
  await until("the server to end", () => server.program.child.exitCode !== null, 5000);
  assert.equal(await stopped, 0);
  await serve(t, RELIABLE, { port: server.port });
  await Promise.all([stalled.got("connect", 2), polling.got("connect", 2)]);
});

test("a protected lane waits for its token, and then for the upgrade", async (t) => {
  const server = await serve(t, { ...RELIABLE, allowPolling: false }, TOKENS);
  const proxy = await startProxy(t, server.port);
  const client = await subscriber(t, proxy.url, {}, { token: "secret-token" });
  await outage(proxy, client, () => server.publish(["secret"]));
  await client.upgraded();
  assert.equal((await client.request("subscribe", { topic: "news" })).error.code, "AUTH_REJECTED");
  assert.deepEqual([client.socket.recovered, client.payloads], [true, []]);

  assert.equal((await client.subscribe({ token: "secret-token" })).resumed, true);
  assert.equal((await client.got("topic-message"))[0].payload, "secret");
});

test("two namespaces recover before their old connection is seen to be dead", async (t) => {
  const server = await serve(t, [RELIABLE, { ...RELIABLE, namespace: "/other" }]);
  const proxy = await startProxy(t, server.port);
  const client = await subscriber(t, proxy.url, { transports: ["websocket"] });
  const other = client.socket.io.socket("/other");
  t.after(() => other.close());
  await other.emitWithAck("subscribe", { topic: "news" });
  let message;
  other.on("topic-message", (body) => (message = body));

  proxy.blackhole();
  await server.publish(["feed"]);
  await server.publish(["other"], { namespace: "/other" });
  client.socket.io.engine.close();
  assert.equal((await client.got("topic-message"))[0].payload, "feed");
  assert.equal((await until("the other message", () => message)).payload, "other");
  assert.deepEqual([client.socket.recovered, other.recovered], [true, true]);
});

test("retained values come again after a reconnect's gap", async (t) => {
  const server = await serve(t, { retain: true, overflowAction: "COALESCE" });
  const proxy = await startProxy(t, server.port);
  const keyOf = ([key]) => key;
  await server.publish(["a1", "b1", "a2"], { keyOf });
  const client = await subscriber(t, proxy.url, { transports: ["websocket"] });
  await client.got("topic-message", 2);
  assert.deepEqual(client.payloads.sort(), ["a2", "b1"]);

  proxy.blackhole();
  await server.publish(["b2"], { keyOf });
  await outage(proxy, client, () => {});
  await client.got("topic-message", 4);
  assert.deepEqual(client.payloads.slice(2).sort(), ["a2", "b2"]);
  assert.equal(client.bodies("gap")[0].reason, "RECONNECT");
});

onEachTransport(NODE_CLIENTS, (options) => {
  test("a client that meets maxConnections keeps trying until there is room", async (t) => {
    const server = await serve(t, {}, { maxConnections: 1 });
    const first = await connect(t, server.url, options);
    const second = await dial(t, server.url, options);
    await second.got("connect_error");
    first.socket.close();
    await second.got("connect");
  });

  test("SIGTERM lets a best-effort backlog cross a slow link", async (t) => {
    const server = await serve(
      t,
      { overflowAction: "SPILL_TO_DISK" },
      { compressionEnabled: false, pingIntervalMs: 100, shutdownDrainMs: 60_000 },
    );
    const proxy = await startProxy(t, server.port, { bytesPerSecond: 2_000_000 });
    const client = await subscriber(t, proxy.url, options);
    const payloads = range(0, 200).map((n) => `${n}`.padEnd(10_000, "."));
    await server.publish(payloads);
    assert.equal(await server.program.stop("SIGTERM"), 0);
    await client.got("disconnect");
    assert.equal(client.payloads.length, payloads.length);
  });
});

for (const driver of NODE_CLIENTS) {
  test(`SIGTERM waits for the last poll's answer to reach ${driver}`, async (t) => {
    // A client whose POST is refused drops the answer that is still on its way.
    const server = await serve(t);
    const admit = (_head, link) =>
      (link.onServerData = (chunk) => chunk.includes("last words") && sleep(500));
    const proxy = await startProxy(t, server.port, { admit });
    const client = await subscriber(t, proxy.url, { driver, transports: ["polling"] });
    const chatter = setInterval(() => client.emit("ack", { topic: "news", messageId: "none" }), 20);
    t.after(() => clearInterval(chatter));

    await server.publish(["last words"]);
    assert.equal(await server.program.stop("SIGTERM"), 0);
    await client.got("disconnect");
    assert.deepEqual(client.payloads, ["last words"]);
  });
}
