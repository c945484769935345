import { setTimeout as sleep } from "node:timers/promises";

export { sleep };

/** Resolves to the first truthy result of `check`. `what` may be a function, for a late description. */
export async function until(what, check, timeoutMs = 30_000) {
  const deadline = Date.now() + timeoutMs;
  for (;;) {
    const result = await check();
    if (result) return result;
    if (Date.now() > deadline) {
      throw new Error(`timed out waiting for ${typeof what === "function" ? what() : what}`);
    }
    await sleep(5);
  }
}

/** The integers from `start` up to, but not including, `end`. */
export function range(start, end) {
  return Array.from({ length: end - start }, (_, index) => start + index);
}
