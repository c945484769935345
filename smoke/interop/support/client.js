import assert from "node:assert/strict";
import { describe } from "node:test";

import { drivers } from "./drivers.js";
import { until } from "./wait.js";

export const CLIENTS = Object.keys(drivers);
export const NODE_CLIENTS = CLIENTS.filter((name) => name.startsWith("socket.io-client"));
export const PYTHON_CLIENTS = CLIENTS.filter((name) => name.startsWith("python"));
export const TRANSPORTS = ["websocket", "polling"];

const EVENTS = [
  ...["connect", "connect_error", "disconnect", "error"],
  ...["subscribed", "unsubscribed", "control", "topic-message", "gap"],
];

/** Declares `suite` once for each client on each transport, and gives it the options for `connect`. */
export function onEachTransport(clients, suite) {
  for (const driver of clients) {
    for (const transport of TRANSPORTS) {
      describe(`${driver} on ${transport}`, () => suite({ driver, transports: [transport] }));
    }
  }
}

/** Starts a client for the test `t`. Options but `driver` and `events` go to the client library. */
export async function dial(
  t,
  url,
  { driver = "socket.io-client 4", events = [], ...options } = {},
) {
  const client = new Client();
  const receive = (event, args) => client.receive(event, args);
  client.link = await drivers[driver](
    t,
    url,
    { ...options, events: [...EVENTS, ...events] },
    receive,
  );
  return client;
}

/** Like `dial`, and waits for the connection. */
export async function connect(t, url, options) {
  const client = await dial(t, url, options);
  await client.got("connect");
  return client;
}

/** Like `connect`, and subscribes to `news` with the fields of `request`. */
export async function subscriber(t, url, options, request) {
  const client = await connect(t, url, options);
  await client.subscribe(request);
  return client;
}

/** A real client, with a record of all that it has received. */
class Client {
  /** The names of all events so far, in order. */
  history = [];
  #calls = new Map();
  #handlers = new Map();

  receive(event, args) {
    this.history.push(event);
    this.calls(event).push(args);
    this.#handlers.get(event)?.(...args);
  }

  /** The library's own socket, for the Node.js clients. */
  get socket() {
    return this.link.socket;
  }

  get payloads() {
    return this.bodies("topic-message").map(({ payload }) => payload);
  }

  /** The argument lists with which `event` has arrived. */
  calls(event) {
    if (!this.#calls.has(event)) this.#calls.set(event, []);
    return this.#calls.get(event);
  }

  /** The first arguments with which `event` has arrived. */
  bodies(event) {
    return this.calls(event).map(([body]) => body);
  }

  /** Waits until `event` has arrived `count` times, and resolves to its bodies. */
  async got(event, count = 1, timeoutMs = undefined) {
    await until(
      () =>
        `${count} of "${event}", but got ${this.calls(event).length}; the last events were ${this.history.slice(-8)}`,
      () => this.calls(event).length >= count,
      timeoutMs,
    );
    return this.bodies(event);
  }

  /** Sets the one handler of `event`. */
  on(event, handler) {
    this.#handlers.set(event, handler);
  }

  emit(event, ...args) {
    this.link.emit(event, args);
  }

  /** Emits with a callback, and resolves to the callback's arguments. */
  call(event, ...args) {
    let answer;
    this.link.emit(event, args, (...values) => (answer = values));
    return until(`the answer to "${event}"`, () => answer);
  }

  async request(event, body) {
    const [answer] = await this.call(event, body);
    return answer;
  }

  async subscribe(request) {
    const answer = await this.request("subscribe", { topic: "news", ...request });
    assert.equal(answer.error, undefined);
    return answer;
  }

  ack({ metadata: { topic, messageId } }, fields) {
    this.emit("ack", { topic, messageId, ...fields });
  }

  /** Acknowledges every message so far, and each later one as it arrives. */
  ackAll() {
    this.bodies("topic-message").forEach((message) => this.ack(message));
    this.on("topic-message", (message) => this.ack(message));
  }

  transport() {
    return this.link.transport();
  }

  upgraded() {
    return until("the upgrade", async () => (await this.transport()) === "websocket");
  }
}
