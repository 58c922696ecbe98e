// Replaces the base64 encoder that protobuf-es's toJson imports. The library's encoder appends one character at a time
// to a string, which uses about fifty bytes of memory per byte, so one large JSON result would exhaust the agent's
// memory.
export function base64Encode(bytes: Uint8Array): string {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength).toString("base64");
}
