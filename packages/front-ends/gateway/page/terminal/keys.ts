import { MAX_FRAME_BYTES } from "../../src/sockets/frames.ts";

/** Keys that have waited this long for a connection are no longer what the user expects to happen. */
const HOLD_MS = 30_000;
const MAX_HELD_BYTES = 1024 * 1024;

type Bytes = Uint8Array<ArrayBuffer>;

/**
 * The keys on their way to a program, which must get a line whole or not at all: the rest of `echo rm x` is another
 * command. So keys wait while there is no connection, and once any may have been lost, no more are taken until the user
 * has seen that.
 */
export class Keys {
  lost = false;
  #send: ((frame: Bytes) => void) | undefined;
  #held: Bytes[] = [];
  #heldBytes = 0;
  #expiry: ReturnType<typeof setTimeout> | undefined;
  // These count the input of the present socket.
  #sentBytes = 0;
  #lastKeyEnd = 0;
  #confirmedBytes = 0;

  constructor(private readonly onChange: () => void) {}

  get waiting(): boolean {
    return this.#held.length > 0;
  }

  get unconfirmed(): boolean {
    return this.#confirmedBytes < this.#lastKeyEnd;
  }

  type(bytes: Bytes): void {
    if (this.lost) return;
    if (this.#send) {
      this.answer(bytes);
      this.#lastKeyEnd = this.#sentBytes;
      return;
    }
    this.#held.push(bytes);
    this.#heldBytes += bytes.length;
    this.#expiry ??= setTimeout(() => this.lose(), HOLD_MS);
    if (this.#heldBytes > MAX_HELD_BYTES) this.lose();
    this.onChange();
  }

  /** Sends what the terminal says by itself, such as its answer to a query. That is worthless later, so it never waits. */
  answer(bytes: Bytes): void {
    if (!this.#send) return;
    for (let at = 0; at < bytes.length; at += MAX_FRAME_BYTES) this.#send(bytes.subarray(at, at + MAX_FRAME_BYTES));
    this.#sentBytes += bytes.length;
  }

  /** With `send`, keys flow, beginning with those that waited. Without, they wait. */
  connect(send: ((frame: Bytes) => void) | undefined): void {
    this.#send = send;
    if (send) for (const bytes of this.#takeHeld()) this.type(bytes);
  }

  confirm(inputBytes: number): void {
    this.#confirmedBytes = inputBytes;
  }

  socketClosed(): void {
    if (this.unconfirmed) this.lose();
    this.#send = undefined;
    this.#sentBytes = this.#lastKeyEnd = this.#confirmedBytes = 0;
  }

  lose(): void {
    this.#takeHeld();
    this.lost = true;
    this.onChange();
  }

  resume(): void {
    this.lost = false;
    this.onChange();
  }

  #takeHeld(): Bytes[] {
    clearTimeout(this.#expiry);
    this.#expiry = undefined;
    this.#heldBytes = 0;
    return this.#held.splice(0);
  }
}
