import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { startCommand } from "@guestwire/testing";
import { fuzzParameters } from "@guestwire/testing/fuzz";
import { folderForTest } from "@guestwire/testing/scoped";
import { expect, test } from "vitest";
import { compileAddon, compilerFor } from "../build/compiler.ts";

test("the addon takes or refuses any arguments, and the sanitizers see nothing wrong", async () => {
  const cwd = folderForTest();
  const addon = join(cwd, "addon.node");
  compileAddon(process.arch, addon, ["-g", "-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]);
  const runtime = execFileSync(compilerFor(process.arch), ["-print-file-name=libasan.so"], { encoding: "utf8" }).trim();
  // Node itself frees little at its exit.
  const sanitized = ["env", `LD_PRELOAD=${runtime}`, "ASAN_OPTIONS=detect_leaks=0"];
  // AddressSanitizer maps terabytes that it never touches. The cap on resident memory still holds.
  const uncapped = ["prlimit", "--data=unlimited:"];
  const command = [...uncapped, ...sanitized, process.execPath, join(import.meta.dirname, "addon-calls.mjs"), addon];
  const run = startCommand([...command, JSON.stringify(fuzzParameters(5000))], { cwd });
  const { code, stdout, stderr } = await run.result;
  expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
  const tally = Object.entries(JSON.parse(stdout));
  expect(tally.length).toBeGreaterThan(0);
  expect(tally.filter(([, { taken, refused }]) => taken === 0 || refused === 0)).toEqual([]);
});
