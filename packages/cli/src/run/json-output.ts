import type { ExecutionRecord } from "@guestwire/client";
import { printJson } from "../print.ts";
import type { Sink } from "../session/output.ts";
import { Capture } from "./capture.ts";

/** Collects the output for `--json`. */
export class JsonOutput {
  readonly #streams: Record<"stdout" | "stderr", Capture>;
  #gap = false;

  constructor(
    maxBytes: number,
    private readonly encoding: "utf8" | "base64",
  ) {
    this.#streams = { stdout: new Capture(maxBytes), stderr: new Capture(maxBytes) };
  }

  readonly sink: Sink = (event) => {
    if (event.stream === "gap") this.#gap = true;
    else this.#streams[event.stream].add(event.bytes);
  };

  print(record: ExecutionRecord): Promise<void> {
    const { stdout, stderr } = this.#streams;
    return printJson({
      ...record,
      stdout: stdout.bytes.toString(this.encoding),
      stderr: stderr.bytes.toString(this.encoding),
      truncated: this.#gap || stdout.cut !== null || stderr.cut !== null,
      stdoutCut: stdout.cut,
      stderrCut: stderr.cut,
    });
  }
}
