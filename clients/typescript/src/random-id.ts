/** Returns a random id or key. It avoids `randomUUID`, which browsers offer only to pages served over TLS. */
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
// Random bytes are drawn in bulk, which saves a call into the platform on each start.
const pool = new Uint8Array(ID_BYTES * 128);
let used = pool.length;
