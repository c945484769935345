import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

import { newFolder, Program } from "./process.js";
import { until } from "./wait.js";

const binaries =
  process.env.STREAMFENCE_BIN_DIR ??
  fileURLToPath(new URL("../../../target/debug", import.meta.url));

/** The policy keys of a reliable topic whose timed retries stay out of a test's way. */
export const RELIABLE = { deliveryMode: "AT_LEAST_ONCE", maxRetries: 3, ackTimeoutMs: 60_000 };

/** The settings of a server that admits one token, which is Alice's. */
export const TOKENS = { authMode: "TOKEN", staticTokens: { alice: "secret-token" } };

/**
 * Starts `streamfence serve` for the test `t`, on free ports. Each of `policies` is an entry of
 * `topicPolicies`, for the namespace `/feed` and the topic `news` unless it names others.
 */
export function serve(t, policies = {}, settings = {}) {
  const topicPolicies = [policies].flat().map((policy) => ({
    namespace: "/feed",
    topics: ["news"],
    ...policy,
  }));
  const config = { port: 0, managementPort: "auto", topicPolicies, ...settings };
  return serveFile(t, "config.json", JSON.stringify(config));
}

/** Starts `streamfence serve` for the test `t`, on a file with this name and text. */
export async function serveFile(t, name, text) {
  const folder = newFolder();
  writeFileSync(join(folder, name), text);
  const args = ["serve", "--config", name];
  const program = new Program(t, join(binaries, "streamfence"), args, { cwd: folder });
  t.after(() => assert.doesNotMatch(program.output, /panicked/));
  const [, port] = await program.printed(/listening on \S*127\.0\.0\.1:(\d+)\D/i);
  const [, managementPort] = await program.printed(/management.*?127\.0\.0\.1:(\d+)\D/i);
  return new Server(program, Number(port), Number(managementPort));
}

/** Starts the `echo` example for the test `t`, and resolves to its URL. */
export async function serveEcho(t) {
  const program = new Program(t, join(binaries, "examples", "echo"), ["0"]);
  const [, port] = await program.printed(/127\.0\.0\.1:(\d+)\D/);
  return `http://127.0.0.1:${port}`;
}

class Server {
  constructor(program, port, managementPort) {
    this.program = program;
    this.port = port;
    this.origin = `http://127.0.0.1:${port}`;
    this.url = `${this.origin}/feed`;
    this.management = `http://127.0.0.1:${managementPort}`;
  }

  /** Posts JSON text to `/publish`. Status 429 is no failure: it says that a policy acted. */
  async post(body, waitMs = 0) {
    const response = await fetch(`${this.management}/publish?waitMs=${waitMs}`, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body,
    });
    const text = await response.text();
    assert.ok([200, 429].includes(response.status), `publish gave ${response.status} ${text}`);
    return JSON.parse(text);
  }

  /** Publishes the payloads in order. `keyOf` gives a payload's key. */
  async publish(payloads, { namespace = "/feed", topic = "news", keyOf, waitMs } = {}) {
    const batchSize = 500;
    for (let start = 0; start < payloads.length; start += batchSize) {
      const batch = payloads
        .slice(start, start + batchSize)
        .map((payload) => ({ namespace, topic, payload, key: keyOf?.(payload) }));
      await this.post(JSON.stringify(batch), waitMs);
    }
  }

  async lanes() {
    const { lanes } = await (await fetch(`${this.management}/lanes`)).json();
    return lanes;
  }

  /** Waits until no lane holds a message, whether waiting, spilled or unacknowledged. */
  async drained() {
    let lanes;
    await until(
      () => `empty lanes, but they are ${JSON.stringify(lanes)}`,
      async () =>
        (lanes = await this.lanes()).every(
          (lane) => lane.queued + lane.inFlight + lane.spilled === 0,
        ),
    );
  }

  async metrics() {
    return (await fetch(`${this.management}/metrics`)).text();
  }

  /** The sum of a metric over all its labels. */
  async metric(name) {
    const samples = [
      ...(await this.metrics()).matchAll(new RegExp(`^${name}(?:\\{.*\\})? (\\S+)$`, "gm")),
    ];
    assert.notEqual(samples.length, 0, `no metric is named ${name}`);
    return samples.reduce((sum, [, value]) => sum + Number(value), 0);
  }

  metricReaches(name, value) {
    return until(`${name} to be ${value}`, async () => (await this.metric(name)) === value);
  }
}
