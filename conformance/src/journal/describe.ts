// Formats a message as one line of bounded length, using the schema's field names and hiding secrets.
import type { DescField, DescMessage } from "@bufbuild/protobuf";

const MAX_TEXT_CHARS = 400;
/** Strings in a record are cut shorter, because a record repeats its request before the fields that matter. */
const MAX_RECORD_TEXT_CHARS = 60;
const MAX_BYTES = 120;
const MAX_ITEMS = 12;
const MAX_DEPTH = 6;
const SECRET_FIELDS = ["token", "authorization"];

type Fields = Record<string, unknown>;

/** Takes a message, or the plain object from which one is made. Fields that are not sent are left out. */
export function describeMessage(schema: DescMessage, message: unknown, maxChars = MAX_TEXT_CHARS): string {
  const fields = (message ?? {}) as Fields;
  if (schema.typeName === "google.protobuf.Timestamp") {
    return new Date(Number(fields.seconds ?? 0) * 1000 + Number(fields.nanos ?? 0) / 1e6).toJSON() ?? "out of range";
  }
  const limit = schema.typeName === "guestwire.v1.Execution" ? MAX_RECORD_TEXT_CHARS : maxChars;
  const parts = schema.fields.flatMap((field) => {
    const value = sentValue(field, fields);
    if (value === undefined) return [];
    return [`${field.name}: ${SECRET_FIELDS.includes(field.name) ? "(hidden)" : describeField(field, value, limit)}`];
  });
  return `{${parts.join(", ")}}`;
}

/** Like `describeMessage`, for a value that has no schema. */
export function describeValue(value: unknown, maxChars = MAX_TEXT_CHARS, depth = 0): string {
  if (typeof value === "string") return quote(value.slice(0, maxChars), value.length, "characters");
  if (value instanceof Uint8Array) {
    return quote(Buffer.from(value.subarray(0, MAX_BYTES)).toString("latin1"), value.length, "bytes");
  }
  if (typeof value !== "object" || value === null) return String(value);
  if (depth === MAX_DEPTH) return "…";
  const inner = (item: unknown): string => describeValue(item, maxChars, depth + 1);
  if (Array.isArray(value)) return `[${some(value, inner)}]`;
  const entries = Object.entries(value).filter(([, item]) => item !== undefined);
  return `{${some(entries, ([name, item]) => `${name}: ${SECRET_FIELDS.includes(name) ? "(hidden)" : inner(item)}`)}}`;
}

function sentValue(field: DescField, fields: Fields): unknown {
  if (field.oneof) {
    const chosen = fields[field.oneof.localName] as { case?: string; value?: unknown } | undefined;
    return chosen?.case === field.localName ? chosen.value : undefined;
  }
  const value = fields[field.localName];
  if (field.proto.proto3Optional || field.fieldKind === "message") return value;
  if (!value) return undefined;
  const { length } = field.fieldKind === "map" ? Object.keys(value) : (value as ArrayLike<unknown>);
  return length === 0 ? undefined : value;
}

function describeField(field: DescField, value: unknown, maxChars: number): string {
  const one = (item: unknown): string => {
    if (field.message) return describeMessage(field.message, item, maxChars);
    return field.enum?.value[item as number]?.name ?? describeValue(item, maxChars);
  };
  if (field.fieldKind === "list") return `[${some(value as unknown[], one)}]`;
  if (field.fieldKind !== "map") return one(value);
  return `{${some(Object.entries(value as Fields), ([key, item]) => `${describeValue(key, maxChars)}: ${one(item)}`)}}`;
}

function some<T>(items: T[], describe: (item: T) => string): string {
  const more = items.length > MAX_ITEMS ? [`… ${items.length} in all`] : [];
  return [...items.slice(0, MAX_ITEMS).map(describe), ...more].join(", ");
}

function quote(head: string, length: number, unit: string): string {
  const text = JSON.stringify(head);
  const escaped =
    unit === "bytes" ? text.replace(/[\x7f-\xff]/g, (byte) => `\\x${byte.charCodeAt(0).toString(16)}`) : text;
  return head.length === length ? escaped : `${escaped}… (${length} ${unit})`;
}
