// What the agent remembers of its recent connections. A caller that knows more of one than this has seen a time that a
// restore has undone. The table is in the shared memory, or a crash of the serving process would look like a restore.
import type { ByteQueue } from "../memory/byte-queue.ts";
import { freshHex } from "../os/fresh-random.ts";

/** Connections are numbered, and a number's place in the table is the remainder by this. */
export const REMEMBERED_CONNECTIONS = 8192;
/** A row's numbers. The fourth is unused, since a row must divide a page. This is a part of SHARED_FORMAT. */
const [NUMBER, NONCE, LAST_CALL] = [0, 1, 2];
const ROW_NUMBERS = 4;
const ROW_BYTES = ROW_NUMBERS * Float64Array.BYTES_PER_ELEMENT;
/** A name is a number, and then a nonce that tells it from the same number after a restore. Each takes this much. */
const PART_BYTES = 6;

export interface NamedConnection {
  readonly name: Uint8Array;
  /** To be called before the caller can learn that this call has arrived. */
  noteCall(number: number): void;
  /** Its row may now be reused. */
  close(): void;
}

export class ConnectionTable {
  /** The places of the open connections, which are passed over. */
  readonly #taken = new Set<number>();
  #lastNumber = -1;

  constructor(private readonly rows: ByteQueue) {
    for (let place = 0; place < rows.end / ROW_BYTES; place++)
      this.#lastNumber = Math.max(this.#lastNumber, this.#rowAt(place)?.[NUMBER] ?? -1);
  }

  /** Undefined if open connections fill the table. */
  add(): NamedConnection | undefined {
    if (this.#taken.size === REMEMBERED_CONNECTIONS) return undefined;
    do this.#lastNumber++;
    while (this.#taken.has(this.#lastNumber % REMEMBERED_CONNECTIONS));
    const number = this.#lastNumber;
    const place = number % REMEMBERED_CONNECTIONS;
    while (!this.#rowAt(place)) this.rows.append(new Uint8Array(ROW_BYTES));
    const row = this.#rowAt(place) as Float64Array;
    const nonce = Number.parseInt(freshHex(2 * PART_BYTES), 16);
    // The number goes first: from then on the row's last connection counts as too old, whatever the rest says.
    row[NUMBER] = number;
    row[NONCE] = nonce;
    row[LAST_CALL] = 0;
    this.#taken.add(place);
    const name = Buffer.alloc(2 * PART_BYTES);
    name.writeUIntBE(nonce, name.writeUIntBE(number, 0, PART_BYTES), PART_BYTES);
    return {
      name,
      noteCall: (call) => {
        row[LAST_CALL] = call;
      },
      close: () => void this.#taken.delete(place),
    };
  }

  /** Whether that connection, or that call on it, never came here. Of one that is too old nothing can be said. */
  lacks(name: Uint8Array, arrivedCall: number): boolean {
    if (name.length !== 2 * PART_BYTES) return true;
    const bytes = Buffer.from(name);
    const number = bytes.readUIntBE(0, PART_BYTES);
    const row = this.#rowAt(number % REMEMBERED_CONNECTIONS);
    if (!row) return true;
    if (row[NUMBER] !== number) return (row[NUMBER] as number) < number;
    return row[NONCE] !== bytes.readUIntBE(PART_BYTES, PART_BYTES) || (row[LAST_CALL] as number) < arrivedCall;
  }

  #rowAt(place: number): Float64Array | undefined {
    if (place * ROW_BYTES >= this.rows.end) return undefined;
    const { buffer, byteOffset } = this.rows.views(place * ROW_BYTES, (place + 1) * ROW_BYTES)[0] as Buffer;
    return new Float64Array(buffer, byteOffset, ROW_NUMBERS);
  }
}
