// A slot is an array of 32 doubles in the shared memory, called its fields. Storing a field takes a single instruction,
// so a kill cannot tear it. Each execution has a slot, whose fields engine/slot-layout.ts defines.
import { ByteQueue, type QueueLocation, UNCHARGED } from "./byte-queue.ts";
import type { Pages } from "./pages.ts";

const SLOT_FIELDS = 32;
const SLOT_BYTES = SLOT_FIELDS * Float64Array.BYTES_PER_ELEMENT;
const SERIAL = SLOT_FIELDS - 1;
const EMPTY_SLOT = new Uint8Array(SLOT_BYTES);

/**
 * The slot's user chooses what fields 0 to 30 mean. Any of them can hold the start offset of a queue: see `queueAt`.
 */
export class Slot {
  /**
   * Unique among all slots ever allocated. Queue ids are derived from it, so when an index is reused, its new user
   * cannot inherit the pages of the previous one.
   */
  readonly serial: number;

  constructor(
    readonly index: number,
    private fields: Float64Array,
    private readonly pages: Pages,
  ) {
    this.serial = this.get(SERIAL);
  }

  /**
   * The root slot lies at a fixed place in the file, and locates the table of all other slots and the maps of values.
   */
  static root(memory: ArrayBuffer, byteOffset: number, pages: Pages): Slot {
    return new Slot(-1, new Float64Array(memory, byteOffset, SLOT_FIELDS), pages);
  }

  get(field: number): number {
    return this.fields[field] as number;
  }

  set(field: number, value: number): void {
    this.fields[field] = value;
  }

  flag(field: number): boolean {
    return this.fields[field] === 1;
  }

  setFlag(field: number, value = true): void {
    this.fields[field] = Number(value);
  }

  /** A view of the slot's memory as 32-bit words, for the addon to write to. */
  words(field: number, count: number): Int32Array {
    return new Int32Array(this.fields.buffer, this.fields.byteOffset + 8 * field, count);
  }

  queueAt(field: number): QueueLocation {
    return { pages: this.pages, slot: this, field, queueId: this.serial * SLOT_FIELDS + field + 1 };
  }

  /**
   * Replaces the shared fields with a private copy, so that code that still holds this slot cannot disturb the next
   * user of its index.
   */
  detach(): void {
    this.fields = this.fields.slice();
  }
}

export class Slots {
  readonly #table: ByteQueue;
  readonly #free: number[] = [];
  /** The slots of an earlier serving process, until they are claimed. */
  readonly #unclaimed: Set<number>;

  /** `lastSerial` is the field of the root slot that holds the newest serial number. */
  constructor(
    private readonly location: QueueLocation,
    private readonly lastSerial: number,
  ) {
    this.#table = new ByteQueue(UNCHARGED, location);
    this.#unclaimed = new Set(Array(this.#table.end / SLOT_BYTES).keys());
  }

  /** Every field of the new slot is 0. */
  allocate(): Slot {
    const root = this.location.slot;
    const index = this.#free.pop() ?? this.#add();
    const fields = this.#fieldsOf(index).fill(0);
    root.set(this.lastSerial, root.get(this.lastSerial) + 1);
    fields[SERIAL] = root.get(this.lastSerial);
    return new Slot(index, fields, this.location.pages);
  }

  /** Takes over a slot of the previous serving process, with its fields unchanged. */
  claim(index: number): Slot {
    this.#unclaimed.delete(index);
    return this.at(index);
  }

  at(index: number): Slot {
    return new Slot(index, this.#fieldsOf(index), this.location.pages);
  }

  /** No stored value may refer to the slot any more. */
  free(slot: Slot): void {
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

  #fieldsOf(index: number): Float64Array {
    const { buffer, byteOffset } = this.#table.views(index * SLOT_BYTES, (index + 1) * SLOT_BYTES)[0] as Buffer;
    return new Float64Array(buffer, byteOffset, SLOT_FIELDS);
  }
}
