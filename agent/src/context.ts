import type { LimitValues } from "@guestwire/protocol";
import type { Defaults } from "./defaults.ts";
import type { Budget } from "./memory/budget.ts";
import type { SharedMemory } from "./memory/shared-memory.ts";

/**
 * The state that every service of the agent shares. The engine provides it, but a service that runs no programs, such
 * as files or tunnels, depends only on this interface.
 */
export interface AgentContext {
  readonly limits: LimitValues;
  readonly budget: Budget;
  readonly memory: SharedMemory;
  /** This changes when the guest is restored from a snapshot, so read it at each use. */
  readonly instanceId: string;
  /** This is replaced when a caller sets new defaults, so read it at each use. */
  readonly defaults: Defaults;
  /** Throws UNAVAILABLE once the agent has begun to shut down. */
  refuseWhileStopping(): void;
}
