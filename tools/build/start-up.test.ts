import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { toBinary } from "@bufbuild/protobuf";
import { FileDescriptorProtoSchema } from "@bufbuild/protobuf/wkt";
import { builtFile } from "@guestwire/linux";
import * as schema from "@guestwire/protocol";
import { startCommand } from "@guestwire/testing";
import { folderForTest } from "@guestwire/testing/scoped";
import { build } from "esbuild";
import { expect, test } from "vitest";
import { decodedDescriptors } from "./decoded-descriptors.ts";
import { stampOf } from "./entries/run-compiled.ts";

test("descriptors that were decoded by the build are those of the generated code", async () => {
  const outfile = join(folderForTest(), "schema.cjs");
  const entryPoints = [join(import.meta.dirname, "../../packages/protocol/src/schema.ts")];
  await build({ entryPoints, outfile, bundle: true, format: "cjs", plugins: [decodedDescriptors] });
  expect(readFileSync(outfile, "utf8")).not.toMatch(/\bfileDesc\(/);
  const filesOf = (module) =>
    Object.keys(module)
      .filter((name) => name.startsWith("file_"))
      .sort()
      .flatMap((name) => [module[name], ...module[name].dependencies])
      .map(({ proto, messages }) => [
        toBinary(FileDescriptorProtoSchema, proto),
        messages.flatMap(({ fields }) =>
          fields.map((field) => [field.localName, field.presence, field.oneof?.localName]),
        ),
      ]);
  expect(filesOf(schema).length).toBeGreaterThan(6);
  expect(filesOf(createRequire(outfile)(outfile))).toEqual(filesOf(schema));
});

test.each(["guestwire-quick", "guestwire-agent-code"])("a plain Node accepts the bytecode of %s", async (name) => {
  const stamp = stampOf(readFileSync(builtFile(`${name}.cjs`), "utf8"));
  const script = `const [, path, skip] = process.argv;
    const source = "(function (require, __dirname) {" + fs.readFileSync(path + ".cjs", "utf8") + "\\n})";
    new vm.Script(source, { cachedData: fs.readFileSync(path + ".cache").subarray(skip) }).cachedDataRejected`;
  const { stdout } = await startCommand([process.execPath, "-p", script, builtFile(name), `${stamp.length}`]).result;
  expect(stdout).toBe("false\n");
});

test("the bytecode of another source is not used, though that has the same length", async () => {
  const folder = folderForTest();
  const [entry, code, cache] = ["guestwire-agent.cjs", "guestwire-agent-code.cjs", "guestwire-agent-code.cache"];
  for (const name of [entry, cache]) copyFileSync(builtFile(name), join(folder, name));
  const length = readFileSync(builtFile(code)).length;
  writeFileSync(join(folder, code), "// another hash\nconsole.log('the source')".padEnd(length));
  expect((await startCommand([process.execPath, join(folder, entry), "--version"]).result).stdout).toBe("the source\n");
});
