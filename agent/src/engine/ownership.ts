import { Fault } from "../fault.ts";

/** Who a call says it is. The anonymous owner's key is empty, and an epoch of 0 names none. */
export interface Caller {
  key: string;
  epoch: number;
}

/** Who may acknowledge, write and resize. */
export class Ownership {
  epoch: number;
  /** The record is from before a restart, which kept no owner. */
  forgotten = false;
  #key: string | undefined;

  constructor(key: string | undefined) {
    this.#key = key;
    this.epoch = key === undefined ? 0 : 1;
  }

  get owned(): boolean {
    return this.#key !== undefined;
  }

  isOwner(caller: Caller): boolean {
    return caller.key === this.#key && (caller.epoch === 0 || caller.epoch === this.epoch);
  }

  /** True for the owner, and false for a caller who may act because there is none. Any other is refused. */
  check(caller: Caller): boolean {
    if (this.isOwner(caller)) return true;
    this.#checkEpoch(caller);
    if (this.owned)
      throw new Fault("ALREADY_ATTACHED", "the execution has another owner: observe it without a key, or take over");
    return false;
  }

  /** True if the caller has become the owner, and false if it already was. */
  claim(caller: Caller, takeover: boolean): boolean {
    if (this.isOwner(caller)) return false;
    if (takeover) this.#checkEpoch(caller);
    else this.check(caller);
    this.#key = caller.key;
    this.epoch++;
    return true;
  }

  detach(): void {
    this.#key = undefined;
    this.epoch++;
  }

  #checkEpoch({ epoch }: Caller): void {
    if (epoch === 0 || epoch === this.epoch) return;
    if (this.forgotten)
      throw new Fault("INTERRUPTED", "the agent restarted, and has lost the input and output of this owner");
    throw new Fault(
      "ALREADY_ATTACHED",
      `this owner was replaced: its epoch is ${epoch}, and the present one is ${this.epoch}`,
    );
  }
}
