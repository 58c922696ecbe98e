import type { WaitStatus } from "@guestwire/linux";
import type { ErrorCodeName, ErrorFacts, StatusName, StopCauseName } from "@guestwire/protocol";
import type { TerminalSize } from "../emulator/terminal-size.ts";

export interface ProcessName {
  pid: number;
  name: string;
}

export interface Usage {
  wallMs: number;
  userCpuMs: number;
  systemCpuMs: number;
  peakMemoryBytes?: number;
}

/** What is known of an execution, apart from its log, input and owner. The state directory stores it as JSON. */
export interface ExecutionRecord {
  id: string;
  instanceId: string;
  /**
   * A hash of what was run, which tells a repeated start from another command under the same id. Absent if only a
   * Cancel used the id.
   */
  fingerprint?: string;
  /** The id was generated at random, and not chosen by the caller, so it need not be remembered for ever. */
  generatedId?: boolean;
  name?: string;
  /** The name of the session in which the command ran. */
  session?: string;
  status: StatusName;
  cause?: StopCauseName;
  command: string;
  args: string[];
  cwd: string;
  user: string;
  envNames: string[];
  /** `command`, `args` or `envNames` was too long, and holds only its beginning. */
  shortened?: boolean;
  labels: Record<string, string>;
  terminal?: TerminalSize;
  createdAt: number;
  finishedAt?: number;
  pid?: number;
  exit?: WaitStatus;
  exitCursor?: number;
  usage?: Usage;
  outputLeftOpen?: boolean;
  filterLeftRunning?: boolean;
  /** True if the program may have printed more than the log shows. */
  outputIncomplete?: boolean;
  killed?: ProcessName[];
  survivors?: ProcessName[];
  /** Why the program never started. */
  failure?: { code: ErrorCodeName; message: string; facts: ErrorFacts };
}

/** The fields of a record that can change after it has been created. */
export type RecordChange = Omit<
  ExecutionRecord,
  | "instanceId"
  | "fingerprint"
  | "generatedId"
  | "name"
  | "session"
  | "command"
  | "args"
  | "cwd"
  | "user"
  | "envNames"
  | "shortened"
  | "labels"
  | "createdAt"
> & { command?: string };

/**
 * Picks the fields that can change. `command` is one of them, because a start that names no command learns it at the
 * launch.
 */
export function changeOf(record: ExecutionRecord): RecordChange {
  const { id, command, status, cause, terminal, finishedAt, pid, exit, exitCursor, usage, failure } = record;
  const { outputLeftOpen, filterLeftRunning, outputIncomplete, killed, survivors } = record;
  return {
    id,
    command,
    status,
    cause,
    terminal,
    finishedAt,
    pid,
    exit,
    exitCursor,
    usage,
    failure,
    outputLeftOpen,
    filterLeftRunning,
    outputIncomplete,
    killed,
    survivors,
  } satisfies Record<keyof RecordChange, unknown>;
}

/** The execution's marker, which is the value of GUESTWIRE_EXECUTION in the environment of its processes. */
export function markerOf({ instanceId, id }: ExecutionRecord): string {
  return `${instanceId}/${id}`;
}

/** The memory of a finished execution without its texts and output: about 5 KiB of objects, plus the heap's slack. */
export const RECORD_OVERHEAD_BYTES = 7 * 1024;
const STRING_OVERHEAD_BYTES = 32;
/** The most that a record keeps of its arguments, and again of its variables' names. Each string's overhead counts. */
const MAX_LIST_BYTES = 32 * 1024;
/** Longer than any path that Linux can run. */
const MAX_COMMAND_LENGTH = 4096;

/** About what a record costs in memory, with the objects around it. */
export function recordBytes(record: ExecutionRecord): number {
  const { killed = [], survivors = [], failure } = record;
  const texts = [
    record.command,
    record.cwd,
    failure?.message ?? "",
    failure?.facts.path ?? "",
    ...record.args,
    ...record.envNames,
    ...Object.keys(record.labels),
    ...Object.values(record.labels),
  ];
  const processes = (killed.length + survivors.length) * 3 * STRING_OVERHEAD_BYTES;
  return texts.reduce((sum, text) => sum + textBytes(text), RECORD_OVERHEAD_BYTES + processes);
}

/** The part of a record that says what was run, cut to a bounded size. */
export function shorten(
  command: string,
  args: Iterable<string>,
  envNames: Iterable<string>,
): Pick<ExecutionRecord, "command" | "args" | "envNames" | "shortened"> {
  let shortened: true | undefined;
  const cut = (text: string, length: number): string => {
    if (text.length <= length) return text;
    shortened = true;
    // The text is copied, because V8's slice would keep the whole string alive. Half a surrogate pair at its end is
    // dropped.
    return Buffer.from(text.slice(0, length).replace(/[\ud800-\udbff]$/, "")).toString();
  };
  const beginning = (texts: Iterable<string>): string[] => {
    const kept: string[] = [];
    let room = MAX_LIST_BYTES;
    for (const text of texts) {
      room -= STRING_OVERHEAD_BYTES;
      if (room < 0) {
        shortened = true;
        break;
      }
      kept.push(cut(text, room));
      room -= text.length;
    }
    return kept;
  };
  return { command: cut(command, MAX_COMMAND_LENGTH), args: beginning(args), envNames: beginning(envNames), shortened };
}

/** V8 stores a string with one byte per character, unless any of its characters needs two. */
function textBytes(text: string): number {
  return STRING_OVERHEAD_BYTES + text.length * (/[\u0100-\uffff]/.test(text) ? 2 : 1);
}
