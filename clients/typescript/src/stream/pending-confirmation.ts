import type { ExecutionRecord } from "../api/records.ts";
import type { Acks } from "./acks.ts";
import type { HandleContext } from "./handle-context.ts";
import type { HeldOutput } from "./held-output.ts";

/**
 * Decides when an owner may send Confirm for an execution, after which the backend may drop its record and output.
 *
 * That is when the stream has ended and the last acknowledgement has been sent. Under manual acknowledgement, the
 * application must also have acknowledged all of the output, and have asked for the exit or the result. Until then the
 * execution is listed in `HeldOutput`, so that `dispose` can free it.
 */
export class PendingConfirmation {
  readonly #context: HandleContext;
  readonly #acks: Acks;
  readonly #held: HeldOutput;
  #end: ExecutionRecord | undefined;
  #resultAsked: boolean;
  #done = false;

  constructor(context: HandleContext, acks: Acks, held: HeldOutput, manualAck: boolean) {
    this.#context = context;
    this.#acks = acks;
    this.#held = held;
    this.#resultAsked = !manualAck;
  }

  /** The status is final, though the stream may have more output to bring. */
  finished(record: ExecutionRecord): void {
    if (!this.#done && this.#context.caller.ownerKey) this.#held.add(this.#context.caller, record);
  }

  streamEnded(record: ExecutionRecord): void {
    this.#end = record;
    this.confirmIfReceived();
  }

  resultAsked(): void {
    this.#resultAsked = true;
    this.confirmIfReceived();
  }

  /** This handle has stopped being the owner, so it must neither free nor confirm the execution. */
  giveUp(): void {
    if (!this.#done && this.#context.caller.ownerKey) this.#held.delete(this.#context.caller.id);
    this.#done = true;
  }

  confirmIfReceived(): void {
    const { channel, caller } = this.#context;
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
