// A pump moves what a program writes on one descriptor into its log. When the log has no room, the pump stops reading,
// so the pipe fills and the program blocks. To drain is to read whatever the pipe holds even so. That is done when the
// program exits, because its ending must not depend on a reader.
import { type Descriptor, enlargePipe, pipeCapacity, pipeState, WOULD_BLOCK } from "@guestwire/linux";
import type { Budget } from "../../memory/budget.ts";
import type { ByteSource } from "../../memory/byte-queue.ts";
import type { Transfers } from "../../memory/transfers.ts";
import type { StreamName } from "./log.ts";
import type { OutputSink } from "./sink.ts";

/** A pipe holds this much until it is enlarged. */
export const PIPE_BYTES = 64 * 1024;
const LARGE_PIPE_BYTES = 256 * 1024;
const SHORT_READ_BYTES = 2048;
/**
 * The most that is drained from a terminal. The kernel cannot be asked how much it buffers for one, but it is less than
 * this.
 */
const TERMINAL_BYTES = 1024 * 1024;
/** How far draining may take the budget past its limit. */
const MAX_OVERDRAFT_BYTES = 4 * 1024 * 1024;

/**
 * Every start has reserved room for draining one pipe of the default size. A program can leave more than that, in two
 * pipes or in one that it has enlarged. The excess is drained too, unless the budget is already too far past its limit.
 */
export function canAffordDrain(pumps: readonly Pump[], budget: Budget): boolean {
  if (budget.used <= budget.limit + MAX_OVERDRAFT_BYTES) return true;
  return pumps.reduce((sum, pump) => sum + pump.unreadBytes, 0) <= PIPE_BYTES;
}

export class Pump {
  #paused = true;
  #extraBytes: number | undefined;
  readonly #read: ByteSource;

  constructor(
    private readonly source: Descriptor,
    private readonly stream: StreamName | "terminal",
    private output: OutputSink,
    private readonly budget: Budget,
    transfers: Transfers,
    /** Called after output was added, the log had no room, or the descriptor reached its end. */
    private readonly onProgress: () => void,
  ) {
    this.#read = stream === "terminal" ? transfers.terminalSource(source) : transfers.pipeSource(source);
  }

  get open(): boolean {
    return !this.source.closed;
  }

  /** The log has no room, so the pump has stopped reading. */
  get paused(): boolean {
    return this.#paused && this.open;
  }

  get unreadBytes(): number {
    return this.open && this.stream !== "terminal" ? pipeState(this.source.fd).unreadBytes : 0;
  }

  /** Starts reading, or continues after a pause. */
  resume(): void {
    if (!this.#paused) return;
    this.#paused = false;
    this.source.whenReadable(() => this.#onReadable());
  }

  /**
   * Reads everything that the kernel holds, even if the log has no room. It stops after about one pipe's capacity, so a
   * child that keeps writing cannot prolong it.
   */
  drain(): void {
    let bound = 0;
    for (let moved = 0; this.open && moved <= bound; ) {
      // The answer is ignored, but asking makes a log that is short of memory drop its oldest page of history.
      this.output.hasRoom();
      const count = this.#fill();
      if (count <= 0) break;
      moved += count;
      bound ||= this.stream === "terminal" ? TERMINAL_BYTES : pipeCapacity(this.source);
    }
  }

  /**
   * Sends all further output to `output`. The pipe must go on being read, because closing it would kill its writers
   * with SIGPIPE.
   */
  redirect(output: OutputSink): void {
    this.output = output;
    this.resume();
  }

  close(): void {
    this.source.close();
    this.budget.add(-(this.#extraBytes ?? 0));
    this.#extraBytes = 0;
  }

  #onReadable(): void {
    // At most one large pipe's worth is read per turn of the event loop, so that other executions are not starved.
    let moved = 0;
    while (this.open && moved < LARGE_PIPE_BYTES) {
      if (!this.output.hasRoom()) {
        this.#pause();
        break;
      }
      const count = this.#fill();
      if (count === WOULD_BLOCK) break;
      moved += count;
      // After a short read the pipe is probably empty. Reading again would only contend for its lock with a program
      // that writes line by line.
      if (count < SHORT_READ_BYTES) break;
    }
    if (moved >= PIPE_BYTES) this.#enlarge();
    this.onProgress();
  }

  #pause(): void {
    this.#paused = true;
    // The end of the output must not wait for a reader. Once the last writer has closed the pipe, at most one pipe's
    // worth is left, so it is drained.
    this.source.whenHungUp(() => {
      if (canAffordDrain([this], this.budget)) this.drain();
      else this.source.whenReadable(undefined);
      this.onProgress();
    });
  }

  #fill(): number {
    const count = this.output.fill(this.stream === "stderr" ? "stderr" : "stdout", this.#read);
    if (count === 0) this.close();
    return count;
  }

  /** A program that fills its pipe gets a larger one, which saves context switches between it and the agent. */
  #enlarge(): void {
    if (this.#extraBytes !== undefined || this.stream === "terminal") return;
    const extra = LARGE_PIPE_BYTES - PIPE_BYTES;
    const wanted = pipeCapacity(this.source) < LARGE_PIPE_BYTES && this.budget.canGrow(extra);
    this.#extraBytes = wanted && enlargePipe(this.source, LARGE_PIPE_BYTES) ? extra : 0;
    this.budget.add(this.#extraBytes);
  }
}
