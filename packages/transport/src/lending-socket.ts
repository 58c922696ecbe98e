import { type OnReadOpts, Socket, type SocketConstructorOpts } from "node:net";
import type { Duplex } from "node:stream";
import { descriptorOf, wrapSocket } from "@guestwire/linux";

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

/**
 * Moves an accepted socket into a LendingSocket, which a server of Node's cannot make, and closes the one that was given.
 * A connection that is no plain socket, or that finds no free descriptor, is returned as it is.
 */
export function lendReads(connection: Duplex): Duplex {
  const fd = connection instanceof Socket && !("encrypted" in connection) ? descriptorOf(connection) : undefined;
  if (fd === undefined) return connection;
  let lending: LendingSocket;
  try {
    lending = wrapSocket(fd, (options) => new LendingSocket(options));
  } catch {
    return connection;
  }
  const unread: Buffer | null = connection.read();
  if (unread) lending.unshift(unread);
  connection.destroy();
  return lending;
}
