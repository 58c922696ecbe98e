import { Duplex } from "node:stream";
import { LendingSocket } from "../lending-socket.ts";

/**
 * The limit on queued bytes. It is more than flow control lets a client send to an agent or a gateway that has stopped
 * reading.
 */
const MAX_QUEUED_BYTES = 4 * 1024 * 1024;

/**
 * A connection whose writes count as done as soon as they are queued.
 *
 * node:http2 reads nothing while a write is pending, so two Node peers deadlock once both have filled the kernel's
 * buffer. Small windows do not prevent that, because a Unix socket is full after about 300 writes, however short they
 * are. A peer that writes through this class never has a pending write, so it keeps reading.
 */
export class WriteBehind extends Duplex {
  readonly #connection: Duplex;

  constructor(connection: Duplex) {
    super();
    this.#connection = connection;
    // Bytes are passed on without buffering, so that the connection's end cannot overtake them.
    const pass = (bytes: Buffer): void => void this.emit("data", bytes);
    connection.on("data", pass);
    // Lending is safe, because the HTTP/2 session copies the bytes that it is given.
    if (connection instanceof LendingSocket) connection.borrower = pass;
    connection.on("close", () => this.destroy());
  }

  override pause(): this {
    this.#connection.pause();
    return this;
  }

  override resume(): this {
    this.#connection.resume();
    return this;
  }

  override _read(): void {}

  override _writev(chunks: { chunk: Buffer }[], done: () => void): void {
    const connection = this.#connection;
    connection.cork();
    for (const { chunk } of chunks) connection.write(chunk);
    connection.uncork();
    if (connection.writableLength > MAX_QUEUED_BYTES) connection.once("drain", done);
    else done();
  }

  override _final(done: () => void): void {
    this.#connection.end(done);
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.#connection.destroy();
    done(error);
  }
}
