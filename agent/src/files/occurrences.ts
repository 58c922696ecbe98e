// Finds and replaces a byte string in content that arrives in pieces. It uses the Knuth-Morris-Pratt algorithm, which
// takes linear time on any input, and needs no bytes of earlier pieces.

export class Occurrences {
  /**
   * The failure function: for each length of a partial match, the longest shorter match that ends at the same position.
   */
  readonly #fallbacks: Uint32Array;
  /** The length of the partial match at the end of the content so far. */
  #matched = 0;

  constructor(private readonly wanted: Uint8Array) {
    const fallbacks = new Uint32Array(wanted.length + 1);
    for (let at = 1, length = 0; at < wanted.length; at++) {
      while (length > 0 && wanted[at] !== wanted[length]) length = fallbacks[length] as number;
      if (wanted[at] === wanted[length]) length++;
      fallbacks[at + 1] = length;
    }
    this.#fallbacks = fallbacks;
  }

  /** Resets the search for a new content. */
  restart(): void {
    this.#matched = 0;
  }

  /** Searches the next piece, and returns the offset just after each match that ends in it. */
  endsIn(piece: Buffer, overlaps: "count" | "skip"): number[] {
    const { wanted } = this;
    const fallbacks = this.#fallbacks;
    const ends: number[] = [];
    let matched = this.#matched;
    for (let at = 0; at < piece.length; at++) {
      while (matched > 0 && piece[at] !== wanted[matched]) matched = fallbacks[matched] as number;
      if (piece[at] === wanted[matched]) matched++;
      if (matched < wanted.length) continue;
      ends.push(at + 1);
      matched = overlaps === "count" ? (fallbacks[matched] as number) : 0;
    }
    this.#matched = matched;
    return ends;
  }

  /**
   * Processes the next piece, and returns the parts of the new content that are now certain. A partial match at the end
   * is held back. It is resolved by the next piece, or must be taken from `heldBack` after the last.
   */
  replaceIn(piece: Buffer, replacement: Uint8Array): { parts: Uint8Array[]; replaced: number } {
    const held = this.heldBack;
    const ends = this.endsIn(piece, "skip");
    const parts: Uint8Array[] = [];
    // Offsets count from the start of `piece`, so a negative offset points into the bytes that were held back.
    let from = -held.length;
    const keepUpTo = (to: number): void => {
      if (from < 0) parts.push(held.subarray(0, held.length + Math.min(to, 0)));
      if (to > Math.max(from, 0)) parts.push(piece.subarray(Math.max(from, 0), to));
    };
    for (const end of ends) {
      keepUpTo(end - this.wanted.length);
      parts.push(replacement);
      from = end;
    }
    keepUpTo(piece.length - this.#matched);
    return { parts, replaced: ends.length };
  }

  get heldBack(): Uint8Array {
    return this.wanted.subarray(0, this.#matched);
  }
}
