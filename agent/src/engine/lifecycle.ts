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

/** Turns what happens to an execution into its status. A final status and the first cause never change. */
export class Lifecycle {
  cause: StopCauseName | undefined;
  /** The command goes on after the program's exit, for as long as its children hold its output open. */
  childrenCount: boolean;
  #final: StatusName | undefined;
  #started = false;
  #exited = false;
  #outputEnded = false;
  #stopping = false;

  constructor(afterExit: AfterExit) {
    this.childrenCount = afterExit === "follow";
  }

  get status(): StatusName {
    if (this.#final) return this.#final;
    if (this.cause && this.cause !== "out_of_memory") return "cancelling";
    return this.#started ? "running" : "starting";
  }

  apply(event: LifeEvent): void {
    if (this.#final) return;
    switch (event.kind) {
      case "started":
        this.#started = true;
        break;
      case "startFailed":
        this.#finish("failed");
        break;
      case "exited":
        this.#exited = true;
        if (event.outOfMemory) this.cause ??= "out_of_memory";
        break;
      case "filterFound":
        this.childrenCount = true;
        break;
      case "outputEnded":
        this.#outputEnded = true;
        break;
      case "stopBegan":
        this.#stopping = true;
        // A program that ended by itself was not stopped, unless its children count or output was lost.
        if (!this.#exited || this.childrenCount || event.cause === "output_limit") this.cause ??= event.cause;
        break;
      case "stopEnded":
        this.#finish("exited");
        break;
    }
    if (this.#exited && this.#outputEnded && !this.#stopping) this.#finish("exited");
  }

  #finish(withoutCause: StatusName): void {
    this.#final ??= this.cause ? STATUS_BY_CAUSE[this.cause] : withoutCause;
  }
}
