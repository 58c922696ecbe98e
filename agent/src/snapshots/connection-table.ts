// The agent's record of its recent connections, and of the last call that arrived on each. If a caller knows of a
// connection or a call that is not in this table, the guest must have been restored to an earlier time. The table lies
// in the shared memory, because otherwise a crash of the serving process would look like a restore.
import type { ByteQueue } from "../memory/byte-queue.ts";
import { freshHex } from "../os/fresh-random.ts";

/** Connections are numbered in sequence, and a connection's row is its number modulo this. */
export const REMEMBERED_CONNECTIONS = 8192;
/**
 * The fields of a row. A fourth is unused, because a row's size must divide a page. This layout is part of
 * SHARED_FORMAT.
 */
const [NUMBER, NONCE, LAST_CALL] = [0, 1, 2];
const ROW_NUMBERS = 4;
const ROW_BYTES = ROW_NUMBERS * Float64Array.BYTES_PER_ELEMENT;
/**
 * A connection's name is its number followed by a random nonce, each of this many bytes. The nonce distinguishes two
 * connections that got the same number, one before a restore and one after.
 */
const PART_BYTES = 6;

export interface NamedConnection {
  readonly name: Uint8Array;
  /** Records that a call has arrived. It must be called before the caller can learn of that. */
  noteCall(number: number): void;
  /** Allows the connection's row to be reused. */
  close(): void;
}

export class ConnectionTable {
  /** The rows of the open connections, which are skipped when a new connection is numbered. */
  readonly #taken = new Set<number>();
  #lastNumber = -1;

  constructor(private readonly rows: ByteQueue) {
    for (let rowIndex = 0; rowIndex < rows.end / ROW_BYTES; rowIndex++)
      this.#lastNumber = Math.max(this.#lastNumber, this.#rowAt(rowIndex)?.[NUMBER] ?? -1);
  }

  /**
   * Gives a new connection a row and a name. Returns undefined if every row belongs to a connection that is still open.
   */
  add(): NamedConnection | undefined {
    if (this.#taken.size === REMEMBERED_CONNECTIONS) return undefined;
    do this.#lastNumber++;
    while (this.#taken.has(this.#lastNumber % REMEMBERED_CONNECTIONS));
    const number = this.#lastNumber;
    const rowIndex = number % REMEMBERED_CONNECTIONS;
    while (!this.#rowAt(rowIndex)) this.rows.append(new Uint8Array(ROW_BYTES));
    const row = this.#rowAt(rowIndex) as Float64Array;
    const nonce = Number.parseInt(freshHex(2 * PART_BYTES), 16);
    // The number is written first. From then on, the row's previous connection counts as too old to judge, even if a
    // kill leaves the other fields stale.
    row[NUMBER] = number;
    row[NONCE] = nonce;
    row[LAST_CALL] = 0;
    this.#taken.add(rowIndex);
    const name = Buffer.alloc(2 * PART_BYTES);
    name.writeUIntBE(nonce, name.writeUIntBE(number, 0, PART_BYTES), PART_BYTES);
    return {
      name,
      noteCall: (call) => {
        row[LAST_CALL] = call;
      },
      close: () => void this.#taken.delete(rowIndex),
    };
  }

  /**
   * Whether the agent has never seen this connection, or this call on it. A connection whose row has been reused cannot
   * be judged, and gives false.
   */
  lacks(name: Uint8Array, arrivedCall: number): boolean {
    if (name.length !== 2 * PART_BYTES) return true;
    const bytes = Buffer.from(name);
    const number = bytes.readUIntBE(0, PART_BYTES);
    const row = this.#rowAt(number % REMEMBERED_CONNECTIONS);
    if (!row) return true;
    if (row[NUMBER] !== number) return (row[NUMBER] as number) < number;
    return row[NONCE] !== bytes.readUIntBE(PART_BYTES, PART_BYTES) || (row[LAST_CALL] as number) < arrivedCall;
  }

  #rowAt(rowIndex: number): Float64Array | undefined {
    if (rowIndex * ROW_BYTES >= this.rows.end) return undefined;
    const { buffer, byteOffset } = this.rows.views(rowIndex * ROW_BYTES, (rowIndex + 1) * ROW_BYTES)[0] as Buffer;
    return new Float64Array(buffer, byteOffset, ROW_NUMBERS);
  }
}
