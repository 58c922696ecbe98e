// Rebuilds executions when a serving process starts. If it replaces another serving process, the shared memory has the
// whole of each execution. If the keeper died too, the journal in the state directory has only their records.
import { keeper } from "../keeper/keeper.ts";
import { Execution, type ExecutionServices } from "./execution.ts";
import { ownedBy } from "./ownership.ts";
import type { ExecutionRecord } from "./record.ts";
import type { Registry } from "./registry.ts";
import { loadExecutions, type SavedStage, type Setup } from "./saved-execution.ts";
import { SLOT } from "./slot-layout.ts";
import { launchOutcome, spawnProgressOf } from "./start/launch.ts";
import { removeScript } from "./start/script.ts";
import type { StoredState } from "./state/load.ts";
import { storedCostBytes } from "./state/store.ts";
import type { TreeTracker } from "./tree/tree.ts";

type Found = { execution: Execution; stage: SavedStage };

/** The setup of an execution that is only a record: it has no program, and of its output only the size is known. */
export function recordOnly(record: ExecutionRecord, outputBytes: number, storedBytes: number): Setup {
  const output = { kind: "streamed", windowBytes: 0, retainBytes: 0, cursor: outputBytes } as const;
  return {
    record,
    output,
    hasInput: false,
    retryWithinMs: 0,
    willConfirm: false,
    costs: { storedBytes, activeBytes: 0 },
  };
}

/** The executions of the last serving process, oldest first. */
export function fromSharedMemory(services: ExecutionServices): Found[] {
  const { memory } = services;
  const found = loadExecutions(memory.values).map(({ slotIndex, setup, stage, signals }) => {
    const execution = new Execution(services, memory.slots.claim(slotIndex), setup, stage);
    execution.takeOver(signals);
    return { execution, stage };
  });
  return found
    .filter(({ execution }) => !forgetIfNeverBegun(execution))
    .sort((a, b) => a.execution.slot.serial - b.execution.slot.serial);
}

/**
 * Rebuilds the executions of an earlier agent whose keeper is gone. `daemons` maps an execution's id to the name of its
 * tree, if that still has processes.
 */
export function fromStateDirectory(
  services: ExecutionServices,
  stored: StoredState,
  daemons: Map<string, string>,
): Found[] {
  // `splice` empties the stored list, so that it does not keep a record alive after the registry has forgotten it.
  return stored.executions.splice(0).map(({ record, outputBytes, truncated }) => {
    // A chosen id is remembered only until the guest reboots. After that it expires as a generated one does.
    if (stored.rebooted) record.generatedId = true;
    const setup = recordOnly(record, outputBytes, storedCostBytes(record));
    const stage: SavedStage = { ownership: { ...ownedBy(undefined), forgotten: true } };
    const treeName = daemons.get(record.id);
    if (treeName) {
      setup.run = { beganAt: 0, afterExit: "leave", killGraceMs: services.limits.killGraceMs, laterRetainBytes: 0 };
      stage.run = { life: { final: record.status, cause: record.cause, exited: true, outputEnded: true }, treeName };
    }
    const execution = new Execution(services, services.memory.slots.allocate(), setup, stage);
    execution.slot.setFlag(SLOT.gapSent, truncated);
    execution.save();
    return { execution, stage };
  });
}

/** Finds the processes of these executions, and registers them. Returns the function that continues their runs. */
export function adopt(found: Found[], tracker: TreeTracker, registry: Registry): () => void {
  const steps = found.map(({ execution, stage }) => stage.run && execution.run?.takeOver(tracker, stage.run));
  tracker.finishTakeover();
  for (const { execution } of found) registry.add(execution);
  return () => {
    for (const continueRun of steps) continueRun?.();
    for (const { execution } of found) execution.startAbandonTimer();
    // The takeover counts as a start in progress, which keeps the endings that no run watches yet from being discarded.
    // Every run is watching by this point.
    keeper().programs.endStart();
  };
}

/**
 * Discards a start whose program never ran, and on which no caller has acted. It is then as if the start had never
 * arrived, so its retry runs the program.
 */
function forgetIfNeverBegun(execution: Execution): boolean {
  const { record, slot, input, output, ownership, run } = execution;
  if (record.status !== "starting" || launchOutcome(slot) !== "never ran") return false;
  const gotInput = output.kind === "streamed" && input !== undefined && (input.state.offset > 0 || input.state.ended);
  if (gotInput || ownership.epoch !== (ownership.everDetached ? 0 : 1) || run?.saved.hungUp) return false;
  const { pid } = spawnProgressOf(slot);
  if (pid !== 0) keeper().programs.ignore(pid);
  if (run?.options.scriptPath) removeScript(run.options.scriptPath);
  execution.discard();
  return true;
}
