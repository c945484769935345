// How stock clients name namespaces, present tokens and write their requests.

import assert from "node:assert/strict";
import { test } from "node:test";

import {
  connect,
  dial,
  NODE_CLIENTS,
  onEachTransport,
  PYTHON_CLIENTS,
  subscriber,
} from "../support/client.js";
import { RELIABLE, serve, serveEcho, TOKENS } from "../support/server.js";
import { range, until } from "../support/wait.js";

/** A 2.x client reports a refused namespace as `error`, and later ones as `connect_error`. */
async function refusal(client, { driver }) {
  const [reason] = await client.got(driver === "socket.io-client 2" ? "error" : "connect_error");
  assert.deepEqual(client.calls("connect"), []);
  return reason;
}

async function assertReceives(server, client) {
  await server.publish(["hello"]);
  await client.got("topic-message");
  assert.deepEqual(client.payloads, ["hello"]);
}

onEachTransport(NODE_CLIENTS, (options) => {
  for (const suffix of ["/", "?room=1", "/?room=1&list=a%2Cb"]) {
    test(`the namespace /feed${suffix} is /feed`, async (t) => {
      const server = await serve(t);
      await assertReceives(server, await subscriber(t, server.url + suffix, options));
    });
  }

  test("an unknown namespace is refused", async (t) => {
    const server = await serve(t);
    const reason = await refusal(await dial(t, `${server.origin}/nowhere`, options), options);
    assert.match(reason.message ?? reason, /Invalid namespace/);
  });

  test("one namespace leaves while another stays on the same connection", async (t) => {
    const server = await serve(t, [{}, { namespace: "/other" }]);
    const staying = await subscriber(t, server.url, options);
    const leaving = staying.socket.io.socket("/other");
    leaving.emit("subscribe", { topic: "news" });
    await server.metricReaches("wsserver_lane_count", 2);

    leaving.close();
    await server.metricReaches("wsserver_lane_count", 1);
    await assertReceives(server, staying);
    assert.deepEqual(staying.calls("disconnect"), []);
  });

  test("a wrong token is refused with a code, and never echoed or logged", async (t) => {
    const server = await serve(t, {}, TOKENS);
    const reason = await refusal(
      await dial(t, `${server.url}?token=wrong-token`, options),
      options,
    );
    assert.equal(reason.data.code, "AUTH_REJECTED");
    assert.doesNotMatch(reason.message + server.program.output, /wrong-token/);
  });

  test("a token in the Authorization header", async (t) => {
    const server = await serve(t, {}, TOKENS);
    const extraHeaders = { Authorization: "Bearer secret-token" };
    await assertReceives(server, await subscriber(t, server.url, { ...options, extraHeaders }));
  });
});

onEachTransport(
  ["socket.io-client 3", "socket.io-client 4", "Chromium", ...PYTHON_CLIENTS],
  (options) => {
    test("a token in the auth object", async (t) => {
      const server = await serve(t, {}, TOKENS);
      await assertReceives(
        server,
        await subscriber(t, server.url, { ...options, auth: { token: "secret-token" } }),
      );
    });
  },
);

onEachTransport(["socket.io-client 2"], (options) => {
  test("a token in the namespace's query alone", async (t) => {
    const server = await serve(t, [{}, { namespace: "/", authRequired: false }], TOKENS);
    const root = await connect(t, server.origin, options);
    const feed = root.socket.io.socket("/feed", { query: "token=secret-token" });
    let answer;
    feed.emit("subscribe", { topic: "news" }, (body) => (answer = body));
    assert.deepEqual(await until("the answer", () => answer), { topic: "news", resumed: false });
    feed.close();
  });
});

test("a client with no token receives nothing and is closed", async (t) => {
  const server = await serve(t, { retain: true }, { ...TOKENS, connectTimeoutMs: 2000 });
  await server.publish(["secret"]);
  const client = await connect(t, server.url);
  const { error } = await client.request("subscribe", { topic: "news" });
  assert.equal(error.code, "AUTH_REJECTED");
  await client.got("disconnect");
  assert.deepEqual(client.payloads, []);
});

test("a chunked POST is read whole", async (t) => {
  const server = await serve(t);
  const endpoint = `${server.origin}/socket.io/?EIO=4&transport=polling`;
  const { sid } = JSON.parse((await (await fetch(endpoint)).text()).slice(1));
  const chunks = ["40/fe", 'ed,\x1e42/feed,["subscribe",', '{"topic":"news"}]'].map((text) =>
    Buffer.from(text),
  );
  const body = ReadableStream.from(chunks);
  const response = await fetch(`${endpoint}&sid=${sid}`, { method: "POST", body, duplex: "half" });
  assert.equal(await response.text(), "ok");
  await server.metricReaches("wsserver_lane_count", 1);
});

test("packets that would make a stock client fail are never sent to it", async (t) => {
  const server = await serve(t, { allowClientPublish: true });
  const client = await subscriber(t, server.url);
  const deep = range(0, 101).reduce((inner) => [inner], Buffer.of(1));
  for (const payload of [range(0, 11).map((n) => Buffer.of(n)), deep]) {
    // A 2.x client has no limits of its own. The server may refuse its request or close it.
    const publisher = await connect(t, server.url, { driver: "socket.io-client 2" });
    let answer;
    publisher.socket.emit("publish", { topic: "news", payload }, (body) => (answer = body));
    await until("a refusal", () => answer || publisher.calls("disconnect").length);
    assert.equal(answer?.messageId, undefined);
  }
  await assertReceives(server, client);
  assert.deepEqual(client.calls("disconnect"), []);
});

test("an event with more than 99 arguments is not sent", async (t) => {
  const client = await connect(t, await serveEcho(t), { events: ["message-back"] });
  client.emit("message", ...range(0, 100));
  client.emit("message", ...range(0, 99));
  await client.got("message-back");
  assert.deepEqual(client.calls("message-back"), [range(0, 99)]);
});

test("a 2.x client is not closed for having no token in a main namespace that it never asked for", async (t) => {
  const server = await serve(t, [{ authRequired: false }, { namespace: "/" }], {
    ...TOKENS,
    connectTimeoutMs: 1000,
  });
  const client = await subscriber(t, server.url, { driver: "socket.io-client 2" });
  await until(
    "the main namespace to let go",
    async () => (await server.metric("wsserver_connections_closed_total")) > 0,
  );
  await server.publish(["hello"]);
  await until(
    "a message or a disconnect",
    () => client.payloads.length + client.calls("disconnect").length,
  );
  assert.deepEqual([client.payloads, client.calls("disconnect")], [["hello"], []]);
});

test("a client with the retries option, which awaits an answer to each event, is never stuck", async (t) => {
  const server = await serve(t, { ...RELIABLE, allowClientPublish: true });
  const client = await connect(t, server.url, { retries: 3, ackTimeout: 60_000 });
  client.ackAll();
  client.emit("subscribe", { topic: "nothing" });
  client.emit("subscribe", { topic: "news" });
  for (const payload of range(0, 3)) client.emit("publish", { topic: "news", payload });
  await client.got("topic-message", 3);
  await server.drained();
});
