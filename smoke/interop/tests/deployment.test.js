// The programs around a deployed server: nginx, TLS clients and Prometheus.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { CLIENTS, dial, onEachTransport, subscriber } from "../support/client.js";
import { freePort, newFolder, Program } from "../support/process.js";
import { RELIABLE, serve } from "../support/server.js";
import { range } from "../support/wait.js";

// The second header is spelled as Firefox sends it.
const PASS_UPGRADE = `
  proxy_set_header upgrade $http_upgrade;
  proxy_set_header connection "keep-alive, Upgrade";`;

async function startNginx(t, server, directives) {
  const folder = newFolder();
  const port = await freePort();
  const temporaryPaths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(
    (name) => `${name}_temp_path ${name};`,
  );
  writeFileSync(
    join(folder, "nginx.conf"),
    `daemon off; master_process off; pid nginx.pid; error_log stderr notice;
     events {}
     http {
       access_log off; ${temporaryPaths.join(" ")}
       server {
         listen 127.0.0.1:${port};
         location /socket.io/ {
           proxy_pass ${server.origin};
           proxy_http_version 1.1;
           proxy_set_header Host $host;
           ${directives}
         }
       }
     }`,
  );
  const nginx = new Program(t, "nginx", ["-p", folder, "-c", "nginx.conf", "-e", "stderr"]);
  await nginx.printed(/getrlimit|OS: /);
  return `http://127.0.0.1:${port}/feed`;
}

/** Writes a self-signed certificate for the loopback address into `folder`. */
function issueCertificate(folder) {
  const tls = {
    certChainPemPath: join(folder, "cert.pem"),
    privateKeyPemPath: join(folder, "key.pem"),
  };
  const request =
    "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=interop";
  const names = ["-addext", "subjectAltName=IP:127.0.0.1"];
  const files = ["-out", tls.certChainPemPath, "-keyout", tls.privateKeyPemPath];
  execFileSync("openssl", [...request.split(" "), ...names, ...files], { stdio: "pipe" });
  return { tls, ca: readFileSync(tls.certChainPemPath, "utf8") };
}

async function assertDelivers(server, client) {
  const payloads = [...range(0, 10), "😀".repeat(50_000)];
  const before = client.payloads.length;
  client.ackAll();
  await server.publish(payloads);
  await server.drained();
  assert.deepEqual(client.payloads.slice(before), payloads);
  assert.deepEqual(client.calls("disconnect"), []);
}

for (const driver of CLIENTS) {
  test(`${driver} upgrades through nginx`, async (t) => {
    const server = await serve(t, RELIABLE);
    const client = await subscriber(t, await startNginx(t, server, PASS_UPGRADE), { driver });
    await client.upgraded();
    await assertDelivers(server, client);
  });

  test(`${driver} keeps polling through an nginx that strips the upgrade headers`, async (t) => {
    const server = await serve(t, RELIABLE);
    const client = await subscriber(t, await startNginx(t, server, ""), { driver });
    await assertDelivers(server, client);
    assert.equal(await client.transport(), "polling");
  });
}

onEachTransport(CLIENTS, (options) => {
  test("TLS", async (t) => {
    const { tls, ca } = issueCertificate(newFolder());
    const server = await serve(t, RELIABLE, { transportMode: "WSS", tls });
    const trust = { ca, rejectUnauthorized: true, caPath: tls.certChainPemPath };
    await assertDelivers(
      server,
      await subscriber(t, server.url.replace("http", "https"), { ...options, ...trust }),
    );
  });
});

test("a swapped certificate is served while a connected client goes on receiving", async (t) => {
  const folder = newFolder();
  const { tls, ca } = issueCertificate(folder);
  const server = await serve(t, RELIABLE, {
    transportMode: "WSS",
    tls: { ...tls, reloadIntervalMs: 100 },
  });
  const url = server.url.replace("http", "https");
  const options = { transports: ["websocket"], rejectUnauthorized: true };
  const client = await subscriber(t, url, { ...options, ca });

  const trustingOnlyTheNew = await dial(t, url, { ...options, ca: issueCertificate(folder).ca });
  await trustingOnlyTheNew.got("connect");
  await assertDelivers(server, client);
});

test("promtool accepts the metrics, at the start and after traffic", async (t) => {
  const awkward = 'quote" back\\slash 😀';
  const server = await serve(t, [
    { ...RELIABLE, overflowAction: "SPILL_TO_DISK", maxQueuedMessagesPerClient: 2 },
    { topics: [awkward, "prices.*"], overflowAction: "DROP_OLDEST" },
  ]);
  const check = async () =>
    execFileSync("promtool", ["check", "metrics"], { input: await server.metrics() });
  await check();

  await assertDelivers(server, await subscriber(t, server.url));
  const stalled = await subscriber(t, server.url, {}, { topic: awkward, window: 1 });
  await server.publish(range(0, 100), { topic: awkward });
  await stalled.got("topic-message");
  assert.ok((await server.metric("wsserver_messages_lost_total")) > 0);
  await check();
});
