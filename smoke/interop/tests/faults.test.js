// The stock client, with no code but subscribe and ack, loses nothing on a link that keeps failing.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { test } from "node:test";

import { io } from "socket.io-client";

import { startProxy } from "../support/proxy.js";
import { RELIABLE, serve } from "../support/server.js";
import { range, until } from "../support/wait.js";

const SEED = process.env.SEED ?? String(Date.now());

function random(label) {
  return createHash("sha256").update(`${SEED} ${label}`).digest().readUInt32BE() / 2 ** 32;
}

async function crossFaults(t, { messages, faults, ...options }) {
  const server = await serve(
    t,
    { ...RELIABLE, ackTimeoutMs: 1000, overflowAction: "SPILL_TO_DISK", maxInFlight: 64 },
    { pingIntervalMs: 200, pingTimeoutMs: 500 },
  );
  const proxy = await startProxy(t, server.port);
  const socket = io(proxy.url, {
    reconnectionDelay: 10,
    reconnectionDelayMax: 50,
    timeout: 2000,
    ...options,
  });
  t.after(() => socket.close());

  socket.on("connect", () => socket.emit("subscribe", { topic: "news", window: 64 }));
  socket.on("topic-message", ({ metadata: { topic, messageId } }) =>
    socket.emit("ack", { topic, messageId }),
  );

  // Each fault falls at a random message within its own stretch of the stream.
  const stretch = messages / (faults + 1);
  const faultAt = new Set(
    range(0, faults).map((n) => Math.floor((n + random(`at ${n}`)) * stretch)),
  );
  const firstCopies = new Set();
  const gaps = [];
  const recoveries = [];
  socket.on("gap", (gap) => gaps.push(gap));
  socket.on("connect", () => recoveries.push(socket.recovered));
  socket.on("topic-message", ({ payload }) => {
    firstCopies.add(payload);
    if (!faultAt.delete(payload)) return;
    // Waiting for data makes sure that a polling client is not hit between two requests.
    proxy.beforeNextData = () =>
      random(`kind ${payload}`) < 0.5 ? proxy.cut() : proxy.blackhole();
  });

  await server.metricReaches("wsserver_lane_count", 1);
  await server.publish(range(0, messages));
  await until(
    () => `every message, but got ${firstCopies.size} over ${recoveries.length} connections`,
    () => firstCopies.size === messages || gaps.length > 0,
    240_000,
  );
  await server.drained();
  assert.deepEqual(gaps, []);
  assert.equal(
    [...firstCopies].findIndex((payload, index) => payload !== index),
    -1,
  );
  // Two faults that fall close together can end the same connection.
  assert.ok(recoveries.length > faults * 0.7, `only ${recoveries.length} connections`);
  assert.ok(recoveries.slice(1).every(Boolean), "a connection was not recovered");
}

test(`100,000 reliable messages cross 50 cuts and blackholes (SEED=${SEED})`, (t) =>
  crossFaults(t, { messages: 100_000, faults: 50 }));

test(`10,000 cross 10 of them on polling alone (SEED=${SEED})`, (t) =>
  crossFaults(t, { messages: 10_000, faults: 10, transports: ["polling"] }));
