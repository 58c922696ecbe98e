import { type Descriptor, enlargePipe, pipeCapacity, WOULD_BLOCK } from "@guestwire/linux";
import type { Budget } from "../budget.ts";
import type { StreamName } from "./log.ts";
import type { Output } from "./output.ts";

/** A pipe holds this much until it is enlarged. */
const PIPE_BYTES = 64 * 1024;
const LARGE_PIPE_BYTES = 256 * 1024;
/** More than the kernel buffers for a terminal, which cannot be asked how much it holds. */
const TERMINAL_BYTES = 1024 * 1024;

let bin: Buffer | undefined;

/** Moves what a program writes on one descriptor into its log. */
export class Pump {
  #dropping = false;
  #paused = true;
  #extraBytes: number | undefined;

  constructor(
    private readonly source: Descriptor,
    private readonly stream: StreamName | "terminal",
    private readonly output: Output,
    private readonly budget: Budget,
    /** Called after output was added or the descriptor reached its end. */
    private readonly onProgress: () => void,
  ) {}

  get open(): boolean {
    return !this.source.closed;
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
    for (let moved = 0; this.open && !this.#dropping && moved <= bound; ) {
      const count = this.#fill();
      if (count <= 0) return;
      moved += count;
      bound ||= this.stream === "terminal" ? TERMINAL_BYTES : pipeCapacity(this.source);
    }
  }

  /** From now on output is read and dropped: closing the pipe would kill its writers with SIGPIPE. */
  drop(): void {
    this.#dropping = true;
    this.resume();
  }

  close(): void {
    this.source.close();
    this.budget.add(-(this.#extraBytes ?? 0));
    this.#extraBytes = 0;
  }

  #onReadable(): void {
    if (this.#dropping) {
      bin ??= Buffer.allocUnsafeSlow(PIPE_BYTES);
      if (this.source.read(bin, 0, bin.length) === 0) this.close();
      if (!this.open) this.onProgress();
      return;
    }
    // One pipeful a turn, so that other executions get theirs.
    let moved = 0;
    while (this.open && moved < LARGE_PIPE_BYTES) {
      if (!this.output.hasRoom()) {
        this.#paused = true;
        // The end of output must not wait for a reader, and with no writer left, a pipeful is all there is.
        this.source.whenHungUp(() => {
          this.drain();
          this.onProgress();
        });
        break;
      }
      const count = this.#fill();
      if (count === WOULD_BLOCK) break;
      moved += count;
    }
    if (moved >= PIPE_BYTES) this.#enlarge();
    this.onProgress();
  }

  #fill(): number {
    const count = this.output.fill(this.stream === "stderr" ? "stderr" : "stdout", this.source);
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
