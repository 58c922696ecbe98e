// Helpers for property tests. Under `npm test` a property gets a fixed seed and number of runs. Under `npm run fuzz` it
// gets a random seed and as many runs as fit in a time limit.
import { create, type DescField, type DescMessage, type MessageShape, ScalarType } from "@bufbuild/protobuf";
import fc from "fast-check";

const { FUZZ_SECONDS, FUZZ_SEED, FUZZ_PATH } = process.env;

export function fuzzParameters(numRuns: number): fc.Parameters<unknown> {
  const replay = FUZZ_SEED ? { seed: Number(FUZZ_SEED), path: FUZZ_PATH } : {};
  if (!FUZZ_SECONDS) return { numRuns, seed: 1, ...replay };
  return { numRuns: Number.MAX_SAFE_INTEGER, interruptAfterTimeLimit: Number(FUZZ_SECONDS) * 1000, ...replay };
}

export function check<T>(property: fc.IAsyncProperty<T>, runs?: number): Promise<void>;
export function check<T>(property: fc.IProperty<T>, runs?: number): void;
export function check<T>(property: fc.IRawProperty<T>, runs = 100): Promise<void> | void {
  return fc.assert(property, fuzzParameters(runs));
}

/** Places at which to cut bytes, for `cutUp`. */
export const cuts: fc.Arbitrary<number[]> = fc.array(fc.nat(), { maxLength: 12 });

/** The bytes in pieces, none of them empty. */
export function cutUp(bytes: Buffer, places: readonly number[]): Buffer[] {
  const ends = [...places.map((place) => place % (bytes.length + 1)), bytes.length].sort((a, b) => a - b);
  return ends.map((end, index) => bytes.subarray(ends[index - 1] ?? 0, end)).filter(({ length }) => length > 0);
}

/** Text made of the words that a parser looks for, and of any others. */
export function textOf(...words: string[]): fc.Arbitrary<string> {
  const other = fc.oneof(fc.string({ unit: "binary", maxLength: 2 }), fc.constantFrom("\0", "\n", "\r", " ", "\u2028"));
  const word = fc.oneof({ weight: 6, arbitrary: fc.constantFrom(...words) }, { weight: 1, arbitrary: other });
  return fc.array(word, { maxLength: 12 }).map((all) => all.join(""));
}

/**
 * The values to use for text and bytes fields, by field name, with "*" for all other fields. For a map they are the
 * keys. Naming a field of any type here, even with an empty list, makes it present in nearly every message.
 */
export type Words = Record<string, readonly string[]> & { "*": readonly string[] };

/**
 * Generates well-formed messages with boundary numbers and unknown enum values. All text comes from `words`, so a
 * message never names a program or path that the test did not choose.
 */
export function messageOf<Desc extends DescMessage>(schema: Desc, words: Words): fc.Arbitrary<MessageShape<Desc>> {
  const members = schema.members.map((member): [string, fc.Arbitrary<unknown>] => {
    const fields = member.kind === "oneof" ? member.fields : [];
    const value =
      member.kind === "field"
        ? fieldOf(member, words)
        : fc.oneof(...fields.map((field) => fieldOf(field, words).map((value) => ({ case: field.localName, value }))));
    // Omit most fields. Otherwise one invalid field would nearly always get the message refused before the others were
    // used.
    const needed = member.kind === "oneof" || member.name in words;
    const absent = { weight: needed ? 1 : 3 * schema.members.length, arbitrary: fc.constant(undefined) };
    return [member.localName, fc.oneof(absent, { weight: 16, arbitrary: value })];
  });
  return fc.record(Object.fromEntries(members)).map((init) => create(schema, init as never));
}

function fieldOf(field: DescField, words: Words): fc.Arbitrary<unknown> {
  const text = fc.constantFrom(...(words[field.name]?.length ? (words[field.name] ?? []) : words["*"]));
  const one = field.message
    ? messageOf(field.message, words)
    : field.enum
      ? fc.integer({ min: 0, max: field.enum.values.length })
      : scalarOf(field.scalar, text);
  if (field.fieldKind === "list") return fc.array(one, { maxLength: 3 });
  return field.fieldKind === "map" ? fc.dictionary(text, one, { maxKeys: 2, noNullPrototype: true }) : one;
}

function scalarOf(type: ScalarType | undefined, text: fc.Arbitrary<string>): fc.Arbitrary<unknown> {
  const edges = (bits: number, signed: boolean): fc.Arbitrary<bigint> => {
    const powers = [16, 31, 32, 53, 63, 64].filter((power) => power <= bits).map((power) => 2n ** BigInt(power));
    const edge = fc.constantFrom(255n, 256n, ...powers, ...powers.map((power) => power - 1n));
    return fc
      .oneof(fc.bigInt(0n, 3n), fc.bigInt(0n, 3n), edge)
      .map((value) => (signed ? BigInt.asIntN(bits, value) : BigInt.asUintN(bits, value)));
  };
  switch (type) {
    case ScalarType.STRING:
      return text;
    case ScalarType.BYTES:
      return text.map((each) => Uint8Array.from(Buffer.from(each, "latin1")));
    case ScalarType.BOOL:
      return fc.boolean();
    case ScalarType.DOUBLE:
      return fc.double();
    case ScalarType.INT32:
    case ScalarType.UINT32:
    case ScalarType.FIXED32:
      return edges(32, type === ScalarType.INT32).map(Number);
    case ScalarType.INT64:
    case ScalarType.UINT64:
      return edges(64, type === ScalarType.INT64);
    default:
      throw new Error(`no values are made for the type ${ScalarType[type ?? 0]}`);
  }
}
