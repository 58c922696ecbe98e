import type { ExecutionHandle, OutputEvent } from "@guestwire/client";
import { type StreamName, write } from "../print.ts";

/** Consumes one output event. If it returns a promise, the next event waits for that promise. */
export type Sink = (event: OutputEvent) => void | Promise<void>;

/** How long a program may go on writing after its SIGPIPE. */
const BROKEN_PIPE_GRACE_MS = 1000;

/** Puts each stream's bytes on the CLI's own stream of that name. Gaps are for `MissingOutput` to report. */
export const printOutput: Sink = (event) => (event.stream === "gap" ? undefined : write(event.stream, event.bytes));

/**
 * Prints the program's output as if the CLI's stdout and stderr were the program's own. When the reader of either
 * closes its end, the program gets SIGPIPE. There is no way to make the program's writes fail with EPIPE, so a program
 * that ignores the signal and keeps writing is cancelled.
 */
export class PipelineOutput {
  /** Whether the program was cancelled because it kept writing after its reader had closed the pipe. */
  cancelled = false;
  readonly #deadlines = new Map<StreamName, number>();
  #exited = false;

  constructor(private readonly handle: ExecutionHandle) {
    const exited = (): void => {
      this.#exited = true;
    };
    handle.exit.then(exited, exited);
  }

  readonly sink: Sink = async (event) => {
    if (event.stream === "gap") return;
    const deadline = this.#deadlines.get(event.stream);
    if (deadline !== undefined) {
      if (performance.now() > deadline && !this.#exited && !this.cancelled) await this.#cancel();
      return;
    }
    try {
      await write(event.stream, event.bytes);
    } catch (cause) {
      const { code, message } = cause as NodeJS.ErrnoException;
      // A write to a terminal that has hung up fails with EIO.
      if (code !== "EPIPE" && code !== "ECONNRESET" && code !== "EIO") {
        await this.#cancel();
        throw new Error(`cannot write to ${event.stream}: ${message}`, { cause });
      }
      await this.handle.kill("SIGPIPE", { scope: "process-group" });
      this.#deadlines.set(event.stream, performance.now() + BROKEN_PIPE_GRACE_MS);
    }
  };

  async #cancel(): Promise<void> {
    this.cancelled = true;
    await this.handle.cancel({ wait: false });
  }
}
