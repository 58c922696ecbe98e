import { isUtf8 } from "node:buffer";
import type { OutputEvent } from "@guestwire/client";
import type { RunResult } from "./calls.ts";

type Shown = Omit<RunResult, "executionId" | "exit" | "ok">;

/** Keeps the last `maxBytes` of a log, for a result. */
export class Tail {
  #chunks: Pick<OutputEvent, "stream" | "bytes">[] = [];
  #keptBytes = 0;

  constructor(
    private readonly maxBytes: number,
    private cursor: number,
  ) {}

  add({ stream, bytes, cursor }: OutputEvent): void {
    this.cursor = cursor;
    this.#chunks.push({ stream, bytes });
    this.#keptBytes += bytes.length;
    // Drop what came before a gap, so that the result never shows it joined to what came after.
    if (stream === "gap") this.#trimTo(0);
    else if (this.#keptBytes > 2 * this.maxBytes) this.#trimTo(this.maxBytes);
  }

  /** How many bytes of the tail are missing because they fell in a gap of the log. */
  get missingBytes(): number {
    return Math.max(Math.min(this.maxBytes, this.cursor) - this.#keptBytes, 0);
  }

  shown(): Shown {
    this.#trimTo(this.maxBytes);
    const truncated = this.#keptBytes < this.cursor;
    const shown: Shown = { stdoutText: "", stderrText: "", outputBytes: this.cursor, truncated };
    for (const stream of ["stdout", "stderr"] as const) {
      const bytes = Buffer.concat(this.#chunks.filter((chunk) => chunk.stream === stream).map((chunk) => chunk.bytes));
      shown[`${stream}Text`] = bytes.toString();
      if (!truncated && !isUtf8(bytes)) shown[`${stream}Base64`] = bytes.toString("base64");
    }
    return shown;
  }

  #trimTo(maxBytes: number): void {
    let surplus = Math.max(this.#keptBytes - maxBytes, 0);
    this.#keptBytes -= surplus;
    this.#chunks = this.#chunks.flatMap(({ stream, bytes }) => {
      const kept = bytes.subarray(surplus);
      surplus -= bytes.length - kept.length;
      return kept.length > 0 ? [{ stream, bytes: kept }] : [];
    });
  }
}
