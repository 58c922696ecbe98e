// Detects a reader that holds output from a time that a snapshot's restore has undone.
//
// After a restore, the program writes again what it had written since the snapshot, perhaps differently. The log can
// thus grow past the reader's cursor, so comparing the cursor with the log's length is not enough. Two checks are made
// instead: whether the agent has ever sent the log as far as that cursor, and whether the reader's last bytes match the
// log's.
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

  /**
   * Starts the tracking for a new execution. It stays off for a record from the journal, whose readers are not checked.
   */
  begin(): void {
    this.slot.set(SLOT.sentToOwner, 1);
    this.slot.set(SLOT.sentToAnyone, 1);
  }

  /** Call this before the bytes up to `cursor` are sent. */
  note(cursor: number, toOwner: boolean): void {
    this.#raise(SLOT.sentToAnyone, cursor);
    if (toOwner) this.#raise(SLOT.sentToOwner, cursor);
  }

  /**
   * Throws if `cursor` is past all that the agent has sent. The reader then has output that a restore from a snapshot
   * has undone.
   */
  checkResume(cursor: number, byOwner: boolean): void {
    const sent = this.slot.get(byOwner ? SLOT.sentToOwner : SLOT.sentToAnyone) - 1;
    if (sent < 0 || cursor <= sent) return;
    throw restoredFault(`cursor ${cursor} is past the ${sent} bytes of output that were sent`);
  }

  #raise(field: number, cursor: number): void {
    const known = this.slot.get(field);
    if (known > 0 && known <= cursor) this.slot.set(field, cursor + 1);
  }
}

/**
 * Throws if the log's bytes just before `cursor` differ from those that the reader has. Bytes that were dropped are not
 * checked.
 */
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
  if (fnv1a(views) !== tail.fnv1a)
    throw restoredFault(`the output before cursor ${cursor} is not what this reader was sent`);
}

function restoredFault(evidence: string): Fault {
  const message = `${evidence}: the guest was restored from a snapshot, and what follows may not fit what was read`;
  return new Fault("INTERRUPTED", message, { field: "cursor" });
}
