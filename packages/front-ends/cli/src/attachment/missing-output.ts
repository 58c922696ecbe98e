import type { ExecutionRecord, OutputGap } from "@guestwire/client";
import { EXIT, note } from "../exit.ts";
import type { Sink } from "./output.ts";

/**
 * Notices when a verb could not print all the output. It says so on stderr and makes the exit code 125, so that a
 * caller never mistakes partial output for complete output.
 */
export class MissingOutput {
  found = false;

  /** Reports each gap on stderr, and passes every event on to `sink`. */
  watching(sink: Sink): Sink {
    return (event) => {
      if (event.stream === "gap") this.report(gapText(event));
      return sink(event);
    };
  }

  report(message: string): void {
    this.found = true;
    note(message);
  }

  /**
   * Reports losses that show in the final record and not as a gap. `owned` means that this verb was the execution's
   * owner, and so received every byte that the agent read.
   */
  checkRecord(record: ExecutionRecord, owned = false): void {
    if (this.found) return;
    if (record.status === "interrupted") this.report(`the agent died while ${record.id} ran, so output may be missing`);
    // Without an owner, `truncated` is also set when old output is evicted. A reader sees that loss as a gap instead.
    else if (record.truncated && record.outputLeftOpen && (owned || record.retainedFrom === 0))
      this.report(`a child of ${record.id} was stuck with output that it had not passed on, so that output is missing`);
  }

  exitCode(otherwise: number): number {
    return this.found ? EXIT.failed : otherwise;
  }
}

function gapText({ missingBytes, cursor, sizeUnknown }: OutputGap): string {
  if (!sizeUnknown) return `${missingBytes} bytes of output before cursor ${cursor} are no longer kept`;
  const amount = missingBytes > 0 ? `at least ${missingBytes} bytes of output were` : "any output from here on was";
  return `${amount} lost when the agent died`;
}
