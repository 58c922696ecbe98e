// Describes a command's status and exit, both as fields and as text.
import type { ExecutionRecord, ProcessInfo } from "@guestwire/client";
import * as z from "zod";
import type { Shaped } from "../tools.ts";

const PROCESSES = z.array(z.object({ pid: z.number(), name: z.string() })).optional();
/**
 * An answer lists at most one process per this many bytes of its size limit, which leaves most of the room for output.
 */
const ANSWER_BYTES_PER_PROCESS = 340;
const MAX_NAMES_IN_TEXT = 20;

export const ENDING_OUTPUT = {
  status: z.string().describe("running, exited, timed_out, cancelled or interrupted, among others."),
  exit_code: z.number().int().nullable().describe("128+n for signal n. Null unless the status is exited."),
  signal: z.string().optional().describe("The signal that ended the program."),
  out_of_memory: z.boolean().optional().describe("The kernel killed it for lack of memory."),
  killed: PROCESSES.describe("The processes that a stop ended."),
  survivors: PROCESSES.describe("The processes that a stop could not kill."),
  killed_count: z.number().int().optional().describe("How many there were, if the list is cut short."),
  survivors_count: z.number().int().optional(),
  output_missing: z.boolean().optional().describe("Some output may never have reached the log."),
};

export interface Ending {
  text: string;
  fields: Shaped<typeof ENDING_OUTPUT>;
}

export function endingOf(record: ExecutionRecord, maxAnswerBytes: number): Ending {
  const { status, exit, cause, killed, survivors } = record;
  const signaled = exit?.kind === "signaled" ? exit : undefined;
  const code = exit?.kind === "exited" ? exit.code : signaled && 128 + signaled.signalNumber;
  // A program that is stopped may exit with 0, which must not read as success.
  const exitCode = status === "exited" && cause !== "unknown" ? (code ?? null) : null;
  const signal = signaled && (signaled.signal ?? `SIG${signaled.signalNumber}`);
  const lists = killed.length > 0 && survivors.length > 0 ? 2 : 1;
  const most = Math.floor(maxAnswerBytes / ANSWER_BYTES_PER_PROCESS / lists);
  const text = [
    exitCode === null ? status.replace("_", " ") : `exit code ${exitCode}`,
    exitCode !== null && signal,
    cause === "out_of_memory" && "out of memory",
    cause === "unknown" && "stopped for a reason that only a newer guestwire knows",
    status === "interrupted" && "the agent died, so the exit is unknown and output may be missing",
    hasStuckChild(record) && "output is missing, since a child was stuck before it had passed it on",
    killed.length > 0 && `killed ${namesOf(killed, most)}`,
    survivors.length > 0 && `could not kill ${namesOf(survivors, most)}`,
  ];
  return {
    text: text.filter(Boolean).join("; "),
    fields: {
      status,
      exit_code: exitCode,
      ...(signal && { signal }),
      ...(cause === "out_of_memory" && { out_of_memory: true }),
      ...(killed.length > 0 && { killed: killed.slice(0, most) }),
      ...(killed.length > most && { killed_count: killed.length }),
      ...(survivors.length > 0 && { survivors: survivors.slice(0, most) }),
      ...(survivors.length > most && { survivors_count: survivors.length }),
      ...((status === "interrupted" || hasStuckChild(record)) && { output_missing: true }),
    },
  };
}

/**
 * Whether the agent gave up on a child, such as a filter, that still held some of the output. No cut or gap shows that
 * loss.
 */
function hasStuckChild({ truncated, outputLeftOpen, retainedFrom }: ExecutionRecord): boolean {
  return truncated && outputLeftOpen && retainedFrom === 0;
}

function namesOf(processes: ProcessInfo[], most: number): string {
  const named = processes.slice(0, Math.min(most, MAX_NAMES_IN_TEXT));
  const more = processes.length - named.length;
  return named.map(({ pid, name }) => `${name} (pid ${pid})`).join(", ") + (more > 0 ? ` and ${more} more` : "");
}
