import { once } from "node:events";
import { connect, createServer } from "node:net";
import { Transform } from "node:stream";

import { sleep } from "./wait.js";

/**
 * Starts a TCP proxy to a loopback port, for the test `t`. `admit(head, link)` sees the first bytes
 * of each connection and may delay it. `bytesPerSecond` slows what the server sends.
 */
export async function startProxy(t, port, options = {}) {
  const proxy = new FaultyProxy(port, options);
  await once(proxy.listener.listen(0, "127.0.0.1"), "listening");
  proxy.url = `http://127.0.0.1:${proxy.listener.address().port}/feed`;
  t.after(() => {
    proxy.listener.close();
    proxy.cut();
  });
  return proxy;
}

export function isUpgrade(head) {
  return head.includes("transport=websocket");
}

class FaultyProxy {
  /** While true, new connections are closed at once. */
  refusing = false;
  bytesToClients = 0;
  /** Runs once, just before the server's next bytes would be passed on. */
  beforeNextData;
  #links = new Set();

  constructor(port, options) {
    this.listener = createServer({ noDelay: true }, (client) => {
      if (this.refusing) return client.destroy();
      const link = new Link(client);
      this.#links.add(link);
      client.once("data", async (head) => {
        client.pause().unshift(head);
        await options.admit?.(head, link);
        link.open(port, options.bytesPerSecond, (count) => this.#onData(count));
      });
      client.on("close", () => link.silent || this.#links.delete(link));
    });
  }

  /** Closes every connection, so that both ends notice. */
  cut() {
    this.#links.forEach((link) => link.cut());
    this.#links.clear();
  }

  /** Makes every open connection swallow its bytes, so that neither end notices. */
  blackhole() {
    this.#links.forEach((link) => (link.silent = true));
  }

  #onData(count) {
    this.bytesToClients += count;
    const action = this.beforeNextData;
    this.beforeNextData = undefined;
    action?.();
  }
}

class Link {
  silent = false;
  /** Sees each chunk from the server before it is passed on, and may delay it. */
  onServerData = () => {};
  #sockets = [];

  constructor(client) {
    this.#watch(client);
  }

  open(port, bytesPerSecond, count) {
    const [client] = this.#sockets;
    if (client.destroyed) return;
    const server = this.#watch(connect({ port, host: "127.0.0.1", noDelay: true }));
    this.#forward(client, server, () => {});
    this.#forward(server, client, async (chunk) => {
      if (this.silent) return;
      count(chunk.length);
      await this.onServerData(chunk);
      if (bytesPerSecond) await sleep((chunk.length * 1000) / bytesPerSecond);
    });
  }

  cut() {
    this.#sockets.forEach((socket) => socket.destroy());
  }

  #watch(socket) {
    this.#sockets.push(socket);
    return socket.on("error", () => this.silent || this.cut());
  }

  #forward(from, to, inspect) {
    const gate = new Transform({
      transform: async (chunk, _encoding, done) => {
        await inspect(chunk);
        done(null, this.silent ? undefined : chunk);
      },
    });
    gate.on("end", () => this.silent || to.end());
    from.pipe(gate).pipe(to, { end: false });
  }
}
