// The benchmark's subscribe and publish protocol, on the official Socket.IO server.
//
// usage: node server.js PORT [--deflate] [--cert FILE --key FILE] [--redis URL]
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { parseArgs } from "node:util";
import { createAdapter } from "@socket.io/redis-streams-adapter";
import { createClient } from "redis";
import { Server } from "socket.io";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    deflate: { type: "boolean", default: false },
    cert: { type: "string" },
    key: { type: "string" },
    redis: { type: "string" },
  },
});
const listener =
  values.cert && values.key
    ? https.createServer({ cert: readFileSync(values.cert), key: readFileSync(values.key) })
    : http.createServer();
// Without compression it frames a broadcast once for all of its clients.
const io = new Server(listener, {
  allowEIO3: true,
  maxHttpBufferSize: 5 << 20,
  perMessageDeflate: values.deflate && { threshold: 1024 },
});
if (values.redis) {
  io.adapter(createAdapter(await createClient({ url: values.redis }).connect()));
}

for (const namespace of ["/feed", "/control"]) {
  const clients = io.of(namespace);
  clients.on("connection", (socket) => {
    socket.on("subscribe", (/** @type {{topic: string}} */ { topic }) => socket.join(topic));
    socket.on("ack", () => {});
    socket.on("publish", (/** @type {{topic: string, payload: unknown}} */ { topic, payload }) => {
      const metadata = { namespace, topic, messageId: randomUUID(), ackRequired: false };
      clients.to(topic).emit("topic-message", { metadata, payload });
    });
  });
}
listener.listen(Number(positionals[0]), "127.0.0.1");
