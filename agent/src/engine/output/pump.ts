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
/** More than the kernel buffers for a terminal, which cannot be asked how much it holds. */
const TERMINAL_BYTES = 1024 * 1024;
/** How far draining may take the budget past its limit. */
const MAX_OVERDRAFT_BYTES = 4 * 1024 * 1024;

/**
 * Each start reserves room for draining one ordinary pipe. A program can leave more, in two pipes or in one that it has
 * enlarged itself. That is taken too, unless the budget has already been passed by too much.
 */
export function canAffordDrain(pumps: readonly Pump[], budget: Budget): boolean {
  if (budget.used <= budget.limit + MAX_OVERDRAFT_BYTES) return true;
  return pumps.reduce((sum, pump) => sum + pump.unreadBytes, 0) <= PIPE_BYTES;
}

/** Moves what a program writes on one descriptor into its log. */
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

  /** The log has no room, so whoever writes is held back. */
  get paused(): boolean {
    return this.#paused && this.open;
  }

  get unreadBytes(): number {
    return this.open && this.stream !== "terminal" ? pipeState(this.source.fd).unreadBytes : 0;
  }

  /** Starts reading, or goes on after the log has had no room. */
  resume(): void {
    if (!this.#paused) return;
    this.#paused = false;
    this.source.whenReadable(() => this.#onReadable());
  }

  /** Takes all that the kernel holds now, past the window if need be. A child that writes on cannot prolong it. */
  drain(): void {
    let bound = 0;
    for (let moved = 0; this.open && moved <= bound; ) {
      // Asking lets a log that is short of memory use its old pages again.
      this.output.hasRoom();
      const count = this.#fill();
      if (count <= 0) break;
      moved += count;
      bound ||= this.stream === "terminal" ? TERMINAL_BYTES : pipeCapacity(this.source);
    }
  }

  /** From now on output goes to `output`. It must still be read: closing the pipe would kill its writers with SIGPIPE. */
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
    // One pipeful a turn, so that other executions get theirs.
    let moved = 0;
    while (this.open && moved < LARGE_PIPE_BYTES) {
      if (!this.output.hasRoom()) {
        this.#pause();
        break;
      }
      const count = this.#fill();
      if (count === WOULD_BLOCK) break;
      moved += count;
      // Asking again at once would only keep the pipe locked against a program that writes line by line.
      if (count < SHORT_READ_BYTES) break;
    }
    if (moved >= PIPE_BYTES) this.#enlarge();
    this.onProgress();
  }

  #pause(): void {
    this.#paused = true;
    // The end of output must not wait for a reader, and with no writer left, a pipeful is all there is.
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

  /** A program that fills its pipe gets a larger one, so that it and the agent take turns less often. */
  #enlarge(): void {
    if (this.#extraBytes !== undefined || this.stream === "terminal") return;
    const extra = LARGE_PIPE_BYTES - PIPE_BYTES;
    const wanted = pipeCapacity(this.source) < LARGE_PIPE_BYTES && this.budget.canGrow(extra);
    this.#extraBytes = wanted && enlargePipe(this.source, LARGE_PIPE_BYTES) ? extra : 0;
    this.budget.add(this.#extraBytes);
  }
}
