import { StringDecoder } from "node:string_decoder";
import type { ExecutionRecord, VM } from "@guestwire/client";
import { type Command, Option } from "commander";
import { addConnectOptions, type ConnectOptions, withVM } from "../connect.ts";
import { addExamples } from "../help.ts";
import { printJson } from "../print.ts";
import { printOutput, type Sink } from "../session/output.ts";
import { parseCount } from "../values.ts";

interface LogsOptions extends ConnectOptions {
  follow?: boolean;
  cursor: number;
  json?: boolean;
  base64?: boolean;
}

export function define(command: Command): void {
  addConnectOptions(command)
    .argument("<id>", "the execution")
    .option("-f, --follow", "go on until its output ends")
    .option("--cursor <n>", "begin at this byte of the log", parseCount, 0)
    .option("--json", "print one event a line: stdout, stderr, gap, and at last end")
    .addOption(new Option("--base64", "--json, with the data as base64 and not as text").implies({ json: true }))
    .action((id: string, options: LogsOptions) =>
      withVM(options, async (vm) => {
        const lines = options.json ? new EventLines(options.base64 === true) : undefined;
        const read = options.follow ? follow : readSoFar;
        const ended = await read(vm, id, options.cursor, lines?.sink ?? printOutput);
        if (ended) await lines?.end(ended);
      }),
    );
  addExamples(command, [
    ["guestwire logs web", "its output so far, on stdout and stderr"],
    ["guestwire logs web --follow --json --cursor 4096", "go on from the last event that a program has stored"],
  ]);
}

async function follow(vm: VM, id: string, cursor: number, sink: Sink): Promise<ExecutionRecord> {
  const child = await vm.attach(id, { cursor, readOnly: true });
  for await (const event of child.events()) await sink(event);
  return child.result;
}

/** Reads up to where the log ended at first, however fast it grows. Returns the record if that was its true end. */
async function readSoFar(vm: VM, id: string, from: number, sink: Sink): Promise<ExecutionRecord | undefined> {
  let end: number | undefined;
  for (let cursor = from; ; ) {
    const page = await vm.executions.readOutput(id, { cursor, waitMs: 0 });
    for (const event of page.events) await sink(event);
    end ??= page.record.outputBytes;
    if (page.done) return page.record;
    if (page.cursor >= end || page.cursor <= cursor) return undefined;
    cursor = page.cursor;
  }
}

/** Prints events as JSON. As text, a character that is split between events comes whole in the later one. */
class EventLines {
  readonly #decoders = { stdout: new StringDecoder(), stderr: new StringDecoder() };
  #cursor = 0;

  constructor(private readonly base64: boolean) {}

  readonly sink: Sink = async (event) => {
    if (event.stream === "gap") await this.#flush();
    const { stream, cursor, bytes } = event;
    this.#cursor = cursor;
    if (stream === "gap") return printJson({ stream, cursor, missingBytes: event.missingBytes });
    const data = this.base64 ? Buffer.from(bytes).toString("base64") : this.#decoders[stream].write(bytes);
    return printJson({ stream, cursor, data });
  };

  async end(record: ExecutionRecord): Promise<void> {
    await this.#flush();
    await printJson({ stream: "end", cursor: record.outputBytes, record });
  }

  async #flush(): Promise<void> {
    for (const stream of ["stdout", "stderr"] as const) {
      const data = this.#decoders[stream].end();
      if (data) await printJson({ stream, cursor: this.#cursor, data });
    }
  }
}
