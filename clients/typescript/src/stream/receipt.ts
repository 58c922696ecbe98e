import type { ExecutionRecord } from "../api/records.ts";
import type { Acks } from "./acks.ts";
import type { HeldOutput } from "./held-output.ts";
import type { Seat } from "./seat.ts";

/**
 * Decides when an owner has really received an execution, and then confirms it. That is at the end of the stream.
 * A caller that acknowledges by hand must also have acknowledged all of the output, and asked for the result.
 */
export class Receipt {
  readonly #seat: Seat;
  readonly #acks: Acks;
  readonly #held: HeldOutput;
  #end: ExecutionRecord | undefined;
  #resultAsked: boolean;
  #done = false;

  constructor(seat: Seat, acks: Acks, held: HeldOutput, manualAck: boolean) {
    this.#seat = seat;
    this.#acks = acks;
    this.#held = held;
    this.#resultAsked = !manualAck;
  }

  /** The status is final, though the stream may have more to bring. */
  finished(record: ExecutionRecord): void {
    if (!this.#done && this.#seat.caller.ownerKey) this.#held.add(this.#seat.caller, record);
  }

  streamEnded(record: ExecutionRecord): void {
    this.#end = record;
    this.confirmIfReceived();
  }

  resultAsked(): void {
    this.#resultAsked = true;
    this.confirmIfReceived();
  }

  /** The execution is no longer this owner's. */
  giveUp(): void {
    if (!this.#done && this.#seat.caller.ownerKey) this.#held.delete(this.#seat.caller.id);
    this.#done = true;
  }

  confirmIfReceived(): void {
    const { channel, caller } = this.#seat;
    const end = this.#end;
    if (this.#done || !end || !this.#resultAsked || !caller.ownerKey) return;
    if (Math.max(this.#acks.cursor, end.acknowledged) < end.outputBytes) return;
    this.#done = true;
    const confirm = (acknowledged: boolean): void => {
      if (acknowledged) this.#held.delete(caller.id);
      channel.confirmations.add(caller.id);
    };
    channel.linger(this.#acks.arrived().then(confirm));
  }
}
