import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";

import { until } from "./wait.js";

const scratch = mkdtempSync(join(tmpdir(), "streamfence-interop-"));
process.on("exit", () => rmSync(scratch, { recursive: true, force: true }));

/** An empty folder that goes when this process ends. */
export function newFolder() {
  return mkdtempSync(join(scratch, "test-"));
}

/** A loopback port for a program that cannot pick one by itself. */
export async function freePort() {
  const listener = createServer().listen(0, "127.0.0.1");
  await once(listener, "listening");
  const { port } = listener.address();
  await once(listener.close(), "close");
  return port;
}

/** A program that ends with the test `t` at the latest. */
export class Program {
  stdout = "";
  stderr = "";
  #ended;

  constructor(t, command, args, options = {}) {
    this.child = spawn(command, args, options);
    this.child.stdout.setEncoding("utf8").on("data", (text) => (this.stdout += text));
    this.child.stderr.setEncoding("utf8").on("data", (text) => (this.stderr += text));
    this.#ended = once(this.child, "close");
    t.after(() => this.stop("SIGKILL"));
  }

  get output() {
    return this.stdout + this.stderr;
  }

  /** Waits until the program has printed something that matches `pattern`. */
  printed(pattern) {
    return until(
      () => `${this.child.spawnfile} to print ${pattern}, but it printed:\n${this.output}`,
      () => this.output.match(pattern),
    );
  }

  /** Sends `signal`, and resolves to the exit code. */
  async stop(signal) {
    this.child.kill(signal);
    const [code] = await this.#ended;
    return code;
  }
}
