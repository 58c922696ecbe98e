import { MAX_FRAME_BYTES } from "../../src/sockets/frames.ts";

/** Keys that have waited this long for a connection are dropped, since the user no longer expects them to arrive. */
const HOLD_MS = 30_000;
const MAX_HELD_BYTES = 1024 * 1024;

type Bytes = Uint8Array<ArrayBuffer>;

/**
 * Sends typed keys to a program, and detects when some may have been lost.
 *
 * A program must get a line whole or not at all: without its first word, `echo rm x` is another command. So keys are
 * buffered while there is no connection. The gateway confirms how many bytes it has received, and if a socket closes
 * with keys unconfirmed, `lost` is set. Further keys are then dropped until `resume` is called.
 */
export class Keys {
  lost = false;
  #send: ((frame: Bytes) => void) | undefined;
  #held: Bytes[] = [];
  #heldBytes = 0;
  #expiry: ReturnType<typeof setTimeout> | undefined;
  // Offsets in the input of the current socket: how much was sent, where the last typed key ends, and how much the
  // gateway has confirmed.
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

  /**
   * Sends bytes that the terminal generated, such as a reply to a query. A late reply is useless, so it is never
   * buffered.
   */
  answer(bytes: Bytes): void {
    if (!this.#send) return;
    for (let at = 0; at < bytes.length; at += MAX_FRAME_BYTES) this.#send(bytes.subarray(at, at + MAX_FRAME_BYTES));
    this.#sentBytes += bytes.length;
  }

  /** Given `send`, sends the buffered keys and then each new one. Given undefined, starts buffering. */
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
