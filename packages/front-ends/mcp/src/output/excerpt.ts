import { withNote } from "../answer.ts";

/** Keeps the head and the tail of a text of any length. */
export class Excerpt {
  #head = "";
  #tail = "";
  #totalBytes = 0;

  /** `maxLength` is the greatest length that `cutTo` will be asked for. */
  constructor(private readonly maxLength: number) {}

  /** How many characters it holds. */
  get length(): number {
    return this.#head.length + this.#tail.length;
  }

  add(text: string): void {
    this.#totalBytes += Buffer.byteLength(text);
    const room = this.maxLength - this.#head.length;
    this.#head += text.slice(0, room);
    this.#tail += text.slice(room);
    if (this.#tail.length > 2 * this.maxLength) this.#tail = this.#tail.slice(-this.maxLength);
  }

  /** A copy with more text at its end. */
  plus(text: string): Excerpt {
    const copy = new Excerpt(this.maxLength);
    [copy.#head, copy.#tail, copy.#totalBytes] = [this.#head, this.#tail, this.#totalBytes];
    copy.add(text);
    return copy;
  }

  /** The text, or if it is longer than `length`, its head and tail around a line that says how much was cut. */
  cutTo(length: number): { text: string; cutBytes: number } {
    const kept = this.#head + this.#tail;
    if (kept.length <= Math.min(length, this.maxLength)) return { text: kept, cutBytes: 0 };
    const half = Math.floor(Math.min(length, this.maxLength) / 2);
    let head = kept.slice(0, half).replace(/\p{Surrogate}$/u, "");
    let tail = kept.slice(kept.length - half).replace(/^\p{Surrogate}/u, "");
    // Cut at line ends, unless that would waste over half of the head or of the tail.
    const [headEnd, tailStart] = [head.lastIndexOf("\n") + 1, tail.indexOf("\n") + 1];
    if (headEnd > half / 2) head = head.slice(0, headEnd);
    if (tailStart < half / 2) tail = tail.slice(tailStart);
    const cutBytes = this.#totalBytes - Buffer.byteLength(head) - Buffer.byteLength(tail);
    return { text: `${withNote(head, `${cutBytes} bytes cut`)}\n${tail}`, cutBytes };
  }
}
