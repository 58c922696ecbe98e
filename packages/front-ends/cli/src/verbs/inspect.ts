import type { ExecutionRecord } from "@guestwire/client";
import type { Command } from "commander";
import { addConnectOptions, type ConnectOptions, withVM } from "../connect.ts";
import { addExamples } from "../help.ts";
import { printFields, printJson } from "../print.ts";
import { commandText, durationText, processesText, statusText } from "../record-text.ts";

export function define(command: Command): void {
  addConnectOptions(command)
    .argument("<id>", "the execution's id or name")
    .option("--json", "print the whole record")
    .action(async (id: string, options: ConnectOptions & { json?: boolean }) => {
      const record = await withVM(options, (vm) => vm.executions.get(id));
      await (options.json ? printJson(record) : printRecord(record));
    });
  addExamples(command, [
    ["guestwire inspect web", "its status, command, times and output"],
    ["guestwire inspect web --json | jq .exit", "one field"],
  ]);
}

function printRecord(record: ExecutionRecord): Promise<void> {
  const { usage, terminal, input } = record;
  const labels = Object.entries(record.labels).map(([key, value]) => `${key}=${value}`);
  return printFields([
    ["id", record.id],
    ["name", record.name],
    ["session", record.session],
    ["status", statusText(record)],
    ["failure", record.failure?.message],
    ["command", commandText(record)],
    ["pid", record.pid],
    ["cwd", record.cwd],
    ["user", record.user],
    ["variables", record.envNames.join(", ")],
    ["labels", labels.join(", ")],
    ["terminal", terminal && `${terminal.cols} columns, ${terminal.rows} rows`],
    ["attached", record.attached ? "yes" : "no"],
    ["started", record.createdAt],
    ["finished", record.finishedAt],
    ["took", usage && durationText(usage.wallMs)],
    ["cpu", usage && `${durationText(usage.userCpuMs)} user, ${durationText(usage.systemCpuMs)} system`],
    ["peak memory", usage?.peakMemoryBytes != null && `${usage.peakMemoryBytes} bytes`],
    ["input", input && `${input.offset} bytes, ${input.ended || input.closed ? "closed" : "open"}`],
    ["output", outputText(record)],
    ["killed", processesText(record.killed)],
    ["survivors", processesText(record.survivors) || (record.hasSurvivors && "it left processes running")],
  ]);
}

function outputText({ status, outputBytes, retainedFrom, outputLeftOpen }: ExecutionRecord): string {
  return [
    status === "interrupted" ? `unknown, at least ${outputBytes} bytes` : `${outputBytes} bytes`,
    retainedFrom > 0 && `kept from cursor ${retainedFrom}`,
    outputLeftOpen && "left open by children, whose later output is added to the log",
  ]
    .filter(Boolean)
    .join(", ");
}
