// After a restore a program writes again what it wrote after the snapshot, and perhaps differently. So the log's length
// does not show that a reader has bytes from the undone time. How far the log was sent does, and so do its last bytes.
import { fnv1a, MAX_TAIL_BYTES, type ReceivedTail } from "@guestwire/protocol";
import { Fault } from "../fault.ts";
import { checkRange } from "../field-checks.ts";
import type { Slot } from "../memory/slots.ts";
import type { Piece } from "./output/log.ts";
import { SLOT } from "./slot-layout.ts";

export class SentOutput {
  constructor(private readonly slot: Slot) {}

  /** How far the log has been sent to its owners, or 0 if that is not known. */
  get toOwner(): number {
    return Math.max(this.slot.get(SLOT.sentToOwner) - 1, 0);
  }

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
    throw undone(`cursor ${cursor} is past the ${sent} bytes of output that were sent`);
  }

  #raise(number: number, cursor: number): void {
    const known = this.slot.get(number);
    if (known > 0 && known <= cursor) this.slot.set(number, cursor + 1);
  }
}

/** Throws if the log has other bytes before `cursor` than the reader has. */
export function checkTail(
  log: { peek(cursor: number, limit: number, maxBytes: number): Piece },
  cursor: number,
  tail: ReceivedTail,
): void {
  checkRange("received_tail", tail.bytes, 0, Math.min(MAX_TAIL_BYTES, cursor));
  if (tail.bytes === 0) return;
  const views: Buffer[] = [];
  for (let at = cursor - tail.bytes; at < cursor; ) {
    const piece = log.peek(at, cursor, cursor - at);
    if (piece.kind === "gap") return;
    views.push(...piece.views);
    at = piece.cursor;
  }
  if (fnv1a(views) !== tail.fnv1a) throw undone(`the output before cursor ${cursor} is not what this reader was sent`);
}

function undone(sign: string): Fault {
  const message = `${sign}: the guest was restored from a snapshot, and what follows may not fit what was read`;
  return new Fault("INTERRUPTED", message, { field: "cursor" });
}
