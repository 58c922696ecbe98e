import { isFinal } from "@guestwire/client";
import type { Command } from "commander";
import { addConnectOptions, type ConnectOptions, withVM } from "../connect.ts";
import { exitCodeOf } from "../ending.ts";
import { EXIT } from "../exit.ts";
import { addExamples } from "../help.ts";
import { printJson, printLine } from "../print.ts";
import { statusText } from "../record-text.ts";
import { MissingOutput } from "../session/missing-output.ts";
import { parseTimeLimit } from "../values.ts";

export function define(command: Command): void {
  addConnectOptions(command)
    .argument("<id>", "the execution")
    .option("--timeout <duration>", "give up after this long, with exit code 124; the program runs on", parseTimeLimit)
    .option("--json", "print the record and not just the status")
    .action(async (id: string, options: ConnectOptions & { timeout?: number; json?: boolean }) => {
      const record = await withVM(options, (vm) => vm.executions.wait(id, { waitMs: options.timeout }));
      await (options.json ? printJson(record) : printLine(statusText(record)));
      const missing = new MissingOutput();
      missing.checkRecord(record);
      process.exitCode = isFinal(record) ? missing.exitCode(exitCodeOf(record)) : EXIT.timedOut;
    });
  addExamples(command, [
    ["guestwire wait build && echo built", "it exits as exec would have"],
    ["guestwire wait build --timeout 5m --json", "the record, finished or not"],
  ]);
}
