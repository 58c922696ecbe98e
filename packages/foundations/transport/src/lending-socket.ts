import { type OnReadOpts, Socket, type SocketConstructorOpts } from "node:net";

/** All that a Unix socket holds, where Node would read 64 KiB at a time, each into new memory. */
const READ_BYTES = 512 * 1024;
/** One serves all sockets, since each read is dealt with before the next is made. */
let readBuffer: Buffer | undefined;

/** A socket that reads into one buffer, and lends that to a reader who is done with it at once. */
export class LendingSocket extends Socket {
  /** While the socket flows, this is called in place of "data". The bytes are good only until it returns. */
  borrower: ((bytes: Buffer) => void) | undefined;

  constructor(options: SocketConstructorOpts = {}) {
    readBuffer ??= Buffer.allocUnsafeSlow(READ_BYTES);
    const buffer = readBuffer;
    // Node documents the option for this constructor, and its types have it only for `connect`.
    const onread: OnReadOpts = { buffer, callback: (count) => this.#arrived(buffer.subarray(0, count)) };
    super({ ...options, onread } as SocketConstructorOpts);
  }

  #arrived(bytes: Buffer): boolean {
    if (!this.borrower || !this.readableFlowing || this.readableLength > 0) return this.push(Buffer.from(bytes));
    this.borrower(bytes);
    return true;
  }
}
