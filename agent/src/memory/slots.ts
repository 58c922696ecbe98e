// A slot is 32 numbers in the shared memory. Storing one is a single instruction, so it needs no care about kills.
import { ByteQueue, type QueueHome, UNCHARGED } from "./byte-queue.ts";
import type { Pages } from "./pages.ts";

const SLOT_NUMBERS = 32;
const SLOT_BYTES = SLOT_NUMBERS * Float64Array.BYTES_PER_ELEMENT;
const SERIAL = SLOT_NUMBERS - 1;
const EMPTY_SLOT = new Uint8Array(SLOT_BYTES);

/** Its user chooses what numbers 0 to 30 mean. Each of them can also be the home of a queue. */
export class Slot {
  /** Counts the slots that were ever taken, so the pages of an index's last user are never taken for the next one's. */
  readonly serial: number;

  constructor(
    readonly index: number,
    private numbers: Float64Array,
    private readonly pages: Pages,
  ) {
    this.serial = this.get(SERIAL);
  }

  /** The slot at a fixed place, which holds the homes of everything else. */
  static root(memory: ArrayBuffer, byteOffset: number, pages: Pages): Slot {
    return new Slot(-1, new Float64Array(memory, byteOffset, SLOT_NUMBERS), pages);
  }

  get(number: number): number {
    return this.numbers[number] as number;
  }

  set(number: number, value: number): void {
    this.numbers[number] = value;
  }

  flag(number: number): boolean {
    return this.numbers[number] === 1;
  }

  setFlag(number: number, value = true): void {
    this.numbers[number] = Number(value);
  }

  /** The same memory as 32-bit words, for C. */
  words(number: number, count: number): Int32Array {
    return new Int32Array(this.numbers.buffer, this.numbers.byteOffset + 8 * number, count);
  }

  home(number: number): QueueHome {
    return { pages: this.pages, slot: this, number, owner: this.serial * SLOT_NUMBERS + number + 1 };
  }

  /** From now on it is an ordinary copy, so that whoever still uses it cannot disturb the index's next user. */
  detach(): void {
    this.numbers = this.numbers.slice();
  }
}

export class Slots {
  readonly #table: ByteQueue;
  readonly #free: number[] = [];
  /** The slots of an earlier serving process, until they are claimed. */
  readonly #unclaimed: Set<number>;

  /** `lastSerial` is a number of the root. */
  constructor(
    private readonly home: QueueHome,
    private readonly lastSerial: number,
  ) {
    this.#table = new ByteQueue(UNCHARGED, home);
    this.#unclaimed = new Set(Array(this.#table.end / SLOT_BYTES).keys());
  }

  /** All of its numbers are 0. */
  take(): Slot {
    const root = this.home.slot;
    const index = this.#free.pop() ?? this.#add();
    const numbers = this.#numbersOf(index).fill(0);
    root.set(this.lastSerial, root.get(this.lastSerial) + 1);
    numbers[SERIAL] = root.get(this.lastSerial);
    return new Slot(index, numbers, this.home.pages);
  }

  /** The slot as the last serving process left it. */
  claim(index: number): Slot {
    this.#unclaimed.delete(index);
    return this.at(index);
  }

  at(index: number): Slot {
    return new Slot(index, this.#numbersOf(index), this.home.pages);
  }

  /** No stored value may name it any more. */
  give(slot: Slot): void {
    slot.detach();
    this.#free.push(slot.index);
  }

  freeUnclaimed(): void {
    for (const index of this.#unclaimed) this.#free.push(index);
    this.#unclaimed.clear();
  }

  #add(): number {
    this.#table.append(EMPTY_SLOT);
    return this.#table.end / SLOT_BYTES - 1;
  }

  #numbersOf(index: number): Float64Array {
    const { buffer, byteOffset } = this.#table.views(index * SLOT_BYTES, (index + 1) * SLOT_BYTES)[0] as Buffer;
    return new Float64Array(buffer, byteOffset, SLOT_NUMBERS);
  }
}
