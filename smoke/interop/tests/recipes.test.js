// The code blocks of docs/protocol.md and docs/migrating.md, run as they are printed.

import assert from "node:assert/strict";
import { createHmac } from "node:crypto";
import { readFileSync } from "node:fs";
import { dirname } from "node:path";
import { describe, test } from "node:test";

import { connect, subscriber } from "../support/client.js";
import { openPage } from "../support/drivers.js";
import { Program } from "../support/process.js";
import { startProxy } from "../support/proxy.js";
import { recipe } from "../support/recipes.js";
import { RELIABLE, serve, serveFile } from "../support/server.js";
import { range, sleep, until } from "../support/wait.js";

// Each program prints what it handles as JSON lines. The payload "slow" outlasts several retries.
const WORKERS = {
  JavaScript: (t, url) => {
    const main = `
      import { setTimeout } from "node:timers/promises";
      import { consume } from "./consume.js";
      const print = (value) => console.log(JSON.stringify(value));
      const handle = (payload) => setTimeout(payload === "slow" ? 500 : 1, payload).then(print);
      consume(process.argv[1], { topic: "news", consumer: "till", handle, onLoss: print });`;
    const cwd = dirname(recipe("protocol.md", "consume.js"));
    return new Program(t, process.execPath, ["--input-type=module", "-e", main, url], { cwd });
  },
  Python: (t, url) => {
    const main = [
      "import json, sys, time",
      "from consume import consume",
      "def show(value): print(json.dumps(value), flush=True)",
      "def handle(payload): time.sleep(0.5 if payload == 'slow' else 0.001); show(payload)",
      "consume(sys.argv[1], '/feed', 'news', 'till', handle, show)",
    ].join("\n");
    const cwd = dirname(recipe("protocol.md", "consume.py"));
    return new Program(t, "python3", ["-c", main, url], { cwd });
  },
};

async function printedLines(worker, count) {
  const lines = () => worker.stdout.split("\n").slice(0, -1);
  await until(
    () => `${count} lines, but got:\n${worker.output}`,
    () => lines().length >= count,
  );
  return lines().map((line) => JSON.parse(line));
}

test("the first example prints and acknowledges", async (t) => {
  const server = await serve(t, RELIABLE);
  const program = new Program(t, process.execPath, [recipe("protocol.md", "first.js"), server.url]);
  await server.metricReaches("wsserver_lane_count", 1);
  await server.publish(["one", "two"]);
  await program.printed(/^one\ntwo\n$/);
  await server.drained();
});

for (const [language, startWorker] of Object.entries(WORKERS)) {
  describe(`reliable work in ${language}`, () => {
    test("handles each message once and in order, through retries and cuts", async (t) => {
      const policy = {
        ackTimeoutMs: 100,
        maxRetries: 1000,
        maxInFlight: 16,
        overflowAction: "SPILL_TO_DISK",
      };
      const server = await serve(t, { ...RELIABLE, ...policy });
      const proxy = await startProxy(t, server.port);
      const worker = startWorker(t, proxy.url);
      await server.metricReaches("wsserver_lane_count", 1);

      const payloads = range(0, 300).map((n) => (n % 100 === 50 ? "slow" : n));
      await server.publish(payloads);
      for (const handled of [50, 120]) {
        await printedLines(worker, handled);
        proxy.cut();
      }
      await server.drained();
      assert.deepEqual(await printedLines(worker, payloads.length), payloads);
      assert.ok((await server.metric("wsserver_retry_count_total")) > 0);
    });

    test("reports a gap, and a lane that did not survive", async (t) => {
      const policy = { ...RELIABLE, maxQueuedMessagesPerClient: 2 };
      const server = await serve(t, policy);
      const worker = startWorker(t, server.url);
      await server.metricReaches("wsserver_lane_count", 1);
      await server.publish(["slow", 1, 2, 3, 4]);
      const gap = (await printedLines(worker, 3)).find((line) => line.reason);
      assert.deepEqual([gap.reason, gap.count], ["REJECTED", 3]);

      await server.program.stop("SIGKILL");
      await serve(t, policy, { port: server.port });
      assert.equal((await printedLines(worker, 4)).at(-1).reason, "NOT_RESUMED");
    });
  });
}

test("a busy page is held back by its window, and ends on the newest value", async (t) => {
  const server = await serve(t, { overflowAction: "SNAPSHOT_ONLY" });
  const page = await openPage(t);
  await page.addScriptTag({ content: readFileSync(recipe("protocol.md", "latest.js"), "utf8") });
  await page.evaluate((url) => {
    globalThis.seen = [];
    globalThis.showLatest(url, "news", (payload) => {
      const busyUntil = performance.now() + 200;
      while (performance.now() < busyUntil);
      globalThis.seen.push(payload);
    });
  }, server.url);
  await server.metricReaches("wsserver_lane_count", 1);

  // With no window, the page would read all of these and need 40 seconds for them.
  for (const n of range(0, 200)) await server.publish([n]);
  const seen = await until("the newest value", () =>
    page.evaluate(() => globalThis.seen.includes(199) && globalThis.seen),
  );
  assert.ok(seen.length < 100, `the page handled ${seen.length} values`);
  assert.deepEqual(
    seen,
    seen.toSorted((a, b) => a - b),
  );
});

test("a renewed token outlives one that is not renewed", async (t) => {
  const secret = "a secret that is long enough for HS256";
  const fetchToken = async () => {
    const parts = [{ alg: "HS256" }, { sub: "alice", exp: Math.floor(Date.now() / 1000) + 4 }];
    const signed = parts
      .map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"))
      .join(".");
    return `${signed}.${createHmac("sha256", secret).update(signed).digest("base64url")}`;
  };
  const server = await serve(t, {}, { authMode: "TOKEN", jwt: { secret } });
  const { connectWithTokens } = await import(recipe("protocol.md", "renew.js"));
  const renewing = connectWithTokens(server.url, fetchToken, 300);
  t.after(() => renewing.close());
  let disconnects = 0;
  renewing.on("disconnect", () => disconnects++);
  await until("the connection", () => renewing.connected);

  // This token is the younger one, so it expires no sooner than the first of the others.
  await sleep(1000);
  const expiring = await connect(t, server.url, { auth: { token: await fetchToken() } });
  const [refusal] = await expiring.got("connect_error");
  assert.equal(refusal.data.code, "TOKEN_EXPIRED");
  assert.deepEqual([renewing.connected, disconnects], [true, 0]);
});

describe("the configuration for clients of", () => {
  /** Serves a file of the migration guide on loopback and free ports. */
  function serveRecipe(t, name) {
    const text = readFileSync(recipe("migrating.md", name), "utf8");
    const local = text.replace(/^host: .*\nport: .*$/m, "port: 0\nmanagementPort: auto");
    assert.notEqual(local, text);
    return serveFile(t, name, local);
  }

  test("StreamFence for JavaScript", async (t) => {
    const server = await serveRecipe(t, "javascript.yaml");
    const client = await subscriber(t, server.url, { events: ["delta"] }, { topic: "delta" });
    client.emit("publish", { topic: "delta", payload: 1 });
    assert.deepEqual(await client.got("delta"), [1]);
  });

  test("socket.io-queue", async (t) => {
    const server = await serveRecipe(t, "queue.yaml");
    const client = await connect(t, server.origin, { events: ["data"] });
    await server.publish(["job"], { namespace: "/", topic: "queue" });
    assert.deepEqual(await client.got("data"), [{ sequence: 1, data: "job" }]);
  });
});
