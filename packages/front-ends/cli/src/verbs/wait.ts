import { isFinal, type VM } from "@guestwire/client";
import type { Command } from "commander";
import { MissingOutput } from "../attachment/missing-output.ts";
import { addConnectOptions, type ConnectOptions, withVM } from "../connect.ts";
import { exitCodeOf } from "../ending.ts";
import { EXIT } from "../exit.ts";
import { addExamples } from "../help.ts";
import { printJson, printLine } from "../print.ts";
import { statusText } from "../record-text.ts";
import { addReadinessOptions, asksForReadiness, awaitReadiness, type ReadinessOptions } from "../run/readiness.ts";
import { parseTimeLimit } from "../values.ts";

interface WaitOptions extends ConnectOptions, ReadinessOptions {
  timeout?: number;
  json?: boolean;
}

export function define(command: Command): void {
  addConnectOptions(command)
    .argument("<id>", "the execution's id or name")
    .option("--timeout <duration>", "give up after this long, with exit code 124; the program runs on", parseTimeLimit)
    .option("--json", "print the record and not just the status");
  addReadinessOptions(command).action(async (id: string, options: WaitOptions) => {
    const wait = asksForReadiness(options) ? waitUntilReady : waitForEnd;
    process.exitCode = await withVM(options, (vm) => wait(vm, id, options));
  });
  addExamples(command, [
    ["guestwire wait build && echo built", "it exits as exec would have"],
    ["guestwire wait build --timeout 5m --json", "the record, finished or not"],
    ["guestwire wait web --wait-output '^Listening'", "until it is ready, and print that line"],
  ]);
}

async function waitForEnd(vm: VM, id: string, options: WaitOptions): Promise<number> {
  const record = await vm.executions.wait(id, { waitMs: options.timeout });
  await (options.json ? printJson(record) : printLine(statusText(record)));
  const missing = new MissingOutput();
  missing.checkRecord(record);
  return isFinal(record) ? missing.exitCode(exitCodeOf(record)) : EXIT.timedOut;
}

async function waitUntilReady(vm: VM, id: string, options: WaitOptions): Promise<number> {
  const child = await vm.attach(id, { readOnly: true });
  const { exitCode, line } = await awaitReadiness(child, { waitTimeout: options.timeout, ...options });
  if (options.json) await printJson(await vm.executions.get(child.id));
  else if (line !== undefined) await printLine(line);
  return exitCode;
}
