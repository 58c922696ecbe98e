// An execution has at most one owner, which identifies itself by a key. Every change of owner raises the epoch, and
// calls carry the epoch that they were made in. So a delayed call from a replaced owner is refused, even if the same
// key has since become the owner again.
import { Fault } from "../fault.ts";

/** The identity that a call claims. The anonymous owner has the empty key. An epoch of 0 matches any epoch. */
export interface Caller {
  key: string;
  epoch: number;
}

/** `key` is absent if the execution has no owner. */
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

/** Tracks an execution's owner, who is the only caller that may acknowledge output, write input and resize. */
export class Ownership {
  epoch: number;
  /** The execution has been without an owner at some time. */
  everDetached: boolean;
  /** The record was loaded from the journal, which does not store owners. */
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

  /**
   * Returns true for the owner, and false for a caller that may act because there is no owner. Throws for any other
   * caller.
   */
  check(caller: Caller): boolean {
    if (this.isOwner(caller)) return true;
    this.#checkEpoch(caller);
    if (this.owned)
      throw new Fault("ALREADY_ATTACHED", "the execution has another owner: observe it without a key, or take over");
    return false;
  }

  /** Makes the caller the owner. Returns false if it was the owner already. */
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
