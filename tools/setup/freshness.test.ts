import { cpSync, mkdirSync, mkdtempSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { afterEach, beforeEach, expect, test } from "vitest";
import { dependenciesAreInstalled, outputFingerprint, sourceFingerprint } from "./freshness.mjs";
import { ROOT } from "./step.mjs";

let root = "";
beforeEach(() => {
  root = mkdtempSync(join(tmpdir(), "guestwire-freshness-"));
  cpSync(join(ROOT, "nx.json"), join(root, "nx.json"));
});
afterEach(() => rmSync(root, { recursive: true }));

function write(path, content = "") {
  mkdirSync(dirname(join(root, path)), { recursive: true });
  writeFileSync(join(root, path), typeof content === "string" ? content : JSON.stringify(content));
}

test.each(["agent/src/a.ts", "packages/foundations/linux/native/a.c", "tools/build/a.ts", "package-lock.json"])(
  "adding, editing and removing %s are noticed",
  (path) => {
    const without = sourceFingerprint(root);
    write(path, "1");
    const added = sourceFingerprint(root);
    write(path, "22");
    expect(new Set([without, added, sourceFingerprint(root)]).size).toBe(3);
    rmSync(join(root, path));
    expect(sourceFingerprint(root)).toBe(without);
  },
);

test("tests, docs and installed packages cause no build", () => {
  const before = sourceFingerprint(root);
  for (const path of ["agent/src/a.test.ts", "docs/a.md", "agent/node_modules/a.js"]) write(path);
  expect(sourceFingerprint(root)).toBe(before);
});

test("a built file may be copied again, but not removed", () => {
  write("dist/native/a.node");
  const before = outputFingerprint(root);
  utimesSync(join(root, "dist/native/a.node"), 1, 1);
  expect(outputFingerprint(root)).toBe(before);
  rmSync(join(root, "dist/native/a.node"));
  expect(outputFingerprint(root)).not.toBe(before);
});

test("dependencies count as installed when all but the optional ones have the locked version", () => {
  const a = { "node_modules/a": { version: "1.0.0" } };
  write("package-lock.json", { packages: { "": {}, ...a, "node_modules/b": { version: "1.0.0", optional: true } } });
  expect(dependenciesAreInstalled(root)).toBe(false);
  for (const [packages, expected] of [
    [{}, false],
    [{ "node_modules/a": { version: "0.9.0" } }, false],
    [a, true],
  ]) {
    write("node_modules/.package-lock.json", { packages });
    expect(dependenciesAreInstalled(root)).toBe(expected);
  }
});
