import type { StatusName, StopCauseName } from "@guestwire/protocol";

export type AfterExit = "leave" | "follow" | "kill";

const STATUS_BY_CAUSE: Record<StopCauseName, StatusName> = {
  timeout: "timed_out",
  expiry: "timed_out",
  cancel: "cancelled",
  output_limit: "cancelled",
  abandoned: "cancelled",
  shutdown: "cancelled",
  out_of_memory: "exited",
};

export type LifeEvent =
  | { kind: "started" }
  | { kind: "startFailed" }
  | { kind: "exited"; outOfMemory: boolean }
  /** The program has exited, and a filter is still processing its output. */
  | { kind: "filterFound" }
  | { kind: "outputEnded" }
  /** A stop with no cause only ends the processes that outlived the program. */
  | { kind: "stopBegan"; cause: StopCauseName | undefined }
  /** The stop is over: the tree is gone or the agent has given up waiting for it, and the log is complete. */
  | { kind: "stopEnded" };

/** Everything that has happened so far and bears on the status. It is saved in the shared memory. */
export interface LifeState {
  cause?: StopCauseName;
  /**
   * Whether the program's children are treated as part of the command. If so, the command continues after the
   * program's exit for as long as they hold its output open.
   */
  childrenCount?: boolean;
  final?: StatusName;
  started?: boolean;
  exited?: boolean;
  outputEnded?: boolean;
  stopping?: boolean;
}

/**
 * A state machine that derives an execution's status from its events. A final status never changes, and neither does
 * the first cause of a stop.
 */
export class Lifecycle {
  readonly #state: LifeState;

  constructor(afterExit: AfterExit, earlier?: LifeState) {
    this.#state = earlier ?? { childrenCount: afterExit === "follow" };
  }

  get state(): Readonly<LifeState> {
    return this.#state;
  }

  get cause(): StopCauseName | undefined {
    return this.#state.cause;
  }

  get status(): StatusName {
    const { final, cause, started } = this.#state;
    if (final) return final;
    if (cause && cause !== "out_of_memory") return "cancelling";
    return started ? "running" : "starting";
  }

  apply(event: LifeEvent): void {
    const state = this.#state;
    // A program that is stuck in the kernel can survive SIGKILL, and exit after its status has become final.
    if (event.kind === "exited") state.exited = true;
    if (state.final) return;
    switch (event.kind) {
      case "started":
        state.started = true;
        break;
      case "startFailed":
        this.#finish("failed");
        break;
      case "exited":
        if (event.outOfMemory) state.cause ??= "out_of_memory";
        break;
      case "filterFound":
        state.childrenCount = true;
        break;
      case "outputEnded":
        state.outputEnded = true;
        break;
      case "stopBegan":
        state.stopping = true;
        // A stop that comes after the program's own exit does not become the cause of the ending. The exceptions are a
        // command whose children count as part of it, and a stop for too much output, which has lost some.
        if (!state.exited || state.childrenCount || event.cause === "output_limit") state.cause ??= event.cause;
        break;
      case "stopEnded":
        this.#finish("exited");
        break;
    }
    if (state.exited && state.outputEnded && !state.stopping) this.#finish("exited");
  }

  #finish(withoutCause: StatusName): void {
    const { cause } = this.#state;
    this.#state.final ??= cause ? STATUS_BY_CAUSE[cause] : withoutCause;
  }
}
