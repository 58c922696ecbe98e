/** For ids and keys. Not `randomUUID`, which a browser offers only to pages that are served over TLS. */
export function randomId(): string {
  if (used === pool.length) {
    crypto.getRandomValues(pool);
    used = 0;
  }
  let id = "";
  for (const end = used + ID_BYTES; used < end; used++) id += HEX[pool[used] as number];
  return id;
}

const ID_BYTES = 12;
const HEX = Array.from({ length: 256 }, (_, byte) => byte.toString(16).padStart(2, "0"));
// Drawn in bulk, to keep a call into the platform off the path of each start.
const pool = new Uint8Array(ID_BYTES * 128);
let used = pool.length;
