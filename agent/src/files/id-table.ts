// The ids of the changes that ended in one span of time, at 16 bytes each: a hash table in one typed array, whose slots
// hold 95 bits of an id's hash and a number.

const SLOT_WORDS = 4;
const MAX_LOAD = 3 / 4;
export const SLOT_BYTES = SLOT_WORDS * Uint32Array.BYTES_PER_ELEMENT;

export class IdTable {
  readonly #words: Uint32Array;
  #count = 0;

  constructor(readonly slots: number) {
    this.#words = new Uint32Array(slots * SLOT_WORDS);
  }

  get full(): boolean {
    return this.#count >= this.slots * MAX_LOAD;
  }

  get(hash: Buffer): number | undefined {
    const at = this.#find(keyOf(hash));
    return this.#words[at] === 0 ? undefined : this.#words[at + SLOT_WORDS - 1];
  }

  /** The table must not be full. */
  add(hash: Buffer, value: number): void {
    const key = keyOf(hash);
    this.#words.set([...key, value], this.#find(key));
    this.#count++;
  }

  /** Where the key's slot begins, or the free slot that it would get. */
  #find([first, second, third]: Key): number {
    const words = this.#words;
    let at = (second % this.slots) * SLOT_WORDS;
    while (words[at] !== 0 && !(words[at] === first && words[at + 1] === second && words[at + 2] === third))
      at = (at + SLOT_WORDS) % words.length;
    return at;
  }
}

type Key = [number, number, number];

/** The first word is never 0, which marks a free slot. */
function keyOf(hash: Buffer): Key {
  return [(hash.readUInt32LE(0) | 1) >>> 0, hash.readUInt32LE(4), hash.readUInt32LE(8)];
}
