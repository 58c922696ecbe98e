// The values in a trace are JSON: protobuf's JSON for messages, and the lines of docs/drivers.md for operations. A trace
// differs from both in two ways. It writes bytes as text in place of base64, and a string such as "$id" is a variable.
import { type DescMessage, fromJson, type JsonValue, type MessageShape, toJson } from "@bufbuild/protobuf";

export type Fields = Record<string, unknown>;

/** A string under one of these keys stands for its bytes in UTF-8. */
const BYTE_KEYS = ["data", "head", "stdin", "stdout", "stderr"];
const VARIABLE = /^\$\w+$/;

/** Throws for a field that the message lacks, or a value of the wrong type. */
export function toMessage<Desc extends DescMessage>(schema: Desc, json: object): MessageShape<Desc> {
  return fromJson(schema, withBase64(json) as JsonValue);
}

/** Fields that have their default value are included, so that a trace can demand `"takeover": false`. */
export function fromMessage<Desc extends DescMessage>(schema: Desc, message: MessageShape<Desc>): Fields {
  return withText(toJson(schema, message, { alwaysEmitImplicit: true }) as Fields);
}

export function withBase64<T>(json: T): T {
  return mapStrings(json, (text, key) => (BYTE_KEYS.includes(key) ? Buffer.from(text).toString("base64") : text));
}

export function withText<T>(json: T): T {
  return mapStrings(json, (text, key) => (BYTE_KEYS.includes(key) ? Buffer.from(text, "base64").toString() : text));
}

export function variablesIn(json: unknown): string[] {
  if (typeof json === "string") return VARIABLE.test(json) ? [json] : [];
  return isObject(json) ? Object.values(json).flatMap(variablesIn) : [];
}

export interface Mismatch {
  path: string;
  wanted: string;
  actual: unknown;
}

/** The values that a client has made up, such as ids and keys. Each variable takes the first value that it meets. */
export class Variables {
  readonly #values = new Map<string, string>();

  /** Replaces each variable with its value. */
  fill<T>(json: T): T {
    return mapStrings(json, (text) => this.#values.get(text) ?? text);
  }

  /** Compares only the fields that `wanted` has. Where `wanted` has null, the field must be absent or null. */
  compare(wanted: unknown, actual: unknown, path = ""): Mismatch | undefined {
    if (typeof wanted === "string" && VARIABLE.test(wanted)) return this.#compareVariable(wanted, actual, path);
    const mismatch = { path, wanted: JSON.stringify(wanted), actual };
    if (wanted === null) return actual === undefined || actual === null ? undefined : mismatch;
    // Protobuf's JSON writes a 64-bit number as a string.
    if (!isObject(wanted)) return actual === wanted || actual === JSON.stringify(wanted) ? undefined : mismatch;
    if (!isObject(actual) || (Array.isArray(wanted) && actual.length !== wanted.length)) return mismatch;
    for (const [key, value] of Object.entries(wanted)) {
      const found = this.compare(value, actual[key], `${path}.${key}`);
      if (found) return found;
    }
    return undefined;
  }

  #compareVariable(name: string, actual: unknown, path: string): Mismatch | undefined {
    const value = this.#values.get(name);
    if (value !== undefined) return actual === value ? undefined : { path, wanted: `${name}, "${value}"`, actual };
    if (typeof actual !== "string" || actual === "" || [...this.#values.values()].includes(actual)) {
      return { path, wanted: `a value for ${name} that is not empty, and that no other variable has`, actual };
    }
    this.#values.set(name, actual);
    return undefined;
  }
}

function mapStrings<T>(json: T, change: (text: string, key: string) => string): T {
  return JSON.parse(JSON.stringify(json), (key, value) => (typeof value === "string" ? change(value, key) : value));
}

function isObject(value: unknown): value is Fields {
  return typeof value === "object" && value !== null;
}
