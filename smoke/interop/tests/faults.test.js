// The stock client, with no code but subscribe and ack, loses nothing on a link that keeps failing.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { test } from "node:test";

import { io } from "socket.io-client";

import { startProxy } from "../support/proxy.js";
import { RELIABLE, serve } from "../support/server.js";
import { range, until } from "../support/wait.js";

const MESSAGES = 100_000;
const FAULTS = 50;
const SEED = process.env.SEED ?? String(Date.now());

function random(label) {
  return createHash("sha256").update(`${SEED} ${label}`).digest().readUInt32BE() / 2 ** 32;
}

test(`100,000 reliable messages cross 50 cuts and blackholes (SEED=${SEED})`, async (t) => {
  const server = await serve(
    t,
    { ...RELIABLE, ackTimeoutMs: 1000, overflowAction: "SPILL_TO_DISK", maxInFlight: 64 },
    { pingIntervalMs: 200, pingTimeoutMs: 500 },
  );
  const proxy = await startProxy(t, server.port);
  const socket = io(proxy.url, { reconnectionDelay: 10, reconnectionDelayMax: 50, timeout: 2000 });
  t.after(() => socket.close());

  socket.on("connect", () => socket.emit("subscribe", { topic: "news", window: 64 }));
  socket.on("topic-message", ({ metadata: { topic, messageId } }) =>
    socket.emit("ack", { topic, messageId }),
  );

  // Each fault falls at a random message within its own stretch of the stream.
  const stretch = MESSAGES / (FAULTS + 1);
  const faultAt = new Set(
    range(0, FAULTS).map((n) => Math.floor((n + random(`at ${n}`)) * stretch)),
  );
  const firstCopies = new Set();
  const gaps = [];
  const recoveries = [];
  socket.on("gap", (gap) => gaps.push(gap));
  socket.on("connect", () => recoveries.push(socket.recovered));
  socket.on("topic-message", ({ payload }) => {
    firstCopies.add(payload);
    if (!faultAt.delete(payload)) return;
    if (random(`kind ${payload}`) < 0.5) proxy.cut();
    else proxy.blackhole();
  });

  await server.metricReaches("wsserver_lane_count", 1);
  await server.publish(range(0, MESSAGES));
  await until(
    () => `every message, but got ${firstCopies.size} over ${recoveries.length} connections`,
    () => firstCopies.size === MESSAGES || gaps.length > 0,
    240_000,
  );
  await server.drained();
  assert.deepEqual(gaps, []);
  assert.equal(
    [...firstCopies].findIndex((payload, index) => payload !== index),
    -1,
  );
  // Two faults that fall within one window can end the same connection.
  assert.ok(recoveries.length > FAULTS - 5, `only ${recoveries.length} connections`);
  assert.ok(recoveries.slice(1).every(Boolean), "a connection was not recovered");
});
