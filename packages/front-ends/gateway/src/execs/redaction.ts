// Each byte of a secret becomes one asterisk, so that a cursor means the same in the raw log and the redacted one.
import type { Cut, OutputChunk } from "@guestwire/client";

export type StreamName = OutputChunk["stream"];

/** Bytes of one stream that end at `cursor` in the guest's log. */
export interface Piece<Bytes = Buffer> {
  stream: StreamName;
  bytes: Bytes;
  cursor: number;
  /** Some of the bytes were replaced. */
  masked?: boolean;
}

/** The raw ends of the streams that cannot be let out yet: they may begin a secret, or are half a character. */
export interface Held<Bytes = Buffer> {
  pieces: Piece<Bytes>[];
  /** For each stream, how many of its held bytes are the end of a secret that began before them. */
  masked: Record<StreamName, number>;
}

export interface Step {
  /** Redacted, and safe to show. */
  pieces: Piece[];
  held: Held;
}

/** What a reader who goes by the guest's cursors can be shown of output that is not stored yet. */
export interface Preview {
  pieces: Piece[];
  /** The cursor of the first byte that must wait, or Infinity. */
  waitsAt: number;
}

export const NOTHING_HELD: Held = { pieces: [], masked: { stdout: 0, stderr: 0 } };
export const MASK = "*";
const STREAMS = ["stdout", "stderr"] as const;

/** Holds no state of a log, so that a step whose result could not be stored can be taken again. */
export class Redactor {
  readonly #secrets: Buffer[];

  constructor(secrets: readonly string[]) {
    this.#secrets = secrets.map((secret) => Buffer.from(secret));
  }

  push(held: Held, chunk: OutputChunk): Step {
    return this.#release({ ...held, pieces: [...held.pieces, pieceOf(chunk)] }, chunk.stream, (all) =>
      Math.max(begunAtEnd(all, this.#secrets), unfinishedCharacter(all)),
    );
  }

  /**
   * Shows the held bytes, and `chunk` after them, as far as this redactor's secrets allow. `held` may come from a
   * redactor that has more secrets. Up to `shownBytes` of what may be the start of a secret are shown without waiting.
   */
  preview(held: Held, chunk: OutputChunk | undefined, shownBytes: number): Preview {
    const all = chunk ? { ...held, pieces: [...held.pieces, pieceOf(chunk)] } : held;
    const countToHold = (bytes: Buffer): number => {
      const begun = begunAtEnd(bytes, this.#secrets);
      return begun > shownBytes ? begun : 0;
    };
    let waitsAt = Number.POSITIVE_INFINITY;
    const pieces = STREAMS.flatMap((stream) => {
      const step = this.#release(all, stream, countToHold);
      const first = step.held.pieces.find((piece) => piece.stream === stream);
      if (first) waitsAt = Math.min(waitsAt, first.cursor - first.bytes.length);
      return step.pieces;
    });
    return { pieces: pieces.filter(({ cursor }) => cursor <= waitsAt).sort(byCursor), waitsAt };
  }

  /** At the end of the output. If it was `cut` short, what looked like the start of a secret is taken for one. */
  flush(held: Held, cut = false): Piece[] {
    const pieces = STREAMS.flatMap((stream) => this.#release(held, stream, () => 0).pieces);
    const shown = cut
      ? pieces.map((piece) => ({ ...piece, bytes: Buffer.alloc(piece.bytes.length, MASK), masked: true }))
      : pieces;
    return shown.sort(byCursor);
  }

  /** All of a stream. Where its middle was cut out, so may a part of a secret have been. */
  whole(output: Uint8Array, cut: Cut | null = null): Buffer {
    const raw = Buffer.from(output.buffer, output.byteOffset, output.length);
    const { bytes } = this.#mask(raw, 0, 0);
    if (!cut) return bytes;
    const offset = Math.min(cut.offset, raw.length);
    const backwards = (forwards: Buffer): Buffer => Buffer.from(forwards).reverse();
    const before = begunAtEnd(raw.subarray(0, offset), this.#secrets);
    const after = begunAtEnd(backwards(raw.subarray(offset)), this.#secrets.map(backwards));
    return Buffer.from(bytes).fill(MASK, offset - before, offset + after);
  }

  text(text: string): string {
    return this.whole(Buffer.from(text)).toString();
  }

  /**
   * A copy of a record or an error's detail, with the fields that can quote the request or the guest redacted. If
   * that changed any, it has `masked`.
   */
  fields<Value extends object>(value: Value): Value & { masked?: boolean } {
    const redact = (each: unknown): unknown => (typeof each === "string" ? this.text(each) : each);
    const before = JSON.stringify(value);
    const copy = JSON.parse(before, (name, each) => {
      if (name === "labels" && typeof each === "object")
        return Object.fromEntries(Object.entries(each).map((pair) => pair.map(redact)));
      if (!QUOTING_FIELDS.has(name)) return each;
      return Array.isArray(each) ? each.map(redact) : redact(each);
    });
    return { ...copy, ...maskedMark(JSON.stringify(copy) !== before) };
  }

  #release(held: Held, stream: StreamName, countToHold: (all: Buffer) => number): Step {
    const mine = held.pieces.filter((piece) => piece.stream === stream);
    const all = mine.length === 1 && mine[0] ? mine[0].bytes : Buffer.concat(mine.map((piece) => piece.bytes));
    const end = all.length - countToHold(all);
    const { bytes, reach } = this.#mask(all, held.masked[stream], end);
    const kept = held.pieces.filter((piece) => piece.stream !== stream);
    const pieces: Piece[] = [];
    let at = 0;
    for (const piece of mine) {
      const free = Math.min(Math.max(end - at, 0), piece.bytes.length);
      const rest = piece.bytes.length - free;
      const shown = bytes.subarray(at, at + free);
      const masked = bytes !== all && !shown.equals(piece.bytes.subarray(0, free));
      if (free > 0) pieces.push({ stream, bytes: shown, cursor: piece.cursor - rest, masked });
      if (rest > 0) hold(kept, { ...piece, bytes: piece.bytes.subarray(free) });
      at += piece.bytes.length;
    }
    return { pieces, held: { pieces: kept, masked: { ...held.masked, [stream]: Math.max(reach - end, 0) } } };
  }

  /** Masks the first `known` bytes and every secret. `reach` is the furthest end of one that begins before `end`. */
  #mask(raw: Buffer, known: number, end: number): { bytes: Buffer; reach: number } {
    let bytes = known > 0 ? Buffer.from(raw).fill(MASK, 0, known) : raw;
    let reach = known;
    for (const secret of this.#secrets) {
      for (let at = raw.indexOf(secret); at >= 0; at = raw.indexOf(secret, at + 1)) {
        if (bytes === raw) bytes = Buffer.from(raw);
        bytes.fill(MASK, at, at + secret.length);
        if (at < end) reach = Math.max(reach, at + secret.length);
      }
    }
    return { bytes, reach };
  }
}

// Not every string: a variable may well hold "cancelled", or a guest's name.
const QUOTING_FIELDS = new Set(["argv", "command", "args", "cwd", "user", "name", "message", "path"]);

function pieceOf({ stream, bytes, cursor }: OutputChunk): Piece {
  return { stream, cursor, bytes: Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length) };
}

export function byCursor(one: { cursor: number }, other: { cursor: number }): number {
  return one.cursor - other.cursor;
}

/** The field by which an event says that it was masked. Others leave it out. */
export function maskedMark(masked: boolean | undefined): { masked?: true } {
  return masked ? { masked } : {};
}

/** Keeps a copy, joined to the last piece where it follows that. */
function hold(kept: Piece[], piece: Piece): void {
  const last = kept.at(-1);
  const joined = last?.stream === piece.stream && last.cursor === piece.cursor - piece.bytes.length && kept.pop();
  kept.push({ ...piece, bytes: Buffer.concat(joined ? [joined.bytes, piece.bytes] : [piece.bytes]) });
}

/** The length of the longest end of `bytes` that is the start of a secret, and not all of it. */
function begunAtEnd(bytes: Buffer, secrets: readonly Buffer[]): number {
  let longest = 0;
  for (const secret of secrets) {
    const first = secret[0] as number;
    let at = bytes.indexOf(first, Math.max(bytes.length - secret.length + 1, 0));
    while (at >= 0 && secret.compare(bytes, at, bytes.length, 0, bytes.length - at) !== 0) {
      at = bytes.indexOf(first, at + 1);
    }
    if (at >= 0) longest = Math.max(longest, bytes.length - at);
  }
  return longest;
}

/** How many bytes at the end are a UTF-8 character that lacks its last ones. */
function unfinishedCharacter(bytes: Buffer): number {
  for (let count = 1; count <= Math.min(3, bytes.length); count++) {
    const leadingOnes = Math.clz32(~((bytes[bytes.length - count] as number) << 24));
    if (leadingOnes !== 1) return leadingOnes > count && leadingOnes <= 4 ? count : 0;
  }
  return 0;
}
