import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { builtFile } from "@guestwire/linux";
import { startCommand } from "@guestwire/testing";
import { folderForTest } from "@guestwire/testing/scoped";
import { expect, test } from "vitest";
import { stampOf } from "./entries/run-compiled.ts";

test.each(["guestwire-quick", "guestwire-agent-code"])("a plain Node accepts the bytecode of %s", async (name) => {
  const stamp = stampOf(readFileSync(builtFile(`${name}.cjs`), "utf8"));
  const script = `const [, path, skip] = process.argv;
    const source = fs.readFileSync(path + ".cjs", "utf8");
    new vm.Script(source, { cachedData: fs.readFileSync(path + ".cache").subarray(0, -skip) }).cachedDataRejected`;
  const { stdout } = await startCommand([process.execPath, "-p", script, builtFile(name), `${stamp.length}`]).result;
  expect(stdout).toBe("false\n");
});

test("the bytecode of another source is not used, though that has the same length", async () => {
  const folder = folderForTest();
  const [entry, code, cache] = ["guestwire-agent.cjs", "guestwire-agent-code.cjs", "guestwire-agent-code.cache"];
  for (const name of [entry, cache]) copyFileSync(builtFile(name), join(folder, name));
  const length = readFileSync(builtFile(code)).length;
  writeFileSync(join(folder, code), "// another hash\n() => console.log('the source')".padEnd(length));
  expect((await startCommand([process.execPath, join(folder, entry), "--version"]).result).stdout).toBe("the source\n");
});
