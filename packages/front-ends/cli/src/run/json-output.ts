import type { ExecutionRecord } from "@guestwire/client";
import { Capture } from "@guestwire/client/capture";
import type { MissingOutput } from "../attachment/missing-output.ts";
import type { Sink } from "../attachment/output.ts";
import { printJson } from "../print.ts";
import type { RunOptions } from "./options.ts";

const DEFAULT_MAX_BYTES = 16 << 20;

/** Collects the output for `--json`. */
export class JsonOutput {
  readonly #streams: Record<"stdout" | "stderr", Capture>;

  constructor(
    private readonly options: Pick<RunOptions, "maxOutput" | "base64">,
    private readonly missing: MissingOutput,
  ) {
    const maxBytes = options.maxOutput ?? DEFAULT_MAX_BYTES;
    this.#streams = { stdout: new Capture(maxBytes), stderr: new Capture(maxBytes) };
  }

  readonly sink: Sink = (event) => {
    if (event.stream !== "gap") this.#streams[event.stream].add(event.bytes);
  };

  print(record: ExecutionRecord): Promise<void> {
    const [stdout, stderr] = [this.#streams.stdout.excerpt(), this.#streams.stderr.excerpt()];
    const encoding = this.options.base64 ? "base64" : "utf8";
    const cutBytes = (stdout.cut?.bytes ?? 0) + (stderr.cut?.bytes ?? 0);
    // A cut is an error only under the default limit. A user who gave --max-output has asked for it.
    if (cutBytes > 0 && this.options.maxOutput === undefined)
      this.missing.report(`${cutBytes} bytes of output do not fit in the JSON: leave out --json, or give --max-output`);
    return printJson({
      ...record,
      stdout: Buffer.from(stdout.bytes).toString(encoding),
      stderr: Buffer.from(stderr.bytes).toString(encoding),
      truncated: this.missing.found || cutBytes > 0,
      stdoutCut: stdout.cut,
      stderrCut: stderr.cut,
    });
  }
}
