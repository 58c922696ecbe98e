import { StringDecoder } from "node:string_decoder";
import { type ExecutionRecord, isFinal, type VM } from "@guestwire/client";
import { type Command, Option } from "commander";
import { MissingOutput } from "../attachment/missing-output.ts";
import { printOutput, type Sink } from "../attachment/output.ts";
import { addConnectOptions, type ConnectOptions, withVM } from "../connect.ts";
import { addExamples } from "../help.ts";
import { printJson } from "../print.ts";
import { parseCount, parseSize } from "../values.ts";

interface LogsOptions extends ConnectOptions {
  follow?: boolean;
  cursor?: number;
  tail?: number;
  json?: boolean;
  base64?: boolean;
}

export function define(command: Command): void {
  addConnectOptions(command)
    .argument("<id>", "the execution's id or name")
    .option("-f, --follow", "go on until its output ends")
    .option("--cursor <n>", "begin at this byte of the log (default: 0)", parseCount)
    .addOption(
      new Option("--tail <size>", "begin this many bytes before its end, such as 64K")
        .argParser(parseSize)
        .conflicts("cursor"),
    )
    .option("--json", "print one event a line: stdout, stderr, gap, and at last end")
    .addOption(new Option("--base64", "--json, with the data as base64 and not as text").implies({ json: true }))
    .addHelpText("after", "\nIf a part of what was asked for is no longer kept, it prints the rest and exits with 125.")
    .action(async (id: string, options: LogsOptions) => {
      process.exitCode = await withVM(options, (vm) => printLog(vm, id, options));
    });
  addExamples(command, [
    ["guestwire logs web", "its output so far, on stdout and stderr"],
    ["guestwire logs web --tail 4K --follow", "the last of it, and then what comes"],
    ["guestwire logs web --follow --json --cursor 4096", "go on from the last event that a program has stored"],
  ]);
}

async function printLog(vm: VM, idOrName: string, options: LogsOptions): Promise<number> {
  // A name is resolved to an id once, so that every page comes from the same execution even if the name is reused.
  const { id, outputBytes } = await vm.executions.get(idOrName);
  const { tail, cursor = 0 } = options;
  const from = tail === undefined ? cursor : Math.max(outputBytes - tail, 0);
  const lines = options.json ? new EventLines(options.base64 === true, from) : undefined;
  const missing = new MissingOutput();
  const read = options.follow ? follow : readSoFar;
  const ended = await read(vm, id, from, missing.watching(lines?.sink ?? printOutput));
  if (ended) missing.checkRecord(ended);
  if (ended) await lines?.end(ended);
  return missing.exitCode(0);
}

async function follow(vm: VM, id: string, cursor: number, sink: Sink): Promise<ExecutionRecord> {
  const child = await vm.attach(id, { cursor, readOnly: true });
  for await (const event of child.events()) await sink(event);
  return child.result;
}

/** Reads the log up to the length that it had at the first read. Returns the record if the execution had finished. */
async function readSoFar(vm: VM, id: string, from: number, sink: Sink): Promise<ExecutionRecord | undefined> {
  let first: ExecutionRecord | undefined;
  for (let cursor = from; ; ) {
    const page = await vm.executions.readOutput(id, { cursor, waitMs: 0 });
    for (const event of page.events) await sink(event);
    first ??= page.record;
    if (page.done) return page.record;
    // Children that were left running can keep the log of a finished execution growing.
    if (page.cursor >= first.outputBytes || page.cursor <= cursor) return isFinal(first) ? page.record : undefined;
    cursor = page.cursor;
  }
}

/**
 * Prints events as JSON lines. In text mode, a character that is split between two events is printed with the second.
 */
class EventLines {
  readonly #decoders = { stdout: new StringDecoder(), stderr: new StringDecoder() };
  #cursor: number;

  constructor(
    private readonly base64: boolean,
    from: number,
  ) {
    this.#cursor = from;
  }

  readonly sink: Sink = async (event) => {
    if (event.stream === "gap") await this.#flush();
    const { stream, cursor, bytes } = event;
    this.#cursor = cursor;
    if (stream === "gap") {
      const { missingBytes, sizeUnknown } = event;
      return printJson({ stream, cursor, missingBytes, ...(sizeUnknown && { sizeUnknown }) });
    }
    const data = this.base64 ? Buffer.from(bytes).toString("base64") : this.#decoders[stream].write(bytes);
    return printJson({ stream, cursor, data });
  };

  async end(record: ExecutionRecord): Promise<void> {
    await this.#flush();
    await printJson({ stream: "end", cursor: this.#cursor, record });
  }

  async #flush(): Promise<void> {
    for (const stream of ["stdout", "stderr"] as const) {
      const data = this.#decoders[stream].end();
      if (data) await printJson({ stream, cursor: this.#cursor, data });
    }
  }
}
