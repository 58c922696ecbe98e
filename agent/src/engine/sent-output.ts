// How far an execution's log has been sent. After a restore the program writes again what it wrote after the snapshot, and
// perhaps differently, so the log's length does not show that a reader has bytes from the undone time. This does.
import { Fault } from "../fault.ts";
import type { Slot } from "../memory/slots.ts";
import { SLOT } from "./slot-layout.ts";

export class SentOutput {
  constructor(private readonly slot: Slot) {}

  /** For a new execution. Of one that comes from the state directory nothing is known, and nothing is checked. */
  begin(): void {
    this.slot.set(SLOT.sentToOwner, 1);
    this.slot.set(SLOT.sentToAnyone, 1);
  }

  /** To be called before the bytes up to `cursor` leave. */
  note(cursor: number, toOwner: boolean): void {
    this.#raise(SLOT.sentToAnyone, cursor);
    if (toOwner) this.#raise(SLOT.sentToOwner, cursor);
  }

  /** Throws unless a reader can have been sent the log up to `cursor`. */
  checkResume(cursor: number, byOwner: boolean): void {
    const sent = this.slot.get(byOwner ? SLOT.sentToOwner : SLOT.sentToAnyone) - 1;
    if (sent < 0 || cursor <= sent) return;
    const message = `cursor ${cursor} is past the ${sent} bytes of output that were sent: the guest was restored from a snapshot, and what follows may not fit what was read`;
    throw new Fault("INTERRUPTED", message, { field: "cursor" });
  }

  #raise(number: number, cursor: number): void {
    const known = this.slot.get(number);
    if (known > 0 && known <= cursor) this.slot.set(number, cursor + 1);
  }
}
