import type { FrameConnection } from "@guestwire/transport/frames";

/** Calls that are opened within this time share one receipt, so a busy caller is not woken once more for each. */
const BATCH_MS = 20;

/**
 * Shows a caller that its calls have arrived, long before a slow one is answered. After a restore it can then tell the
 * agent of calls that the agent has forgotten. Any frame for a call is a receipt for it and for all before it.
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
    // A byte of credit is the least that can be said.
    this.frames.lastOpenCall?.grant(1);
    setTimeout(() => this.#send(), BATCH_MS).unref();
  }
}
