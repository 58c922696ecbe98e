import { type ExecutionRecord, isFinal } from "@guestwire/client";
import { isActive, type StatusName, statuses } from "@guestwire/protocol";
import { type Command, InvalidArgumentError, Option } from "commander";
import { addConnectOptions, type ConnectOptions, withVM } from "../connect.ts";
import { escapeControls } from "../escape-controls.ts";
import { note } from "../exit.ts";
import { addExamples } from "../help.ts";
import { printJson, printTable, write } from "../print.ts";
import { commandText, durationText, statusText } from "../record-text.ts";
import { collectPair } from "../values.ts";

const FINISHED_ROWS = 10;
const COMMAND_WIDTH = 60;
/** The optional columns. Each is shown only if some row has a value for it. */
const OPTIONAL_COLUMNS = ["name", "session"] as const;

interface PsOptions extends ConnectOptions {
  all?: boolean;
  status?: StatusName[];
  label?: Record<string, string>;
  quiet?: boolean;
  json?: boolean;
}

export function define(command: Command): void {
  addConnectOptions(command)
    .option("-a, --all", `show every finished execution in the table, not only the last ${FINISHED_ROWS}`)
    .option("--status <list>", `only these, with commas between: active, ${statuses.all.join(", ")}`, collectStatuses)
    .option("--label <key=value>", "only those with this label (repeatable)", collectPair)
    .addOption(new Option("-q, --quiet", "print the id of every match").conflicts("json"))
    .option("--json", "print an array with the record of every match")
    .action(async (options: PsOptions) => {
      const { status, label } = options;
      const records = await withVM(options, (vm) => vm.executions.list({ statuses: status, labels: label }));
      if (options.json) await printJson(records);
      else if (options.quiet) await write("stdout", records.map(({ id }) => `${escapeControls(id)}\n`).join(""));
      else await printRecords(records, options.all === true);
    });
  addExamples(command, [
    ["guestwire ps", "what has finished lately, and under it what is running"],
    ["guestwire ps --status active --label role=dev --quiet", "ids, for a script"],
  ]);
}

async function printRecords(records: ExecutionRecord[], all: boolean): Promise<void> {
  const finished = records.filter(isFinal);
  const hidden = all ? 0 : Math.max(0, finished.length - FINISHED_ROWS);
  const shown = [...finished.slice(hidden), ...records.filter((record) => !isFinal(record))];
  const columns = OPTIONAL_COLUMNS.filter((field) => shown.some((record) => record[field] !== null));
  const heading = ["ID", ...columns.map((field) => field.toUpperCase()), "STATUS", "PID", "STARTED", "TOOK", "COMMAND"];
  await printTable([heading, ...shown.map((record) => row(record, columns))]);
  if (hidden > 0) note(`${hidden} more finished earlier: --all shows them`);
}

function row(record: ExecutionRecord, columns: (typeof OPTIONAL_COLUMNS)[number][]): string[] {
  const command = commandText(record);
  const mark = record.shortened ? "… (shortened)" : "…";
  return [
    record.id,
    ...columns.map((field) => record[field] ?? "-"),
    statusText(record),
    String(record.pid ?? "-"),
    record.createdAt?.replace(/\.\d+/, "") ?? "-",
    record.usage ? durationText(record.usage.wallMs) : "-",
    command.length > COMMAND_WIDTH ? `${command.slice(0, COMMAND_WIDTH - mark.length)}${mark}` : command,
  ];
}

function collectStatuses(text: string, earlier: StatusName[] = []): StatusName[] {
  const named = text.split(",").flatMap((name) => {
    const matches = statuses.all.filter((status) => (name === "active" ? isActive(status) : status === name));
    if (matches.length === 0) throw new InvalidArgumentError(`Choose from active, ${statuses.all.join(", ")}.`);
    return matches;
  });
  return [...earlier, ...named];
}
