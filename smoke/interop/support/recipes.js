import assert from "node:assert/strict";
import { readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

import { newFolder } from "./process.js";

/**
 * Saves the code block that has `title="name"` on a page of the manual, and gives its path. The file
 * can import the packages that the tests use.
 */
export function recipe(page, name) {
  const text = readFileSync(new URL(`../../../docs/${page}`, import.meta.url), "utf8");
  const blocks = [...text.matchAll(/^```\w+ title="(.+)"\n([^]*?)^```$/gm)];
  const block = blocks.find(([, title]) => title === name);
  assert.ok(block, `${page} has no code block named ${name}`);

  const folder = newFolder();
  symlinkSync(
    fileURLToPath(new URL("../node_modules", import.meta.url)),
    join(folder, "node_modules"),
  );
  writeFileSync(join(folder, "package.json"), '{"type": "module"}');
  writeFileSync(join(folder, name), block[2]);
  return join(folder, name);
}
