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
  /** The program has exited, and a child is still working through what it wrote. */
  | { kind: "filterFound" }
  | { kind: "outputEnded" }
  /** With no cause, only what outlived the program is being stopped. */
  | { kind: "stopBegan"; cause: StopCauseName | undefined }
  /** The tree is gone or has been given up on, and the log is complete. */
  | { kind: "stopEnded" };

/** All that has happened so far, as far as it bears on the status. */
export interface LifeState {
  cause?: StopCauseName;
  /** The command goes on after the program's exit, for as long as its children hold its output open. */
  childrenCount?: boolean;
  final?: StatusName;
  started?: boolean;
  exited?: boolean;
  outputEnded?: boolean;
  stopping?: boolean;
}

/** Turns what happens to an execution into its status. A final status and the first cause never change. */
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
    // A program that outlasts even SIGKILL can end after its status is final.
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
        // A program that ended by itself was not stopped, unless its children count or output was lost.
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
