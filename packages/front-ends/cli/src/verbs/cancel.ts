import type { Command } from "commander";
import { addConnectOptions, type ConnectOptions, withVM } from "../connect.ts";
import { reportSurvivors } from "../ending.ts";
import { EXIT, note } from "../exit.ts";
import { addExamples } from "../help.ts";
import { printJson, printLine } from "../print.ts";
import { statusText } from "../record-text.ts";
import { parseDuration } from "../values.ts";

export function define(command: Command): void {
  addConnectOptions(command)
    .argument("<id>", "the execution's id or name")
    .option("--grace <duration>", "the time from SIGTERM to SIGKILL (default: 2s)", parseDuration)
    .option("--no-wait", "return at once, and not when the tree is gone")
    .option("--json", "print the record and not just the status")
    .action(async (id: string, options: ConnectOptions & { grace?: number; wait: boolean; json?: boolean }) => {
      const { grace, wait } = options;
      const record = await withVM(options, (vm) => vm.executions.cancel(id, { killGraceMs: grace, wait }));
      await (options.json ? printJson(record) : printLine(statusText(record)));
      // A record with no command means that the agent had never seen the id, and has now barred it from starting. The
      // message says "this agent" because an earlier agent may have run the id and left no record.
      if (record.status === "cancelled" && record.pid === null && record.command === "")
        note(`this agent has not seen ${id}, so nothing was stopped; it will not start that id from now on`);
      reportSurvivors(record);
      if (record.survivors.length > 0) process.exitCode = EXIT.failed;
    });
  addExamples(command, [
    ["guestwire cancel web", "stop it and all that it started"],
    ["guestwire cancel web --grace 30s", "give it time to finish its work"],
  ]);
}
