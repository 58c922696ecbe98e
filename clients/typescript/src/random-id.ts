/** For ids and keys. Not `randomUUID`, which a browser offers only to pages that are served over TLS. */
export function randomId(): string {
  if (used === pool.length) {
    crypto.getRandomValues(pool);
    used = 0;
  }
  used += WORDS;
  return Array.from(pool.subarray(used - WORDS, used), (word) => word.toString(16).padStart(8, "0")).join("");
}

const WORDS = 3;
// Drawn in bulk, to keep a call into the platform off the path of each start.
const pool = new Uint32Array(WORDS * 128);
let used = pool.length;
