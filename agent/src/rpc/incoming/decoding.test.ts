import { randomBytes } from "node:crypto";
import { create, equals, fromJsonString, toBinary, toJsonString } from "@bufbuild/protobuf";
import {
  BatchRequestSchema,
  DEFAULT_LIMITS,
  ExecRequestSchema,
  FileService,
  ProcessService,
  StreamRequestSchema,
} from "@guestwire/protocol";
import { check, messageOf } from "@guestwire/testing/fuzz";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Fault } from "../../fault.ts";
import { binaryDecoder } from "./binary.ts";
import { jsonDecoder } from "./json.ts";

const size = (decoder, schema, bytes) => decoder(schema, Buffer.from(bytes), DEFAULT_LIMITS, false);
const decode = (decoder, schema, bytes) => size(decoder, schema, bytes).decode();
const schemas = [...ProcessService.methods, ...FileService.methods].map(({ input }) => input);

test("any request is decoded as the library decodes it, in both encodings", () => {
  const words = { "*": ["", "data", 'é"\\', "}],", "abc?".repeat(2000)] };
  const anyRequest = fc.oneof(...schemas.map((schema) => messageOf(schema, words).map((each) => () => [schema, each])));
  check(
    fc.property(anyRequest, fc.boolean(), (get, useProtoFieldName) => {
      const [schema, message] = get();
      expect(equals(schema, decode(binaryDecoder, schema, toBinary(schema, message)), message)).toBe(true);
      // A generated time may be out of range, which JSON cannot encode. So a message with a time skips the JSON check.
      if (/"seconds|"nanos/.test(fc.stringify(message))) return;
      const json = toJsonString(schema, message, { useProtoFieldName, prettySpaces: 1 });
      expect(equals(schema, decode(jsonDecoder, schema, json), fromJsonString(schema, json))).toBe(true);
    }),
    400,
  );
});

test("any bytes give a message or a typed error", () => {
  const json = fc.array(fc.constantFrom(...'{}[]",:\\', '"stdin"', '"calls"', '"env"', "A".repeat(5000)));
  const input = fc.oneof(
    fc.uint8Array(),
    json.map((parts) => parts.join("")),
  );
  const schema = fc.constantFrom(0, 1).map((index) => () => [ExecRequestSchema, BatchRequestSchema][index]);
  check(
    fc.property(fc.constantFrom(binaryDecoder, jsonDecoder), schema, input, (decoder, get, bytes) => {
      try {
        expect(decode(decoder, get(), bytes).$typeName).toBe(get().typeName);
      } catch (error) {
        expect(error).toBeInstanceOf(Fault);
      }
    }),
    3000,
  );
});

test.each([
  ["plainly", (text) => text],
  ["in the URL alphabet, unpadded", (text) => text.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "")],
  ["with escaped slashes and plus signs", (text) => text.replaceAll("/", "\\/").replaceAll("+", "\\u002B")],
  ["in lines", (text) => text.replace(/.{76}/g, "$&\\r\\n")],
])("large bytes in JSON may be written %s", (_, write) => {
  for (const length of [300_000, 300_001, 300_002]) {
    const script = randomBytes(length);
    const json = `{"start":{"script":"${write(script.toString("base64"))}","command":"sh"}}`;
    const { keptBytes, decode } = size(jsonDecoder, StreamRequestSchema, json);
    const { value } = decode().execution;
    expect([script.equals(value.script), value.command]).toEqual([true, "sh"]);
    expect(keptBytes).toBeLessThan(1.2 * length);
  }
});

test("JSON that would lose or alter bytes is refused", () => {
  const refused = { code: "INVALID_ARGUMENT" };
  for (const json of [`{"stdin":"${"A".repeat(9000)}*AAA"}`, `{"stdin":"${"A".repeat(9001)}"}`, '{"stdim":""}'])
    expect(() => decode(jsonDecoder, ExecRequestSchema, json)).toThrow(expect.objectContaining(refused));
  const latin1 = Buffer.from('{"command":"é"}', "latin1");
  expect(() => decode(jsonDecoder, ExecRequestSchema, latin1)).toThrow(expect.objectContaining(refused));
});

test("a small field does not keep a large request's bytes alive", () => {
  const request = create(ExecRequestSchema, { stdin: Buffer.of(1), script: Buffer.alloc(1_000_000) });
  const { stdin } = decode(binaryDecoder, ExecRequestSchema, toBinary(ExecRequestSchema, request));
  expect(stdin.buffer.byteLength).toBe(1);
});
