import { create, type DescField, type DescMessage, fromBinary, ScalarType, toBinary } from "@bufbuild/protobuf";
import { check } from "@guestwire/testing/fuzz";
import fc from "fast-check";
import { expect, test } from "vitest";
import * as protocol from "../index.ts";

const { decodeMessage, encodeMessage, ExecRequestSchema, ExecResponseSchema, AckRequestSchema } = protocol;
const schemas = Object.values(protocol).filter((each) => (each as DescMessage).kind === "message") as DescMessage[];

const text = fc.oneof(fc.string({ unit: "binary" }), fc.string({ minLength: 60, maxLength: 140 }), fc.string());
const scalars: Partial<Record<ScalarType, fc.Arbitrary<unknown>>> = {
  [ScalarType.STRING]: text,
  [ScalarType.BYTES]: fc.uint8Array(),
  [ScalarType.BOOL]: fc.boolean(),
  [ScalarType.DOUBLE]: fc.double({ noNaN: true }).map((value) => value || 0),
  [ScalarType.INT32]: fc.integer(),
  [ScalarType.UINT32]: fc.integer({ min: 0, max: 2 ** 32 - 1 }),
  [ScalarType.INT64]: fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n),
  [ScalarType.UINT64]: fc.oneof(fc.bigInt(0n, 2n ** 64n - 1n), fc.bigInt(0n, 300n)),
};

function valuesOf(field: DescField) {
  const one = field.message ? initsOf(field.message) : scalars[field.scalar ?? ScalarType.INT32];
  if (!one) throw new Error(`${field} has a new type: add it to encode.ts, decode.ts and this test`);
  if (field.fieldKind === "list") return fc.array(one, { maxLength: 3 });
  if (field.fieldKind !== "map") return one;
  expect(field.mapKey).toBe(ScalarType.STRING);
  const keys = text.filter((key) => key !== "__proto__");
  return fc.dictionary(keys, one, { maxKeys: 3, noNullPrototype: true });
}

function initsOf(schema: DescMessage): fc.Arbitrary<object> {
  const choice = (field: DescField) => valuesOf(field).map((value) => ({ case: field.localName, value }));
  const members = schema.members.map((member) => [
    member.localName,
    member.kind === "oneof" ? fc.oneof(...member.fields.map(choice)) : valuesOf(member),
  ]);
  return fc.record(Object.fromEntries(members), { requiredKeys: [] });
}

test("every message is written and read as the library does it, merging included", () => {
  expect(schemas.length).toBeGreaterThan(50);
  for (const schema of schemas) {
    const property = fc.property(initsOf(schema), initsOf(schema), (first, second) => {
      const bytes = encodeMessage(schema, first);
      expect(bytes).toEqual(toBinary(schema, create(schema, first)));
      const both = Uint8Array.from([...bytes, ...encodeMessage(schema, second)]);
      expect(decodeMessage(schema, both)).toStrictEqual(fromBinary(schema, both));
    });
    check(property, 20);
  }
});

test("lengths on both sides of each size of a length, and of the scratch buffer", () => {
  for (const edge of [128, 16_384, 2 ** 21]) {
    for (let length = edge - 24; length < edge + 4; length++) {
      const init = { record: { command: "x".repeat(length), pid: 7 }, stdout: Uint8Array.of(1, 2, 3) };
      const wanted = toBinary(ExecResponseSchema, create(ExecResponseSchema, init));
      expect(Buffer.compare(encodeMessage(ExecResponseSchema, init), wanted)).toBe(0);
    }
  }
});

test("a message that is cut short is refused whenever the library refuses it", () => {
  const outcome = (read: () => unknown) => {
    try {
      return read();
    } catch {
      return "refused";
    }
  };
  check(
    fc.property(initsOf(ExecResponseSchema), fc.nat(), (init, cut) => {
      const whole = encodeMessage(ExecResponseSchema, init);
      const bytes = whole.slice(0, cut % (whole.length + 1));
      const wanted = outcome(() => fromBinary(ExecResponseSchema, bytes));
      expect(outcome(() => decodeMessage(ExecResponseSchema, bytes))).toEqual(wanted);
    }),
  );
});

test("unknown fields are dropped, and text that is not UTF-8 is refused", () => {
  const known = encodeMessage(AckRequestSchema, { id: "a" });
  const unknown = [0xa2, 0x06, 2, 9, 9];
  expect(decodeMessage(AckRequestSchema, Uint8Array.of(...unknown, ...known))).toStrictEqual(
    create(AckRequestSchema, { id: "a" }),
  );
  expect(() => decodeMessage(AckRequestSchema, known.with(-1, 0xff))).toThrow();
});

test("__proto__ is a key like any other", () => {
  const env = JSON.parse('{"__proto__":"x"}');
  const decoded = decodeMessage(ExecRequestSchema, encodeMessage(ExecRequestSchema, { env }));
  expect(Object.entries(decoded.env)).toEqual([["__proto__", "x"]]);
});

test.each([{ timeoutMs: -1 }, { timeoutMs: 1.5 }, { timeoutMs: 2 ** 32 }, { stdin: "text" }, { args: "abc" }])(
  "%o is refused by the name of its field",
  (init) => {
    expect(() => encodeMessage(ExecRequestSchema, init as never)).toThrow(/ExecRequest\.\w+ cannot hold/);
  },
);
