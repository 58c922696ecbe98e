// Masks secrets in output that arrives in pieces.
//
// Each byte of a secret becomes one asterisk. Lengths never change, so a cursor means the same in the guest's log and
// in the masked one.
//
// A secret can be split between two pieces. So when a stream's output ends with bytes that could be the start of a
// secret, those bytes are held back until later output shows whether they are one. An incomplete UTF-8 character is
// held back in the same way. Stdout and stderr are searched separately, so one can go on while the end of the other is
// held.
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

/** The unmasked bytes at the end of each stream that are held back. */
export interface Held<Bytes = Buffer> {
  pieces: Piece<Bytes>[];
  /**
   * For each stream, how many of its held bytes are the tail of a secret that began in earlier output, and so must be
   * masked.
   */
  masked: Record<StreamName, number>;
}

/** The result of masking one more chunk of output. */
export interface Step {
  /** Redacted, and safe to show. */
  pieces: Piece[];
  held: Held;
}

/** The part of the output that is not stored yet but can be shown to a reader who needs it in the guest's order. */
export interface Preview {
  pieces: Piece[];
  /** The cursor of the first byte that cannot be shown yet, or Infinity. */
  waitsAt: number;
}

export const NOTHING_HELD: Held = { pieces: [], masked: { stdout: 0, stderr: 0 } };
export const MASK = "*";
const STREAMS = ["stdout", "stderr"] as const;

/**
 * The caller keeps the state (`Held`) and passes it in, so that a step whose result could not be stored can be
 * repeated.
 */
export class Redactor {
  readonly #secrets: Buffer[];

  constructor(secrets: readonly string[]) {
    this.#secrets = secrets.map((secret) => Buffer.from(secret));
  }

  push(held: Held, chunk: OutputChunk): Step {
    return this.#release({ ...held, pieces: [...held.pieces, pieceOf(chunk)] }, chunk.stream, (all) =>
      Math.max(secretPrefixAtEnd(all, this.#secrets), unfinishedCharacter(all)),
    );
  }

  /**
   * Returns as much of the held bytes, followed by `chunk`, as this redactor's secrets allow. It changes no state, and
   * `held` may come from a redactor that has more secrets. A possible start of a secret is shown anyway if it is no
   * longer than `shownBytes`.
   */
  preview(held: Held, chunk: OutputChunk | undefined, shownBytes: number): Preview {
    const all = chunk ? { ...held, pieces: [...held.pieces, pieceOf(chunk)] } : held;
    const countToHold = (bytes: Buffer): number => {
      const begun = secretPrefixAtEnd(bytes, this.#secrets);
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

  /**
   * Releases the held bytes at the end of the output. If the output was `cut` short, they may be a secret and are
   * masked.
   */
  flush(held: Held, cut = false): Piece[] {
    const pieces = STREAMS.flatMap((stream) => this.#release(held, stream, () => 0).pieces);
    const shown = cut
      ? pieces.map((piece) => ({ ...piece, bytes: Buffer.alloc(piece.bytes.length, MASK), masked: true }))
      : pieces;
    return shown.sort(byCursor);
  }

  /** Masks a complete stream. If its middle was `cut` out, a partial secret on either side of the cut is masked too. */
  whole(output: Uint8Array, cut: Cut | null = null): Buffer {
    const raw = Buffer.from(output.buffer, output.byteOffset, output.length);
    const { bytes } = this.#mask(raw, 0, 0);
    if (!cut) return bytes;
    const offset = Math.min(cut.offset, raw.length);
    const backwards = (forwards: Buffer): Buffer => Buffer.from(forwards).reverse();
    const before = secretPrefixAtEnd(raw.subarray(0, offset), this.#secrets);
    const after = secretPrefixAtEnd(backwards(raw.subarray(offset)), this.#secrets.map(backwards));
    return Buffer.from(bytes).fill(MASK, offset - before, offset + after);
  }

  text(text: string): string {
    return this.whole(Buffer.from(text)).toString();
  }

  /**
   * Copies a record or an error's detail, masking the fields that can quote the request or the guest. If anything was
   * masked, the copy has `masked: true`.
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

  /** Masks the held bytes of one stream and releases them, except for the last `countToHold` bytes, which stay held. */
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

  /**
   * Masks every secret in `raw`, and also its first `known` bytes, which end a secret that was found earlier. `reach`
   * is the furthest offset that is covered by a secret which begins before `end`.
   */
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

// Only these fields are masked. A secret could equal a status such as "cancelled" or a guest's name, which must stay.
const QUOTING_FIELDS = new Set(["argv", "command", "args", "cwd", "user", "name", "message", "path"]);

function pieceOf({ stream, bytes, cursor }: OutputChunk): Piece {
  return { stream, cursor, bytes: Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length) };
}

export function byCursor(one: { cursor: number }, other: { cursor: number }): number {
  return one.cursor - other.cursor;
}

/** Returns `{ masked: true }` to spread into an event that was masked. Other events have no such field. */
export function maskedMark(masked: boolean | undefined): { masked?: true } {
  return masked ? { masked } : {};
}

/** Adds a copy of the piece to `kept`, merged with the last piece if it directly follows it. */
function hold(kept: Piece[], piece: Piece): void {
  const last = kept.at(-1);
  const joined = last?.stream === piece.stream && last.cursor === piece.cursor - piece.bytes.length && kept.pop();
  kept.push({ ...piece, bytes: Buffer.concat(joined ? [joined.bytes, piece.bytes] : [piece.bytes]) });
}

/** The length of the longest suffix of `bytes` that is a proper prefix of a secret. */
function secretPrefixAtEnd(bytes: Buffer, secrets: readonly Buffer[]): number {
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

/** The length of an incomplete UTF-8 character at the end of `bytes`, or 0. */
function unfinishedCharacter(bytes: Buffer): number {
  for (let count = 1; count <= Math.min(3, bytes.length); count++) {
    const leadingOnes = Math.clz32(~((bytes[bytes.length - count] as number) << 24));
    if (leadingOnes !== 1) return leadingOnes > count && leadingOnes <= 4 ? count : 0;
  }
  return 0;
}
