// Generated code decodes its schema as it loads, by reflection on descriptor.proto: a sixth of a CLI call's time.
import { readFile } from "node:fs/promises";
import { fileURLToPath } from "node:url";
import { fromBinary } from "@bufbuild/protobuf";
import { FileDescriptorProtoSchema } from "@bufbuild/protobuf/wkt";
import type { Plugin } from "esbuild";
import { protoCamelCase } from "./entries/proto-names.ts";

const FILE_DESC = /\bfileDesc\("([\w+/]+)"/;
/** Not the library's index, which imports generated code in turn. */
const REGISTRY = fileURLToPath(new URL("registry.js", import.meta.resolve("@bufbuild/protobuf")));
const NAMES = fileURLToPath(new URL("entries/proto-names.ts", import.meta.url));
/** As `fileDesc`, from JSON. An own property is how a field counts as set, so it reads as the decoded message does. */
const FROM_JSON = `
import { createFileRegistry as registryOfDecoded } from ${JSON.stringify(REGISTRY)};
function decodedFileDesc(json, imports = []) {
  const root = JSON.parse(json);
  root.dependency = imports.map((file) => file.proto.name);
  return registryOfDecoded(root, (name) => imports.find((file) => file.proto.name === name)).getFile(root.name);
}`;

/** Does that decoding during the build. */
export const decodedDescriptors: Plugin = {
  name: "decoded-descriptors",
  setup({ onLoad, onResolve }) {
    onResolve({ filter: /\/reflect\/names\.js$/ }, ({ importer }) =>
      importer === REGISTRY ? { path: NAMES } : undefined,
    );
    onLoad({ filter: /\/guestwire\/v1\/\w+_pb\.ts$|\/(any|struct|timestamp)_pb\.js$/ }, async ({ path }) => {
      const source = await readFile(path, "utf8");
      const contents = source.replace(FILE_DESC, (_, base64) => `decodedFileDesc(${JSON.stringify(decode(base64))}`);
      return { contents: contents + FROM_JSON, loader: "ts" };
    });
  },
};

function decode(base64: string): string {
  const file = fromBinary(FileDescriptorProtoSchema, Buffer.from(base64, "base64"));
  // The generator leaves out the JSON names that follow the usual rule.
  for (let messages = file.messageType; messages.length > 0; messages = messages.flatMap((each) => each.nestedType)) {
    for (const field of messages.flatMap((each) => each.field)) {
      field.jsonName ||= protoCamelCase(field.name);
    }
  }
  return JSON.stringify(file);
}
