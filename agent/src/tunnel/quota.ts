import { REQUEST_WINDOW_BYTES } from "@guestwire/transport/frames";
import { Fault, limitFacts } from "../fault.ts";
import type { Budget } from "../memory/budget.ts";

/** A tunnel reads into one buffer of this size at first. */
export const FIRST_BUFFER_BYTES = 16 * 1024;
/**
 * The most that the transport and the socket may buffer toward the guest: the request's flow-control window, and a
 * little more.
 */
const INBOUND_BYTES = REQUEST_WINDOW_BYTES + 32 * 1024;
const TUNNEL_BYTES = INBOUND_BYTES + FIRST_BUFFER_BYTES;
/** The part of `max_tunnels` that programs in the guest can fill. The rest is kept for the host's own dials. */
const GUEST_SHARE = 7 / 8;

/** Counts tunnels against `max_tunnels`, and charges the budget for what each one needs to begin. */
export class TunnelQuota {
  open = 0;
  /** Callbacks that are each called once, when the next tunnel ends. */
  readonly waitingForRoom = new Set<() => void>();

  constructor(
    private readonly budget: Budget,
    private readonly maxTunnels: number,
  ) {}

  /** Whether a connection that a program in the guest has made may become a tunnel now. */
  hasRoomForGuest(): boolean {
    return this.open < GUEST_SHARE * this.maxTunnels && this.budget.fits(TUNNEL_BYTES, "result");
  }

  /** Counts one more tunnel, or throws. Returns a function to call when that tunnel ends. */
  admit(): () => void {
    const { budget, maxTunnels } = this;
    if (this.open >= maxTunnels) {
      const message = `${this.open} tunnels are open, and max_tunnels is ${maxTunnels}: close one`;
      throw new Fault("QUOTA_EXCEEDED", message, limitFacts("maxTunnels", maxTunnels));
    }
    budget.admit(TUNNEL_BYTES, "another tunnel");
    budget.add(TUNNEL_BYTES);
    this.open++;
    return () => {
      this.open--;
      budget.add(-TUNNEL_BYTES);
      for (const wake of this.waitingForRoom) queueMicrotask(wake);
      this.waitingForRoom.clear();
    };
  }
}
