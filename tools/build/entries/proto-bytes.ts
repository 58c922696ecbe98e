// Stands in for the base64 encoder that protobuf-es's toJson imports. The library's own adds one letter at a time to a
// string, which takes fifty bytes of memory for each byte: one large result in JSON would end the agent.
export function base64Encode(bytes: Uint8Array): string {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength).toString("base64");
}
