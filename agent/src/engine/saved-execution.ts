// The JSON values in which an execution is saved in the shared memory. Like slot-layout.ts, they are a part of
// SHARED_FORMAT: their field names must not change, and a new field must be optional.
import type { StopCauseName } from "@guestwire/protocol";
import type { SharedValues } from "../memory/values.ts";
import type { CapturedOptions } from "./output/captured.ts";
import type { StreamedOptions } from "./output/streamed.ts";
import type { SavedOwnership } from "./ownership.ts";
import type { ExecutionRecord, RecordChange } from "./record.ts";
import type { AfterExit, LifeState } from "./run/lifecycle.ts";
import type { RunningLine } from "./sessions/sessions.ts";
import type { StopState } from "./tree/stop.ts";

/** The memory that an execution uses outside the agent's process, in files that may lie on a tmpfs. */
export interface OutsideCosts {
  /** Its lines in the journal, which are charged for as long as the record exists. */
  storedBytes: number;
  /** Its script file, which is charged for as long as the execution is active. */
  activeBytes: number;
}

export interface RunOptions {
  /** On the monotonic clock. */
  beganAt: number;
  afterExit: AfterExit;
  timeoutMs?: number;
  killGraceMs: number;
  /** How many bytes are kept of the output that children print after the execution's own output has ended. */
  laterRetainBytes: number;
  scriptPath?: string;
}

/** The facts about a run that the next serving process cannot derive from the kernel. */
export interface SavedRun {
  life: LifeState;
  treeName?: string;
  /** The tree had a living process, so the program's pid still named the program's session and had not been reused. */
  populated?: boolean;
  hungUp?: boolean;
  inputPipe?: string;
  pendingGraceMs?: number;
  /** A stop that waits for the first check for filters. */
  deferredStop?: { cause: StopCauseName; graceMs: number };
  stop?: StopState;
}

/** What is fixed when the execution is created. It is saved once. */
export interface Setup {
  record: ExecutionRecord;
  output:
    | ({ kind: "captured" } & CapturedOptions)
    | ({ kind: "streamed" } & Omit<StreamedOptions, "lossless" | "everDetached">);
  hasInput: boolean;
  /** How long the owner may stay away before the execution is abandoned. Absent means never. */
  abandonAfterMs?: number;
  /** For how long after the owner was last seen a retry may still ask for the ending. Absent means for ever. */
  retryWithinMs?: number;
  /** If true, the ending counts as received only once the owner has called Confirm. */
  willConfirm: boolean;
  costs: OutsideCosts;
  /** Absent for a record that has no program to run or to follow. */
  run?: RunOptions;
  /** Set for a session's line whose changes are to be kept. */
  sessionLine?: RunningLine;
}

/** The part of an execution that is saved again whenever it changes. */
export interface SavedStage {
  record?: RecordChange;
  ownership: SavedOwnership;
  run?: SavedRun;
}

/** The answer to a Signal call with a request id. */
export interface SavedSignal {
  requestId: string;
  /** On the monotonic clock. */
  at: number;
  /**
   * Absent while the signal is being sent. It stays absent if the serving process died then and the outcome cannot be
   * learned.
   */
  delivered?: boolean;
  /**
   * The keeper's count of signal requests before this one. Set only while a signal that is a single request to the
   * keeper is being sent.
   */
  requestsBefore?: number;
}

export interface SavedExecution {
  slotIndex: number;
  setup: Setup;
  stage: SavedStage;
  signals: SavedSignal[];
}

/** The first save writes the setup and the stage as one value. Later saves write only the stage. */
export interface FirstSave {
  setup: Setup;
  stage: SavedStage;
}

export const KEYS = {
  setup: (slotIndex: number): string => `execution/${slotIndex}/setup`,
  stage: (slotIndex: number): string => `execution/${slotIndex}/stage`,
  screen: (slotIndex: number): string => `execution/${slotIndex}/screen`,
  sizes: (slotIndex: number): string => `execution/${slotIndex}/sizes`,
  signal: (slotIndex: number, requestId: string): string => `execution/${slotIndex}/signal/${requestId}`,
};

/**
 * An execution exists exactly as long as its setup does, which is saved first and deleted first. This removes the other
 * values of an execution that has no setup.
 */
export function loadExecutions(values: SharedValues): SavedExecution[] {
  const found = new Map<number, SavedExecution>();
  const keys = values.keys("execution/").map((key) => ({ key, slotIndex: Number(key.split("/")[1]) }));
  for (const { key, slotIndex } of keys) {
    if (key !== KEYS.setup(slotIndex)) continue;
    const { setup, stage: first } = values.get(key) as FirstSave;
    const stage = values.get<SavedStage>(KEYS.stage(slotIndex)) ?? first;
    Object.assign(setup.record, stage.record);
    found.set(slotIndex, { slotIndex, setup, stage, signals: [] });
  }
  for (const { key, slotIndex } of keys) {
    const execution = found.get(slotIndex);
    if (!execution) values.delete(key);
    else if (key.startsWith(KEYS.signal(slotIndex, ""))) execution.signals.push(values.get(key) as SavedSignal);
  }
  return [...found.values()];
}
