/** Splits a stream at newlines. Unlike node:readline it limits a line's length, because the sender is not trusted. */
export async function* readLines(source: AsyncIterable<Buffer>, maxBytes: number): AsyncGenerator<Buffer> {
  let parts: Buffer[] = [];
  let length = 0;
  const add = (part: Buffer): void => {
    parts.push(part);
    length += part.length;
    if (length > maxBytes) throw new Error(`a line is longer than ${maxBytes} bytes`);
  };
  for await (let chunk of source) {
    for (let end = chunk.indexOf("\n"); end >= 0; end = chunk.indexOf("\n")) {
      add(chunk.subarray(0, end));
      yield Buffer.concat(parts);
      parts = [];
      length = 0;
      chunk = chunk.subarray(end + 1);
    }
    add(chunk);
  }
}
