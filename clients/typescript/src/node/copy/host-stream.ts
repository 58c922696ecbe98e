// Copies out to a pipe or a device on the host, such as the shell's `>(command)`.
import { constants, createWriteStream, lstatSync, openSync, statSync } from "node:fs";
import { Socket } from "node:net";
import type { Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { sleep, throwIfAborted } from "../../waiting.ts";

/**
 * The only symbolic links that are followed. Any other link may have been planted by an earlier copy from the guest.
 */
const OWN_DESCRIPTOR = /^\/(dev\/std(out|err)|(dev|proc\/self)\/fd\/\d+)$/;
const READER_POLL_MS = 50;

export function isStream(path: string): boolean {
  const found = lstatSync(path, { throwIfNoEntry: false });
  return found !== undefined && (found.isFIFO() || found.isCharacterDevice() || OWN_DESCRIPTOR.test(path));
}

export async function writeStream(
  path: string,
  content: AsyncIterable<Uint8Array>,
  signal: AbortSignal,
): Promise<void> {
  const stream = statSync(path).isFIFO() ? await openPipe(path, signal) : createWriteStream(path);
  await pipeline(content, stream, { signal }).catch((error) => {
    throwIfAborted(signal);
    throw error;
  });
}

/** Polls until the FIFO has a reader, because an open that blocks in the thread pool cannot be cancelled. */
async function openPipe(path: string, signal: AbortSignal): Promise<Writable> {
  for (;;) {
    try {
      return new Socket({
        fd: openSync(path, constants.O_WRONLY | constants.O_NONBLOCK),
        readable: false,
        writable: true,
      });
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "ENXIO") throw error;
    }
    await sleep(READER_POLL_MS, signal);
  }
}
