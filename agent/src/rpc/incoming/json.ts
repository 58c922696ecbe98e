// Measures and decodes a JSON request. The library's parser would hold a large `bytes` field four times: as the raw
// bytes, as text, as a parsed string and decoded. So such a field is cut out of the text before parsing, decoded from
// base64 in pieces, and then set in the message.
import { isAscii } from "node:buffer";
import { type DescField, type DescMessage, fromJsonString, type Message, ScalarType } from "@bufbuild/protobuf";
import { type ReflectList, type ReflectMessage, reflect } from "@bufbuild/protobuf/reflect";
import type { LimitValues } from "@guestwire/protocol";
import { Fault, invalid, messageOf } from "../../fault.ts";
import { BUFFER_BYTES, checkItems, type Decoder, MAP_ENTRY_BYTES, messageBytes, VALUE_BYTES } from "./decoding.ts";

/** A `bytes` field with more text than this is cut out. */
const LARGE_TEXT_BYTES = 4096;
const PIECE_BYTES = 64 * 1024;
/** No message in the schema comes near this depth or has a field name this long. */
const MAX_DEPTH = 32;
const MAX_NAME_BYTES = 256;
const MAX_PROBLEM_LENGTH = 500;
const [QUOTE, BACKSLASH, LETTER_U, COMMA, OPEN_OBJECT, CLOSE_OBJECT, OPEN_LIST, CLOSE_LIST] = Buffer.from('"\\u,{}[]');

const utf8 = new TextDecoder("utf-8", { fatal: true });

/** A JSON object or array that is open at the current position of the scan. */
interface Level {
  /** The message type, if this level is a message. */
  message: DescMessage | undefined;
  /** In a message, the field that is being read. In a list or a map, the field that holds that list or map. */
  field: DescField | undefined;
  isList: boolean;
  /** The index of the item that is being read. */
  index: number;
}

/** The position of a large `bytes` field's text, without its quotes. */
interface Cut {
  start: number;
  end: number;
  path: Level[];
}

interface Measurement {
  cuts: Cut[];
  /** The memory that the decoded objects and lists take, not counting their strings. */
  objectBytes: number;
  /** How many bytes the strings shrink by when their escapes are decoded. */
  escapeBytes: number;
}

export const jsonDecoder: Decoder = (schema, bytes, limits) => {
  const { cuts, objectBytes, escapeBytes } = measure(schema, bytes, limits);
  const cutBytes = cuts.reduce((sum, { start, end }) => sum + end - start, 0);
  const textBytes = bytes.length - cutBytes;
  // In the worst case, V8 stores two bytes for each character of a string.
  const keptBytes = Math.ceil((cutBytes * 3) / 4) + 2 * (textBytes - escapeBytes) + objectBytes;
  return {
    peakBytes: bytes.length + textBytes * (isAscii(bytes) ? 1 : 2) + objectBytes + keptBytes,
    keptBytes,
    decode: () => {
      try {
        const large = cuts.map((cut) => ({ path: cut.path, value: decodeBase64(bytes, cut) }));
        // Unknown fields are an error, so that a misspelled name in JSON that a person typed is not silently ignored.
        const message = fromJsonString(schema, utf8.decode(removeCuts(bytes, cuts)), { ignoreUnknownFields: false });
        for (const { path, value } of large) put(schema, message, path, value);
        return message;
      } catch (error) {
        if (error instanceof Fault) throw error;
        throw new Fault("INVALID_ARGUMENT", messageOf(error).slice(0, MAX_PROBLEM_LENGTH));
      }
    },
  };
};

/**
 * Scans the text for the fields to cut out, and estimates the decoded size. It follows only strings, brackets and
 * commas, and leaves validation to the parser.
 */
function measure(schema: DescMessage, bytes: Buffer, limits: LimitValues): Measurement {
  const cuts: Cut[] = [];
  const path: Level[] = [];
  let level: Level | undefined;
  let objectBytes = 0;
  let escapeBytes = 0;
  let nameIsNext = false;
  for (let at = 0; at < bytes.length; at++) {
    const byte = bytes[at];
    if (byte === QUOTE) {
      const start = at + 1;
      at = endOfString(bytes, start);
      if (nameIsNext) {
        objectBytes += MAP_ENTRY_BYTES;
        if (level?.message) level.field = fieldNamed(level.message, bytes, start, at);
      } else if (level?.field?.scalar === ScalarType.BYTES) {
        objectBytes += BUFFER_BYTES;
        if (at - start > LARGE_TEXT_BYTES && level.message && path.every(({ field }) => field?.fieldKind !== "map"))
          cuts.push({ start, end: at, path: path.map((each) => ({ ...each })) });
      } else {
        escapeBytes += countEscapeBytes(bytes, start, at);
      }
      nameIsNext = false;
    } else if (byte === OPEN_OBJECT || byte === OPEN_LIST) {
      if (path.length === MAX_DEPTH) throw new Fault("INVALID_ARGUMENT", "the request's JSON is nested too deeply");
      const field = level?.field;
      const isList = byte === OPEN_LIST;
      const isMap = level?.message !== undefined && field?.fieldKind === "map";
      const message = isList || isMap ? undefined : level ? field?.message : schema;
      level = { message, field: message ? undefined : field, isList, index: 0 };
      path.push(level);
      objectBytes += message ? messageBytes(message) : MAP_ENTRY_BYTES;
      nameIsNext = !isList;
    } else if (byte === CLOSE_OBJECT || byte === CLOSE_LIST) {
      path.pop();
      level = path.at(-1);
      nameIsNext = false;
    } else if (byte === COMMA && level) {
      objectBytes += VALUE_BYTES;
      level.index++;
      if (!level.message && level.field) checkItems(level.field, level.index + 1, limits);
      nameIsNext = !level.isList;
    }
  }
  return { cuts, objectBytes, escapeBytes };
}

/** The offset of the closing quote, or the end of the bytes. */
function endOfString(bytes: Buffer, start: number): number {
  for (let at = bytes.indexOf(QUOTE as number, start); at >= 0; at = bytes.indexOf(QUOTE as number, at + 1)) {
    let backslashes = 0;
    while (bytes[at - 1 - backslashes] === BACKSLASH) backslashes++;
    if (backslashes % 2 === 0) return at;
  }
  return bytes.length;
}

function countEscapeBytes(bytes: Buffer, start: number, end: number): number {
  let count = 0;
  for (let at = start; at < end; at++) {
    if (bytes[at] !== BACKSLASH) continue;
    const extra = Math.min(bytes[at + 1] === LETTER_U ? 5 : 1, end - at);
    count += extra;
    at += extra;
  }
  return count;
}

/** A name that is written with escapes is not found. Its value is then measured like any other text. */
function fieldNamed(message: DescMessage, bytes: Buffer, start: number, end: number): DescField | undefined {
  const name = end - start > MAX_NAME_BYTES ? "" : bytes.toString("latin1", start, end);
  return message.fields.find((field) => field.jsonName === name || field.name === name);
}

/** Decodes a field in pieces. Like the library, it accepts both base64 alphabets, line breaks and JSON escapes. */
function decodeBase64(bytes: Buffer, { start, end, path }: Cut): Buffer {
  const decoded = Buffer.allocUnsafeSlow(Math.ceil(((end - start) * 3) / 4));
  let length = 0;
  let carried = "";
  for (let at = start; at < end; ) {
    let text = bytes.toString("latin1", at, Math.min(at + PIECE_BYTES, end));
    // An escape that straddles the end of this piece is left for the next one.
    if (at + text.length < end) text = text.replace(/\\(u.{0,3})?$/, "");
    at += text.length;
    const letters = carried + (/[^\w+/=-]/.test(text) ? JSON.parse(`"${text}"`).replace(/[ \t\r\n]/g, "") : text);
    const whole = at < end ? letters.length - (letters.length % 4) : letters.length;
    // Padding ends a group early, and the library accepts more groups after it.
    for (const run of letters.slice(0, whole).split(/=+/)) {
      if (/[^\w+/-]/.test(run) || run.length % 4 === 1) throw invalid(path.at(-1)?.field?.name ?? "", "is not base64");
      length += decoded.write(run, length, "base64");
    }
    carried = letters.slice(whole);
  }
  return decoded.subarray(0, length);
}

/** Removes the cut fields' text in place, which leaves an empty string where each one was. */
function removeCuts(bytes: Buffer, cuts: Cut[]): Buffer {
  let length = cuts[0]?.start ?? bytes.length;
  for (const [index, { end }] of cuts.entries()) length += bytes.copy(bytes, length, end, cuts[index + 1]?.start);
  return bytes.subarray(0, length);
}

function put(schema: DescMessage, message: Message, path: Level[], value: Uint8Array): void {
  let holder: unknown = reflect(schema, message);
  for (const { isList, index, field } of path.slice(0, -1))
    holder = isList ? (holder as ReflectList).get(index) : (holder as ReflectMessage).get(field as DescField);
  (holder as ReflectMessage).set(path.at(-1)?.field as DescField, value);
}
