import { type ExecutionRecord, isFinal } from "@guestwire/client";
import * as z from "zod";
import { mostThatFits, startOf } from "../answer.ts";
import type { Tools } from "../tools.ts";
import type { Commands } from "./commands.ts";
import { ENDING_OUTPUT, endingOf } from "./ending.ts";

const COMMAND_BYTES = 160;
/** How many finished commands are listed. There can be thousands, and a model wants the last few. */
const MAX_ENDED = 20;

const ENTRY = z.object({
  id: z.string(),
  command_name: z.string().optional(),
  command: z.string(),
  status: ENDING_OUTPUT.status,
  exit_code: ENDING_OUTPUT.exit_code,
  pid: z.number().nullable(),
  started_at: z.string().nullable(),
  output_bytes: z.number().int().describe("The cursor at the end of its output."),
  session: z.string().optional(),
  tty: z.boolean().optional(),
  children_running: z.boolean().optional().describe("It has ended, and left processes that env_stop can stop."),
});

type Entry = z.output<typeof ENTRY>;

export function addPsTool(tools: Tools, commands: Commands): void {
  const { maxOutputBytes } = tools.settings;
  tools.add(
    "env_ps",
    {
      title: "List running commands",
      description: "Lists the commands that are running in a guest, or that left children running, newest first.",
      effect: "reads",
      input: {
        name: tools.name,
        ended: z.boolean().default(false).describe(`Also lists the last ${MAX_ENDED} that have ended.`),
      },
      output: {
        commands: z.array(ENTRY),
        more: z.number().int().optional().describe("How many more did not fit in the answer."),
      },
    },
    async ({ name, ended }, call) => {
      const vm = await tools.guests.get(name, call);
      const records = (await vm.executions.list({ signal: call.signal }))
        .filter((each) => commands.mayUse(each))
        .reverse();
      const isAlive = (record: ExecutionRecord): boolean => !isFinal(record) || record.hasSurvivors;
      const past = ended ? records.filter((record) => !isAlive(record)).slice(0, MAX_ENDED) : [];
      const all = [...records.filter(isAlive), ...past].map(entryOf);
      const answerWith = (count: number) => {
        const [listed, more] = [all.slice(0, count), all.length - count];
        const lines = [...listed.map(lineOf), ...(more > 0 ? [`[and ${more} more]`] : [])];
        return {
          text: lines.join("\n") || "no command is running",
          fields: { commands: listed, ...(more > 0 && { more }) },
        };
      };
      return answerWith(mostThatFits(all.length, maxOutputBytes, answerWith));
    },
  );
}

function entryOf(record: ExecutionRecord): Entry {
  const { id, name, command, args, session, pid } = record;
  const { status, exit_code } = endingOf(record, 0).fields;
  const isShellLine = args.length === 2 && /^-l?c$/.test(args[0] ?? "");
  return {
    id,
    ...(name && { command_name: name }),
    command: startOf((isShellLine ? args.slice(1) : [command, ...args]).join(" "), COMMAND_BYTES),
    status,
    exit_code,
    pid,
    started_at: record.createdAt,
    output_bytes: record.outputBytes,
    ...(session && { session }),
    ...(record.terminal && { tty: true }),
    ...(isFinal(record) && record.hasSurvivors && { children_running: true }),
  };
}

function lineOf(entry: Entry): string {
  const facts = [
    entry.command_name && `named ${entry.command_name}`,
    entry.exit_code === null ? entry.status : `exit code ${entry.exit_code}`,
    entry.children_running && "children running",
    entry.session && `session ${entry.session}`,
    entry.tty && "tty",
    `${entry.output_bytes} bytes of output`,
  ];
  return `${entry.id} (${facts.filter(Boolean).join(", ")}): ${entry.command.replace(/\s+/g, " ")}`;
}
