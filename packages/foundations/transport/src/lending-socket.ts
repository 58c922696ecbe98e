import { type OnReadOpts, Socket, type SocketConstructorOpts } from "node:net";

/** Enough to empty a Unix socket in one read. By itself, Node reads 64 KiB at a time, each time into new memory. */
const READ_BYTES = 512 * 1024;
/** All sockets share one buffer, because each read is consumed before the next one is made. */
let readBuffer: Buffer | undefined;

/** A socket that reads into a shared buffer, and lends that buffer to a reader that consumes it synchronously. */
export class LendingSocket extends Socket {
  /**
   * While the socket is flowing, this is called instead of emitting "data". The bytes are valid only until it returns.
   */
  borrower: ((bytes: Buffer) => void) | undefined;

  constructor(options: SocketConstructorOpts = {}) {
    readBuffer ??= Buffer.allocUnsafeSlow(READ_BYTES);
    const buffer = readBuffer;
    // Node documents `onread` for this constructor, but its type declarations have it only for `connect`.
    const onread: OnReadOpts = { buffer, callback: (count) => this.#arrived(buffer.subarray(0, count)) };
    super({ ...options, onread } as SocketConstructorOpts);
  }

  #arrived(bytes: Buffer): boolean {
    if (!this.borrower || !this.readableFlowing || this.readableLength > 0) return this.push(Buffer.from(bytes));
    this.borrower(bytes);
    return true;
  }
}
