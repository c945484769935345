// One small interface over every real client, so that a scenario is written once for all of them.
//
// A driver is called as `driver(t, url, options, receive)`. It connects, calls `receive(event, args)`
// for each of `options.events`, and gives `{emit(event, args, callback), transport()}`.

import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { createInterface } from "node:readline";
import { after } from "node:test";
import { fileURLToPath } from "node:url";

import { io as io4 } from "socket.io-client";
import io2 from "socket.io-client-2";
import { io as io3 } from "socket.io-client-3";

import { Program } from "./process.js";

export const drivers = {
  "socket.io-client 2": nodeDriver(io2),
  "socket.io-client 3": nodeDriver(io3),
  "socket.io-client 4": nodeDriver(io4),
  "python-socketio Client": pythonDriver("threads"),
  "python-socketio AsyncClient": pythonDriver("asyncio"),
  Chromium: browserDriver("socket.io-client"),
  "Chromium with the 2.x bundle": browserDriver("socket.io-client-2"),
};

const QUICK_RECONNECT = { reconnectionDelay: 20, reconnectionDelayMax: 100 };

function nodeDriver(io) {
  return (t, url, { events, ...options }, receive) => {
    const socket = io(url, { forceNew: true, ...QUICK_RECONNECT, ...options });
    t.after(() => socket.close());
    for (const event of events) socket.on(event, (...args) => receive(event, args));
    return {
      socket,
      emit: (event, args, callback) => socket.emit(event, ...args, ...(callback ? [callback] : [])),
      transport: () => socket.io.engine.transport.name,
    };
  };
}

function pythonDriver(flavour) {
  return (t, url, options, receive) => {
    const args = [
      fileURLToPath(new URL("bridge.py", import.meta.url)),
      flavour,
      url,
      JSON.stringify(options),
    ];
    const trust = ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"].map((name) => [name, options.caPath]);
    const env = { ...process.env, ...Object.fromEntries(trust) };
    const { child } = new Program(t, "python3", args, { env });
    child.stderr.pipe(process.stderr, { end: false });
    const remote = remoteClient((line) => child.stdin.write(`${line}\n`), receive);
    createInterface({ input: child.stdout }).on("line", remote.onLine);
    return remote;
  };
}

function browserDriver(bundle) {
  return async (t, url, options, receive) => {
    const page = await openPage(t, { bundle });
    let sent = Promise.resolve();
    const send = (line) => {
      // A command that is still on its way when the test closes the page has nobody to fail.
      sent = sent
        .then(() => page.evaluate((text) => globalThis.command(text), line))
        .catch((error) => page.isClosed() || t.diagnostic(error.message));
    };
    const remote = remoteClient(send, receive);
    await page.exposeFunction("deliverLine", remote.onLine);
    await page.evaluate(
      (args) => globalThis.start(...args),
      [url, { ...QUICK_RECONNECT, ...options }],
    );
    return remote;
  };
}

/**
 * A client in another process, driven by JSON lines. It is sent `{event, args, id?}` to emit, or
 * `{id}` to name its transport, and reports `{event, args}` or the answer `{id, args}`.
 */
function remoteClient(send, receive) {
  const callbacks = [];
  const command = (fields, callback) => {
    const id = callback && callbacks.push(callback) - 1;
    send(JSON.stringify({ ...fields, id }, encodeBytes));
  };
  return {
    emit: (event, args, callback) => command({ event, args }, callback),
    transport: () => new Promise((resolve) => command({}, resolve)),
    onLine(line) {
      const { event, id, args } = JSON.parse(line, decodeBytes);
      if (event) receive(event, args);
      else callbacks[id](...args);
    },
  };
}

function encodeBytes(_key, value) {
  return value?.type === "Buffer" ? { $bytes: value.data } : value;
}

function decodeBytes(_key, value) {
  return value?.$bytes ? Buffer.from(value.$bytes) : value;
}

let browsing;

after(async () => {
  if (!browsing) return;
  const { browser, site } = await browsing;
  await browser.close();
  site.close();
});

/** Opens a page that has the stock browser bundle, served from a port of its own. */
export async function openPage(t, { host = "127.0.0.1", bundle = "socket.io-client" } = {}) {
  const { browser, site } = await (browsing ??= startBrowser());
  const page = await browser.newPage({ ignoreHTTPSErrors: true });
  t.after(() => page.close());
  await page.goto(`http://${host}:${site.address().port}/`);
  for (const script of [`../node_modules/${bundle}/dist/socket.io.js`, "page.js"]) {
    await page.addScriptTag({ path: fileURLToPath(new URL(script, import.meta.url)) });
  }
  return page;
}

async function startBrowser() {
  const { chromium } = await import("playwright-core");
  const executablePath = execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
  const browser = await chromium.launch({
    executablePath,
    args: ["--disable-gpu", "--disable-quic"],
  });
  const site = createServer((_request, response) =>
    response.setHeader("content-type", "text/html").end('<!doctype html><meta charset="utf-8">'),
  );
  await once(site.listen(0, "127.0.0.1"), "listening");
  return { browser, site };
}
