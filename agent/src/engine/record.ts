import type { WaitStatus } from "@guestwire/linux";
import type { ErrorCodeName, ErrorFacts, StatusName, StopCauseName } from "@guestwire/protocol";

export interface ProcessName {
  pid: number;
  name: string;
}

export interface TerminalSize {
  cols: number;
  rows: number;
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
  /** Tells a repeated start from another command under the same id. Absent for an id that only a Cancel used. */
  fingerprint?: string;
  status: StatusName;
  cause?: StopCauseName;
  command: string;
  args: string[];
  cwd: string;
  user: string;
  envNames: string[];
  labels: Record<string, string>;
  terminal?: TerminalSize;
  createdAt: number;
  finishedAt?: number;
  pid?: number;
  exit?: WaitStatus;
  exitCursor?: number;
  usage?: Usage;
  outputLeftOpen?: boolean;
  killed?: ProcessName[];
  survivors?: ProcessName[];
  /** Why the program never started. */
  failure?: { code: ErrorCodeName; message: string; facts: ErrorFacts };
}

const RECORD_OVERHEAD_BYTES = 2048;
const STRING_OVERHEAD_BYTES = 32;

/** About what a record costs in memory, with the objects around it. */
export function recordBytes(record: ExecutionRecord): number {
  const texts = [
    record.command,
    record.cwd,
    ...record.args,
    ...record.envNames,
    ...Object.entries(record.labels).flat(),
  ];
  return texts.reduce((sum, text) => sum + text.length + STRING_OVERHEAD_BYTES, RECORD_OVERHEAD_BYTES);
}
