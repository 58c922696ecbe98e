import { Fault } from "../fault.ts";

/** Who a call says it is. The anonymous owner's key is empty, and an epoch of 0 names none. */
export interface Caller {
  key: string;
  epoch: number;
}

/** With no key, there is no owner. */
export interface SavedOwnership {
  key?: string;
  epoch: number;
  everDetached: boolean;
  forgotten?: boolean;
}

/** The ownership of a new execution. */
export function ownedBy(key: string | undefined): SavedOwnership {
  return { key, epoch: key === undefined ? 0 : 1, everDetached: key === undefined };
}

/** Who may acknowledge, write and resize. */
export class Ownership {
  epoch: number;
  /** It has been without an owner at some time. */
  everDetached: boolean;
  /** The record is from the state directory, which keeps no owner. */
  readonly forgotten: boolean | undefined;
  #key: string | undefined;

  constructor({ key, epoch, everDetached, forgotten }: SavedOwnership) {
    this.#key = key;
    this.epoch = epoch;
    this.everDetached = everDetached;
    this.forgotten = forgotten;
  }

  get saved(): SavedOwnership {
    return { key: this.#key, epoch: this.epoch, everDetached: this.everDetached, forgotten: this.forgotten };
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
    this.everDetached = true;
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
