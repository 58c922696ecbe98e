// A hash table in the shared memory, with open addressing, for the ids of one generation of changes (see
// change-results.ts). A slot takes 16 bytes: 63 bits of the id's hash, and two numbers. If two ids ever have the same
// hash, the later change is refused and not mistaken for the first, because `value` includes a hash of the change's
// subject.

const [LOW, HIGH, VALUE, DETAIL, SLOT_WORDS] = [0, 1, 2, 3, 4];
const MAX_LOAD = 3 / 4;
export const SLOT_BYTES = SLOT_WORDS * Uint32Array.BYTES_PER_ELEMENT;

/** The first two words of an id's hash. */
export interface IdHash {
  low: number;
  high: number;
}

export interface IdEntry {
  value: number;
  detail: number;
}

export class IdTable {
  readonly slots: number;
  readonly #parts: Uint32Array[];
  #count: number | undefined;

  /**
   * `memory` holds zeros, or a table that an earlier serving process built. No slot may straddle two of its buffers.
   */
  constructor(memory: Buffer[]) {
    this.#parts = memory.map(
      ({ buffer, byteOffset, length }) => new Uint32Array(buffer, byteOffset, length / Uint32Array.BYTES_PER_ELEMENT),
    );
    this.slots = memory.reduce((sum, { length }) => sum + length / SLOT_BYTES, 0);
  }

  get full(): boolean {
    this.#count ??= this.#countEntries();
    return this.#count >= this.slots * MAX_LOAD;
  }

  get(hash: IdHash): IdEntry | undefined {
    const [words, at] = this.#find(hash);
    if (words[at + LOW] === 0) return undefined;
    return { value: words[at + VALUE] as number, detail: words[at + DETAIL] as number };
  }

  /** The table must not be full. */
  add(hash: IdHash, { value, detail }: IdEntry): void {
    this.#count = (this.#count ?? this.#countEntries()) + 1;
    const [words, at] = this.#find(hash);
    words[at + HIGH] = hash.high;
    words[at + VALUE] = value;
    words[at + DETAIL] = detail;
    // This word marks the slot as used, so it is written last. A kill then leaves the slot either free or complete.
    words[at + LOW] = lowWordOf(hash);
  }

  /** Returns the position of the hash's slot, or of the free slot where it belongs. */
  #find(hash: IdHash): [words: Uint32Array, at: number] {
    const low = lowWordOf(hash);
    const { high } = hash;
    let at = (high % this.slots) * SLOT_WORDS;
    for (let part = 0; ; part = (part + 1) % this.#parts.length) {
      const words = this.#parts[part] as Uint32Array;
      for (; at < words.length; at += SLOT_WORDS)
        if (words[at + LOW] === 0 || (words[at + LOW] === low && words[at + HIGH] === high)) return [words, at];
      at -= words.length;
    }
  }

  #countEntries(): number {
    let count = 0;
    for (const words of this.#parts) for (let at = LOW; at < words.length; at += SLOT_WORDS) if (words[at]) count++;
    return count;
  }
}

/** The lowest bit is forced on, because a low word of 0 marks a free slot. */
function lowWordOf(hash: IdHash): number {
  return (hash.low | 1) >>> 0;
}
