import { fileURLToPath } from "node:url";
import type { Plugin } from "esbuild";

const TO_JSON = fileURLToPath(new URL("to-json.js", import.meta.resolve("@bufbuild/protobuf")));
const BYTES = fileURLToPath(new URL("entries/proto-bytes.ts", import.meta.url));

/** Lets Node encode the bytes in JSON messages. */
export const nativeBase64: Plugin = {
  name: "native-base64",
  setup: ({ onResolve }) =>
    onResolve({ filter: /\/wire\/index\.js$/ }, ({ importer }) => (importer === TO_JSON ? { path: BYTES } : undefined)),
};
