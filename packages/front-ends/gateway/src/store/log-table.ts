// Stores the output of durable executions as chunks of masked bytes.
//
// Each chunk has two offsets, both of which point at its end. `position` is its cursor in the guest's log. `sequence`
// counts bytes in the order in which they were stored. The two orders differ only where masking held back the end of
// one stream while the other stream went on (see execs/redaction.ts). WebSockets read by position. The events route and
// the log routes read by sequence, in which the log only ever grows at its end.
//
// The held bytes are stored too, encrypted and in the same transaction, so that everything up to `position` can be
// acknowledged to the guest.
import type { Database } from "better-sqlite3";
import { type Held, NOTHING_HELD, type Piece, type StreamName } from "../execs/redaction.ts";
import type { Sealer } from "./secrets.ts";

export type Order = "sequence" | "position";

export interface LogState {
  /** The cursor in the guest's log up to which everything is stored, as chunks or as held bytes. */
  position: number;
  sequence: number;
  /** The bytes that are kept of each stream. */
  stdout: number;
  stderr: number;
  truncated: boolean;
  masked: boolean;
}

/** Bytes that end at `cursor`, in the order that was asked for. */
export interface Chunk {
  stream: StreamName;
  bytes: Buffer;
  cursor: number;
  masked?: boolean;
}

export interface Addition {
  pieces: Piece[];
  held: Held;
  position: number;
  /** Bytes that the guest no longer had. */
  missingBytes?: number;
}

const EMPTY: LogState = { position: 0, sequence: 0, stdout: 0, stderr: 0, truncated: false, masked: false };
const CHUNK_BYTES = 64 * 1024;
/** A chunk can exceed CHUNK_BYTES by the rest of its last UTF-8 character. */
const MAX_CHUNK_BYTES = CHUNK_BYTES + 3;
const PAGE_ROWS = 1024;
/** One transaction of a removal deletes about this much at most. */
const SLICE = { bytes: 1024 * 1024, rows: 1024 };

export class LogTable {
  /** Stores the pieces, and drops a stream's oldest bytes past the cap, in one transaction. */
  readonly append: (execution: number, addition: Addition) => void;
  /** Drops a little of the oldest output, which readers then see as a gap. Returns whether more is left. */
  readonly dropOldestSlice: (execution: number) => boolean;
  readonly #sql: ReturnType<typeof prepare>;
  readonly #sealer: Sealer;
  readonly #capBytes: number;

  constructor(database: Database, sealer: Sealer, { logBytes }: { logBytes: number }) {
    this.#sql = prepare(database);
    this.#sealer = sealer;
    this.#capBytes = logBytes;
    this.append = database.transaction((execution: number, addition: Addition) => this.#append(execution, addition));
    this.dropOldestSlice = database.transaction((execution: number) => this.#dropOldestSlice(execution));
  }

  state(execution: number): LogState {
    const row = this.#sql.state.get(execution);
    return row ? { ...row, truncated: Boolean(row.truncated), masked: Boolean(row.masked) } : { ...EMPTY };
  }

  held(execution: number): Held {
    const sealed = this.#sql.held.get(execution);
    if (!sealed) return NOTHING_HELD;
    const { pieces, masked } = this.#sealer.open<Held<string>>(sealed);
    return { masked, pieces: pieces.map((piece) => ({ ...piece, bytes: Buffer.from(piece.bytes, "base64") })) };
  }

  /** Returns about 64 KiB from `cursor` on, with adjacent chunks joined. A page does not end inside a character. */
  page(execution: number, order: Order, cursor: number): Chunk[] {
    const chunks: Chunk[] = [];
    let [rows, size] = [0, 0];
    for (const row of this.#sql[order].iterate(execution, cursor)) {
      const bytes = row.bytes.subarray(Math.max(row.bytes.length - (row.cursor - cursor), 0));
      const fullness = Math.max(size / CHUNK_BYTES, rows++ / PAGE_ROWS);
      const continuesCharacter = ((bytes[0] ?? 0) & 0xc0) === 0x80;
      // A full page goes on to the end of its last character, but only so far: the output may not be UTF-8 at all.
      if (fullness >= (continuesCharacter ? 32 : 1)) break;
      size += bytes.length;
      chunks.push({ ...row, bytes });
    }
    return joinNeighbours(chunks);
  }

  /** The first `maxBytes` of what is kept between two sequences. Neighbours are joined. */
  range(execution: number, start: number, end: number, maxBytes: number): Chunk[] {
    const chunks: Chunk[] = [];
    let room = maxBytes;
    for (const row of this.#sql.sequence.iterate(execution, start)) {
      const rowStart = row.cursor - row.bytes.length;
      const first = Math.max(rowStart, start);
      const cursor = Math.min(row.cursor, end, first + room);
      if (cursor <= first) break;
      chunks.push({ ...row, cursor, bytes: row.bytes.subarray(first - rowStart, cursor - rowStart) });
      room -= cursor - first;
    }
    return joinNeighbours(chunks);
  }

  /** Goes back from `end` over `keptBytes` of stored output, and returns that sequence, or 0 if less is stored. */
  stepBack(execution: number, end: number, keptBytes: number): number {
    let left = keptBytes;
    for (const { sequence, length } of this.#sql.sizesBackwards.iterate(execution, end + MAX_CHUNK_BYTES)) {
      const last = Math.min(sequence, end);
      const count = Math.max(last - (sequence - length), 0);
      if (count >= left) return last - left;
      left -= count;
    }
    return 0;
  }

  #append(execution: number, { pieces, held, position, missingBytes = 0 }: Addition): void {
    const state = { ...this.state(execution), position };
    for (const { stream, bytes, cursor, masked = false } of pieces) {
      state.masked ||= masked;
      // Bytes that the cap would drop at once are not written at all.
      let at = Math.max(bytes.length - this.#capBytes, 0);
      state.truncated ||= at > 0;
      const [firstSequence, firstPosition] = [state.sequence, cursor - bytes.length];
      while (at < bytes.length) {
        const part = bytes.subarray(at, characterEnd(bytes, at + CHUNK_BYTES));
        at += part.length;
        this.#sql.insert.run(execution, firstSequence + at, firstPosition + at, stream, part, Number(masked));
        state[stream] += part.length;
      }
      state.sequence += bytes.length;
      this.#trim(execution, stream, state);
    }
    const encoded = held.pieces.map((piece) => ({ ...piece, bytes: piece.bytes.toString("base64") }));
    this.#sql.save.run({
      ...state,
      execution,
      sequence: state.sequence + missingBytes,
      truncated: Number(state.truncated || missingBytes > 0),
      masked: Number(state.masked),
      held: encoded.length > 0 ? this.#sealer.seal({ ...held, pieces: encoded }) : null,
    });
  }

  #dropOldestSlice(execution: number): boolean {
    const rows = this.#sql.oldestOfBoth.all(execution, SLICE.rows);
    const dropped = { stdout: 0, stderr: 0 };
    let count = 0;
    for (const { rowid, stream, length } of rows) {
      if (dropped.stdout + dropped.stderr >= SLICE.bytes) break;
      this.#sql.drop.run(rowid);
      dropped[stream] += length;
      count++;
    }
    if (count > 0) this.#sql.subtract.run({ ...dropped, execution });
    return count < rows.length || count === SLICE.rows;
  }

  #trim(execution: number, stream: StreamName, state: LogState): void {
    for (let excess = state[stream] - this.#capBytes; excess > 0; excess = state[stream] - this.#capBytes) {
      const { rowid, length } = this.#sql.oldest.get(execution, stream) as { rowid: number; length: number };
      if (length <= excess) this.#sql.drop.run(rowid);
      else this.#sql.shorten.run(BigInt(excess + 1), rowid);
      state[stream] -= Math.min(length, excess);
      state.truncated = true;
    }
  }
}

function joinNeighbours(chunks: Chunk[]): Chunk[] {
  const runs: (Omit<Chunk, "bytes"> & { parts: Buffer[] })[] = [];
  for (const { stream, bytes, cursor, masked } of chunks) {
    const last = runs.at(-1);
    if (last?.stream === stream && last.cursor === cursor - bytes.length) {
      last.parts.push(bytes);
      last.cursor = cursor;
      last.masked ||= Boolean(masked);
    } else runs.push({ stream, cursor, masked: Boolean(masked), parts: [bytes] });
  }
  return runs.map(({ parts, ...run }) => ({ ...run, bytes: Buffer.concat(parts) }));
}

/** The first offset from `at` that is not inside a UTF-8 character. */
function characterEnd(bytes: Buffer, at: number): number {
  let end = at;
  while (end < at + 3 && ((bytes[end] ?? 0) & 0xc0) === 0x80) end++;
  return end;
}

function prepare(database: Database) {
  const after = (order: Order) =>
    database.prepare<[number, number], Chunk>(
      `SELECT stream, bytes, masked, ${order} AS cursor FROM chunks WHERE execution = ? AND ${order} > ? ORDER BY ${order}`,
    );
  return {
    sequence: after("sequence"),
    position: after("position"),
    sizesBackwards: database.prepare<[number, number], { sequence: number; length: number }>(
      "SELECT sequence, length(bytes) AS length FROM chunks WHERE execution = ? AND sequence <= ? ORDER BY sequence DESC",
    ),
    state: database.prepare<[number], LogState>(
      "SELECT position, sequence, stdout, stderr, truncated, masked FROM logs WHERE execution = ?",
    ),
    held: database.prepare<[number], Buffer | null>("SELECT sealed_held FROM logs WHERE execution = ?").pluck(),
    save: database.prepare(
      "REPLACE INTO logs VALUES (@execution, @position, @sequence, @stdout, @stderr, @truncated, @held, @masked)",
    ),
    insert: database.prepare("INSERT INTO chunks VALUES (?, ?, ?, ?, ?, ?)"),
    oldest: database.prepare(
      "SELECT rowid, length(bytes) AS length FROM chunks WHERE execution = ? AND stream = ? ORDER BY sequence LIMIT 1",
    ),
    oldestOfBoth: database.prepare<[number, number], { rowid: number; stream: StreamName; length: number }>(
      "SELECT rowid, stream, length(bytes) AS length FROM chunks WHERE execution = ? ORDER BY sequence LIMIT ?",
    ),
    subtract: database.prepare(
      "UPDATE logs SET stdout = stdout - @stdout, stderr = stderr - @stderr, truncated = 1 WHERE execution = @execution",
    ),
    drop: database.prepare("DELETE FROM chunks WHERE rowid = ?"),
    shorten: database.prepare("UPDATE chunks SET bytes = substr(bytes, ?) WHERE rowid = ?"),
  };
}
