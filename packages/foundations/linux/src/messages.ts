import { MAX_DESCRIPTORS } from "./gen/addon.ts";
import { checked, native } from "./native.ts";

const EAGAIN = -11;
const NO_DESCRIPTORS = new Int32Array();
/** Receives the number of descriptors in a message, followed by the descriptors. */
const receivedDescriptors = new Int32Array(1 + MAX_DESCRIPTORS);

/** Sends one packet on a Unix socket. Returns false if the socket stayed full for `waitMs`. */
export function sendMessage(socket: number, words: Float64Array, fds: readonly number[], waitMs: number): boolean {
  const result = native().sendMessage(socket, words, fds.length > 0 ? Int32Array.from(fds) : NO_DESCRIPTORS, waitMs);
  return result !== EAGAIN && checked("sendmsg", result) > 0;
}

/**
 * Returns the count of words received, 0 if the peer has gone, or undefined if nothing came within `waitMs`. The
 * descriptors that came with them are added to `fds`.
 */
export function receiveMessage(socket: number, words: Float64Array, fds: number[], waitMs: number): number | undefined {
  const result = native().receiveMessage(socket, words, receivedDescriptors, waitMs);
  if (result === EAGAIN) return undefined;
  checked("recvmsg", result);
  const count = receivedDescriptors[0] as number;
  if (count > 0) fds.push(...receivedDescriptors.subarray(1, 1 + count));
  return result;
}
