import { create, equals, fromBinary } from "@bufbuild/protobuf";
import { AttachRequestSchema, DialRequestSchema, ExecRequestSchema } from "@guestwire/protocol";
import { expect, test } from "vitest";
import { encodeRequest } from "./encode.ts";

const data = new Uint8Array(100_000).fill(7);

test.each([
  [DialRequestSchema, { data, eof: true }],
  [ExecRequestSchema, { command: "cat", stdin: data, script: data, args: ["-"] }],
  [AttachRequestSchema, { kind: { case: "input", value: { offset: 2n ** 40n, data, eof: true } } }],
])("bulk data is not copied, and the message is the same (%#)", (schema, init) => {
  for (const given of [init, create(schema, init)]) {
    const pieces = encodeRequest(schema, given);
    const bytes = Buffer.concat(pieces);
    expect(pieces.at(-1)).toBe(data);
    expect(bytes.readUInt32BE(1)).toBe(bytes.length - 5);
    expect(equals(schema, fromBinary(schema, bytes.subarray(5)), create(schema, init))).toBe(true);
  }
});
