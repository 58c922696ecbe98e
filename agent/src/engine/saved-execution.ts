// What is kept of an execution in the shared memory as JSON. It is a part of SHARED_FORMAT, with slot-layout.ts.
import type { StopCauseName } from "@guestwire/protocol";
import type { SharedValues } from "../memory/values.ts";
import type { CapturedOptions } from "./output/captured.ts";
import type { StreamedOptions } from "./output/streamed.ts";
import type { SavedOwnership } from "./ownership.ts";
import type { ExecutionRecord, RecordChange } from "./record.ts";
import type { AfterExit, LifeState } from "./run/lifecycle.ts";
import type { RunningLine } from "./sessions/sessions.ts";
import type { StopState } from "./tree/stop.ts";

/** What an execution costs outside the agent's own memory. */
export interface OutsideCosts {
  /** For as long as there is a record: its lines in the state directory. */
  storedBytes: number;
  /** For as long as it is active: its script. */
  activeBytes: number;
}

export interface RunOptions {
  /** On the monotonic clock. */
  beganAt: number;
  afterExit: AfterExit;
  timeoutMs?: number;
  killGraceMs: number;
  /** How much is kept of what children print after the output has ended. */
  laterRetainBytes: number;
  scriptPath?: string;
}

/** What the next serving process cannot work out about a run for itself. */
export interface SavedRun {
  life: LifeState;
  treeName?: string;
  /** Something of the tree lived, so the program's pid was still its session's number. */
  populated?: boolean;
  hungUp?: boolean;
  inputPipe?: string;
  pendingGraceMs?: number;
  /** A stop that waits for the first check for filters. */
  deferredStop?: { cause: StopCauseName; graceMs: number };
  stop?: StopState;
}

/** What is fixed when the execution is made. It is saved once. */
export interface Setup {
  record: ExecutionRecord;
  output:
    | ({ kind: "captured" } & CapturedOptions)
    | ({ kind: "streamed" } & Omit<StreamedOptions, "lossless" | "everDetached">);
  hasInput: boolean;
  /** Absent for never. */
  abandonAfterMs?: number;
  /** How long after its owner was last seen a retry may still come for the ending. Absent for ever. */
  retryWithinMs?: number;
  /** Only the owner's Confirm proves that the ending has arrived. */
  willConfirm: boolean;
  costs: OutsideCosts;
  /** Absent for a record that has nothing to do with any process. */
  run?: RunOptions;
  /** For a line whose changes go to its session. */
  sessionLine?: RunningLine;
}

/** What is saved again at each change of stage. */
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
  /** Absent while it is being sent, and for good if the serving process died then and the keeper cannot tell. */
  delivered?: boolean;
  /** The keeper's count of signal requests before this one, if the keeper alone sends it. */
  requestsBefore?: number;
}

export interface SavedExecution {
  slotIndex: number;
  setup: Setup;
  stage: SavedStage;
  signals: SavedSignal[];
}

/** The first save has both, and later ones only the stage. */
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

/** An execution exists while its setup does, which is saved first and deleted first. Any other part is removed here. */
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
