// The calls that clients of StreamFence for Java, StreamFence for JavaScript and socket.io-queue make.

import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { connect, NODE_CLIENTS, onEachTransport, subscriber } from "../support/client.js";
import { startProxy } from "../support/proxy.js";
import { RELIABLE, serve, TOKENS } from "../support/server.js";
import { range, until } from "../support/wait.js";

describe("StreamFence for Java", () => {
  onEachTransport(NODE_CLIENTS, (options) => {
    test("a token in the URL or in the request, then publish and ack", async (t) => {
      const server = await serve(t, { ...RELIABLE, allowClientPublish: true }, TOKENS);
      const reader = await subscriber(t, `${server.url}?token=secret-token`, options, {
        token: "",
      });
      reader.ackAll();
      const writer = await connect(t, server.url, options);
      writer.emit("publish", { topic: "news", payload: { n: 1 }, token: "secret-token" });

      const [{ metadata, payload }] = await reader.got("topic-message");
      assert.deepEqual([payload, metadata.from], [{ n: 1 }, "alice"]);
      await server.drained();
    });
  });
});

describe("StreamFence for JavaScript", () => {
  const namespaces = { "/feed": { wireFormat: "TOPIC_EVENT" } };

  onEachTransport(NODE_CLIENTS, (transport) => {
    const options = { ...transport, events: ["news"] };

    test("a best-effort message is an event with the payload alone", async (t) => {
      const server = await serve(t, { allowClientPublish: true }, { namespaces });
      const client = await subscriber(t, server.url, options);
      await server.publish([{ price: 42.5 }]);
      client.emit("publish", { topic: "news", payload: Buffer.of(1, 2) });
      await client.got("news", 2);
      assert.deepEqual(client.calls("news"), [[{ price: 42.5 }], [Buffer.of(1, 2)]]);
    });

    test("a reliable message brings its metadata, and is retried until acknowledged", async (t) => {
      const server = await serve(
        t,
        { ...RELIABLE, ackTimeoutMs: 100, maxRetries: 1000 },
        { namespaces },
      );
      const client = await subscriber(t, server.url, options);
      await server.publish(["restart"]);
      await client.got("news", 2);

      const [[payload, metadata], retry] = client.calls("news");
      assert.deepEqual(retry, [payload, metadata]);
      assert.deepEqual(
        [payload, metadata.namespace, metadata.ackRequired],
        ["restart", "/feed", true],
      );
      client.ack({ metadata });
      await server.metricReaches("wsserver_messages_delivered_total", 1);
    });
  });

  test("a string payload, which the client takes for an offset, does not spoil recovery", async (t) => {
    const server = await serve(t, {}, { namespaces });
    const proxy = await startProxy(t, server.port);
    const client = await subscriber(t, proxy.url, { events: ["news"], transports: ["websocket"] });
    await server.publish(["not an offset"]);
    await client.got("news");
    proxy.cut();
    await client.got("connect", 2);
    assert.equal(client.socket.recovered, true);
  });

  test("a topic cannot take the name of an event that means something else", async (t) => {
    const server = await serve(t, { topics: ["*"] }, { namespaces });
    const client = await connect(t, server.url);
    const reserved = [
      "connect",
      "connect_error",
      "disconnect",
      "disconnecting",
      "newListener",
      "removeListener",
    ];
    for (const topic of [...reserved, "gap", "error"]) {
      assert.ok((await client.request("subscribe", { topic })).error, `subscribed to ${topic}`);
    }
  });
});

describe("socket.io-queue", () => {
  const [WINDOW, PAUSE, RESUME, RETRANSMIT] = [1, 2, 3, 4];

  async function serveQueue(t) {
    const policy = {
      namespace: "/",
      deliveryMode: "AT_LEAST_ONCE",
      maxInFlight: 3,
      maxQueuedMessagesPerClient: 20,
    };
    const server = await serve(t, policy, {
      namespaces: { "/": { wireFormat: "SOCKET_IO_QUEUE" } },
    });
    return { server, push: (payloads) => server.publish(payloads, { namespace: "/" }) };
  }

  function connectQueue(t, url, options) {
    return connect(t, url, { ...options, events: ["data", "err", "debug"] });
  }

  const sequences = (client) => client.bodies("data").map(({ sequence }) => sequence);
  const withCallback = (client) => client.calls("data").filter(([, done]) => done);
  const done = ([{ sequence }, callback]) => callback?.(sequence);

  async function control(client, kind, parameters) {
    const id = client.calls("control").length;
    client.emit("control", { control: kind, control_id: id, control_parameters: parameters });
    const { success, ...rest } = (await client.got("control", id + 1))[id];
    assert.deepEqual(rest, { control_id: id });
    return success;
  }

  onEachTransport(NODE_CLIENTS, (options) => {
    test("the last message of each window carries the callback", async (t) => {
      const { server, push } = await serveQueue(t);
      const client = await connectQueue(t, server.origin, options);
      client.emit("debug", "nobody listens to this");
      assert.equal(await control(client, PAUSE), true);
      await push(range(101, 109));
      client.on("data", (...args) => done(args));
      assert.equal(await control(client, RESUME, null), true);

      await server.drained();
      assert.deepEqual(
        client.bodies("data"),
        range(1, 9).map((n) => ({ sequence: n, data: 100 + n })),
      );
      assert.deepEqual(
        withCallback(client).map(([{ sequence }]) => sequence),
        [3, 6, 8],
      );
      assert.deepEqual([client.bodies("err"), client.bodies("error")], [[], []]);
    });

    test("setWindow and both forms of retransmit", async (t) => {
      const { server, push } = await serveQueue(t);
      const client = await connectQueue(t, server.origin, options);
      assert.equal(await control(client, WINDOW, { size: 21 }), false);
      assert.equal(await control(client, 99), false);
      assert.equal(await control(client, WINDOW, { size: 5 }), true);
      await push(range(0, 6));
      await client.got("data", 5);

      client.emit("retransmit");
      await client.got("data", 10);
      assert.equal(await control(client, RETRANSMIT), true);
      await client.got("data", 15);
      done(client.calls("data").at(-1));
      await client.got("data", 16);
      assert.deepEqual(sequences(client), [...range(1, 6), ...range(1, 6), ...range(1, 7)]);
    });

    test("a full buffer sends err and closes the connection", async (t) => {
      const { server, push } = await serveQueue(t);
      const client = await connectQueue(t, server.origin, options);
      await push(range(0, 21));
      const [{ code, message }] = await client.got("err");
      assert.deepEqual([code, typeof message], ["SLOW_CONSUMER", "string"]);
      await client.got("disconnect");
    });
  });

  test("a null payload, which makes its client throw, is refused", async (t) => {
    const { push } = await serveQueue(t);
    await assert.rejects(push([null]), /publish gave 400/);
  });

  for (const driver of NODE_CLIENTS) {
    test(`${driver} works through a long queue while it upgrades`, async (t) => {
      const { server } = await serveQueue(t);
      const client = await connectQueue(t, server.origin, { driver });
      client.on("data", (...args) => done(args));
      await server.publish(range(1, 1001), { namespace: "/", waitMs: 30_000 });
      await server.drained();
      assert.deepEqual(
        client.bodies("data"),
        range(1, 1001).map((n) => ({ sequence: n, data: n })),
      );
    });
  }

  test("a callback from before a reconnect acknowledges nothing", async (t) => {
    const { server, push } = await serveQueue(t);
    const proxy = await startProxy(t, server.port);
    const client = await connectQueue(t, new URL(proxy.url).origin, { transports: ["websocket"] });
    await push(["one"]);
    await client.got("data");
    proxy.cut();
    await client.got("data", 2);

    const [stale, fresh] = client.calls("data");
    done(stale);
    await control(client, RESUME);
    assert.equal((await server.lanes())[0].inFlight, 1);
    done(fresh);
    await server.drained();
    assert.deepEqual(sequences(client), [1, 1]);
  });

  test("a callback that arrives before the namespace is joined again is ignored", async (t) => {
    const { server, push } = await serveQueue(t);
    const proxy = await startProxy(t, server.port);
    const client = await connectQueue(t, new URL(proxy.url).origin, { transports: ["websocket"] });
    await push(["one"]);
    await client.got("data");
    client.socket.io.on("reconnect_attempt", () =>
      setImmediate(() => done(client.calls("data")[0])),
    );
    proxy.cut();

    await until("the message again", () => client.calls("data").length === 2);
    assert.equal(client.calls("disconnect").length, 1);
  });
});
