const FRAME_HEADER_BYTES = 9;

/**
 * node:http2 gives data as views of what it read, one for each frame of 16 KiB. Where only a frame's header lies between
 * two, the second is moved up over it: that costs far less than passing each one through the client and a web stream.
 */
export function joinFrames(frames: readonly Uint8Array[]): Uint8Array[] {
  const runs: { memory: Uint8Array; start: number; end: number; next: number }[] = [];
  for (const { buffer, byteOffset, length } of frames) {
    let run = runs.at(-1);
    if (run?.memory.buffer === buffer && run.next === byteOffset) {
      run.memory.copyWithin(run.end, byteOffset, byteOffset + length);
    } else {
      run = { memory: new Uint8Array(buffer), start: byteOffset, end: byteOffset, next: 0 };
      runs.push(run);
    }
    run.end += length;
    run.next = byteOffset + length + FRAME_HEADER_BYTES;
  }
  return runs.map(({ memory, start, end }) => memory.subarray(start, end));
}
