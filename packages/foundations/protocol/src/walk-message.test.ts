import { create, type DescMessage, fromBinary, toBinary } from "@bufbuild/protobuf";
import { check, messageOf } from "@guestwire/testing/fuzz";
import fc from "fast-check";
import { expect, test } from "vitest";
import * as protocol from "./index.ts";

const { BatchRequestSchema, ExecRequestSchema, walkMessage } = protocol;
const schemas = Object.values(protocol).filter((each) => (each as DescMessage).kind === "message") as DescMessage[];
const anyEncoding = fc.oneof(
  ...schemas.map((schema) =>
    messageOf(schema, { "*": ["", "a", "é€"] }).map((message) => () => [schema, toBinary(schema, message)]),
  ),
);

function survey(schema, bytes) {
  const visits = [];
  walkMessage(schema, bytes, (field, length) => visits.push([field.name, length]));
  return visits;
}

/** Counts the fields, list items and map entries that are set in a message, at any depth. */
function countValues(schema, message) {
  let count = 0;
  for (const field of schema.fields) {
    const oneof = field.oneof && message[field.oneof.localName];
    const value = oneof ? (oneof.case === field.localName ? oneof.value : undefined) : message[field.localName];
    const many = field.fieldKind === "list" || field.fieldKind === "map";
    const values = many ? Object.values(value) : value && value.length !== 0 ? [value] : [];
    for (const each of values) count += 1 + (field.message ? countValues(field.message, each) : 0);
  }
  return count;
}

test("each value is reported, with the length of a string, of bytes or of an entry", () => {
  const request = create(ExecRequestSchema, { command: "sh", args: ["-c", ""], env: { A: "b" } });
  expect(survey(ExecRequestSchema, toBinary(ExecRequestSchema, request))).toEqual([
    ["command", 2],
    ["args", 2],
    ["args", 0],
    ["env", 6],
  ]);
});

test("a wrong wire type hides no message that the decoder would make", () => {
  const bytes = toBinary(BatchRequestSchema, create(BatchRequestSchema, { calls: [{}, {}] }));
  const asVarints = bytes.map((byte) => byte & ~7);
  expect(fromBinary(BatchRequestSchema, asVarints).calls).toHaveLength(2);
  expect(survey(BatchRequestSchema, asVarints)).toEqual(survey(BatchRequestSchema, bytes));
});

test("any message is accepted, and no damage makes the decoder find more than the walk did", () => {
  const damage = fc.array(fc.tuple(fc.nat(), fc.nat(255)), { maxLength: 2 });
  check(
    fc.property(anyEncoding, damage, (get, changes) => {
      const [schema, bytes] = get();
      survey(schema, bytes);
      for (const [at, byte] of changes) bytes[at % bytes.length] = byte;
      let visits: unknown[];
      let message: unknown;
      try {
        visits = survey(schema, bytes);
        message = fromBinary(schema, bytes);
      } catch {
        return;
      }
      expect(countValues(schema, message)).toBeLessThanOrEqual(visits.length);
    }),
    3000,
  );
});
