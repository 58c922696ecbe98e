// Makes executions of what an earlier process left: all of each from the shared memory, or a record from the state directory.
import { keeper } from "../keeper/keeper.ts";
import { Execution, type Surroundings } from "./execution.ts";
import { ownedBy } from "./ownership.ts";
import type { ExecutionRecord } from "./record.ts";
import type { Registry } from "./registry.ts";
import { loadExecutions, type SavedStage, type Setup } from "./saved-execution.ts";
import { SLOT } from "./slot-layout.ts";
import { fateOfLaunch, spawnProgressOf } from "./start/launch.ts";
import { removeScript } from "./start/script.ts";
import type { StoredState } from "./state/load.ts";
import { storedCostBytes } from "./state/store.ts";
import type { TreeTracker } from "./tree/tree.ts";

type Found = { execution: Execution; stage: SavedStage };

/** The setup of a record that has no program and no output, only a count of it. */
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
export function fromSharedMemory(surroundings: Surroundings): Found[] {
  const { memory } = surroundings;
  const found = loadExecutions(memory.values).map(({ slotIndex, setup, stage, signals }) => {
    const execution = new Execution(surroundings, memory.slots.claim(slotIndex), setup, stage);
    execution.takeOver(signals);
    return { execution, stage };
  });
  return found
    .filter(({ execution }) => !forgetIfNeverBegun(execution))
    .sort((a, b) => a.execution.slot.serial - b.execution.slot.serial);
}

/** The records of an agent whose keeper is gone. `daemons` names the trees that live on, by id. */
export function fromStateDirectory(
  surroundings: Surroundings,
  stored: StoredState,
  daemons: Map<string, string>,
): Found[] {
  // They are taken out of the list, so that a record which is forgotten later is really freed.
  return stored.executions.splice(0).map(({ record, outputBytes, truncated }) => {
    // A chosen id is remembered until the guest reboots.
    if (stored.rebooted) record.generatedId = true;
    const setup = recordOnly(record, outputBytes, storedCostBytes(record));
    const stage: SavedStage = { ownership: { ...ownedBy(undefined), forgotten: true } };
    const treeName = daemons.get(record.id);
    if (treeName) {
      setup.run = { beganAt: 0, afterExit: "leave", killGraceMs: surroundings.limits.killGraceMs, laterRetainBytes: 0 };
      stage.run = { life: { final: record.status, cause: record.cause, exited: true, outputEnded: true }, treeName };
    }
    const execution = new Execution(surroundings, surroundings.memory.slots.take(), setup, stage);
    execution.slot.setFlag(SLOT.gapSent, truncated);
    execution.save();
    return { execution, stage };
  });
}

/** Finds their processes and registers them. Returns what sets them going. */
export function adopt(found: Found[], tracker: TreeTracker, registry: Registry): () => void {
  const steps = found.map(({ execution, stage }) => stage.run && execution.run?.takeOver(tracker, stage.run));
  tracker.finishTakeover();
  for (const { execution } of found) registry.add(execution);
  return () => {
    for (const goOn of steps) goOn?.();
    for (const { execution } of found) execution.awaitOwner();
    // The takeover has counted as a start.
    keeper().programs.endStart();
  };
}

/** A start that reached no program, and that no caller has acted on, is as if it had not arrived: its retry runs it. */
function forgetIfNeverBegun(execution: Execution): boolean {
  const { record, slot, input, output, ownership, run } = execution;
  if (record.status !== "starting" || fateOfLaunch(slot) !== "never ran") return false;
  const gotInput = output.kind === "streamed" && input !== undefined && (input.state.offset > 0 || input.state.ended);
  if (gotInput || ownership.epoch !== (ownership.everDetached ? 0 : 1) || run?.saved.hungUp) return false;
  const { pid } = spawnProgressOf(slot);
  if (pid !== 0) keeper().programs.ignore(pid);
  if (run?.options.scriptPath) removeScript(run.options.scriptPath);
  execution.discard();
  return true;
}
