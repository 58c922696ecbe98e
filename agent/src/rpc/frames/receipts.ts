import type { FrameConnection } from "@guestwire/transport/frames";

/** Calls that are opened within this time share one receipt, so that a busy caller is not woken for each of them. */
const BATCH_MS = 20;

/**
 * Tells a caller that its calls have arrived, without waiting for their answers. If the guest is later restored from a
 * snapshot, the caller can then report calls that the agent has forgotten, which reveals the restore. Any frame for a
 * call serves as a receipt for that call and for all earlier ones.
 */
export class Receipts {
  #owed = false;
  #sentRecently = false;

  constructor(private readonly frames: FrameConnection) {}

  callOpened(): void {
    this.#owed = true;
    if (!this.#sentRecently) this.#send();
  }

  #send(): void {
    this.#sentRecently = this.#owed;
    if (!this.#owed) return;
    this.#owed = false;
    // The receipt is a CREDIT frame for one byte, which is the smallest frame that has no other effect.
    this.frames.lastOpenCall?.grant(1);
    setTimeout(() => this.#send(), BATCH_MS).unref();
  }
}
