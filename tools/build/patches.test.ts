import { build } from "esbuild";
import { expect, test } from "vitest";
import { nativeBase64, withoutOtherVerbs } from "./patches.ts";

const bundle = (contents, plugins) =>
  build({
    stdin: { contents, resolveDir: import.meta.dirname },
    bundle: true,
    write: false,
    logLevel: "silent",
    plugins,
  });

test.each([nativeBase64, withoutOtherVerbs])("$name fails a build in which it matches nothing", async (patch) => {
  await expect(bundle("export {}", [patch])).rejects.toThrow(`${patch.name} matched no import`);
});

test("native-base64 replaces an encoder that protobuf-es still has", async () => {
  const source = 'export { toJson } from "@bufbuild/protobuf"';
  const [plain, patched] = await Promise.all([bundle(source, []), bundle(source, [nativeBase64])]);
  const addsLetters = /base64 \+= table\[/;
  expect(plain.outputFiles[0].text).toMatch(addsLetters);
  expect(patched.outputFiles[0].text).not.toMatch(addsLetters);
});
