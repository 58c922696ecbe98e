// The engine decides whether a start runs, and finds executions by their ids. It knows nothing of RPC.
//
// Its invariant is that an id runs at most once. For any id it knows one of three things:
// - The registry has its record. A start with the same command then joins that execution.
// - The record has been forgotten, but the id is among the used ids. A start is then refused.
// - The id is unknown. A start then runs, unless its instance id shows that the caller has been talking to an agent
//   whose memory is lost, or a process from an earlier agent carries the id. In both cases the command may have run
//   already.

import type { LimitValues, StopCauseName } from "@guestwire/protocol";
import type { Call } from "../call.ts";
import { monotonicMs } from "../clock.ts";
import type { AgentContext } from "../context.ts";
import type { Defaults } from "../defaults.ts";
import { Fault, quote } from "../fault.ts";
import { checkId } from "../field-checks.ts";
import { Budget } from "../memory/budget.ts";
import type { SharedMemory } from "../memory/shared-memory.ts";
import { freshUuid } from "../os/fresh-random.ts";
import { Execution, type ExecutionServices } from "./execution.ts";
import { OPEN_INPUT_BYTES } from "./input.ts";
import { checkNameIsFree } from "./names.ts";
import { ownedBy } from "./ownership.ts";
import { type ExecutionRecord, recordBytes, shorten } from "./record.ts";
import { Registry } from "./registry.ts";
import type { Setup } from "./saved-execution.ts";
import { SessionCopies } from "./sessions/copies.ts";
import { Sessions } from "./sessions/sessions.ts";
import { displayText, fingerprint, type StartRequest, terminalOf } from "./start/request.ts";
import { newScriptPath, scriptContent } from "./start/script.ts";
import { validateStart } from "./start/validate.ts";
import { findEarlierRun } from "./state/earlier-runs.ts";
import type { Journal } from "./state/journal.ts";
import { loadState, type StoredState } from "./state/load.ts";
import { STORED_ID_COST_BYTES, Store, storedCostBytes } from "./state/store.ts";
import { adopt, fromSharedMemory, fromStateDirectory, recordOnly } from "./takeover.ts";
import { allOrphans } from "./tree/orphans.ts";
import { stopTree } from "./tree/stop.ts";
import type { TreeTracker } from "./tree/tree.ts";
import {
  CANCELLED,
  CANCELLED_AFTER_RESTART,
  type IdUse,
  shortFingerprint,
  UNKNOWN_COMMAND,
  UsedIds,
} from "./used-ids.ts";

const INSTANCE_KEY = "instance-id";
const FIRST_INSTANCE_KEY = "first-instance-id";
/** How far Cancels of unknown ids may pass a full budget. If such a Cancel were refused, its start could still run. */
const CANCEL_OVERDRAFT_BYTES = 1024 * 1024;

/** How a request names an execution. An empty `instanceId` accepts whichever instance of the agent answers. */
export interface ExecutionName {
  id: string;
  instanceId: string;
}

export interface EngineOptions {
  limits: LimitValues;
  /** The deadline of a Spawn that asks for none. */
  spawnTimeoutMs: number | undefined;
  defaults: Defaults;
  tracker: TreeTracker;
  scriptDirectory: string;
  /** If this is set, sessions are also stored in files, and so survive a restart of the whole agent. */
  stateDirectory?: string;
  /** The agent has lowered its own OOM score, and its programs must not inherit that. */
  resetOomScore: boolean;
}

/**
 * The stored state that an engine starts from. It is opened before anything else is touched, because another agent may
 * be using it.
 */
export interface EngineState {
  budget: Budget;
  memory: SharedMemory;
  usedIds: UsedIds;
  journal: Journal | undefined;
  /**
   * The content of the journal. It is read only by the first serving process, since later ones find more in the shared
   * memory.
   */
  stored: StoredState | undefined;
}

export function openState(limits: LimitValues, memory: SharedMemory, journal: Journal | undefined): EngineState {
  const budget = new Budget(limits.memoryBudgetBytes);
  memory.values.chargeTo(budget);
  const usedIds = new UsedIds(budget, memory, limits.idMemoryMs, journal && STORED_ID_COST_BYTES);
  const stored = journal && !memory.inherited ? loadState(journal, usedIds, budget.limit) : undefined;
  return { budget, memory, usedIds, journal, stored };
}

export class Engine implements AgentContext {
  defaults: Defaults;
  /** Set while starts are refused, to the error that they get: the agent is shutting down, or has expired. */
  closed: Fault | undefined;
  readonly limits: LimitValues;
  readonly budget: Budget;
  readonly memory: SharedMemory;
  readonly registry: Registry;
  readonly sessions: Sessions;
  readonly firstInstanceId: string;
  readonly #services: ExecutionServices;
  readonly #store: Store | undefined;
  #instanceId: string;

  /** `daemons` is the result of `recover`: the trees of an earlier agent that still run, by execution id. */
  constructor(
    private readonly options: EngineOptions,
    { budget, memory, usedIds, journal, stored }: EngineState,
    daemons: Map<string, string>,
  ) {
    const { limits } = options;
    this.limits = limits;
    this.defaults = options.defaults;
    this.budget = budget;
    this.memory = memory;
    this.#instanceId = memory.settings.getOrCreate(INSTANCE_KEY, freshUuid);
    this.firstInstanceId = memory.settings.getOrCreate(FIRST_INSTANCE_KEY, () => this.#instanceId);
    this.registry = new Registry(budget, limits, usedIds);
    const { stateDirectory, scriptDirectory } = options;
    const copies = stateDirectory ? new SessionCopies(stateDirectory, scriptDirectory) : undefined;
    const sessions = new Sessions(limits, budget, memory, copies);
    this.sessions = sessions;
    this.#services = { budget, limits, memory, sessions, onChange: (execution) => this.#onChange(execution) };
    const found = stored ? fromStateDirectory(this.#services, stored, daemons) : fromSharedMemory(this.#services);
    const continueRuns = adopt(found, options.tracker, this.registry);
    memory.freeUnclaimed();
    this.#store = journal && new Store(journal, this.registry);
    continueRuns();
  }

  get instanceId(): string {
    return this.#instanceId;
  }

  /** How the processes of an execution are found: by cgroup, or through /proc. */
  get treeTracking(): TreeTracker["kind"] {
    return this.options.tracker.kind;
  }

  get counts(): { running: number; finished: number } {
    return { running: this.registry.running, finished: this.registry.finished };
  }

  /** Throws during a shutdown, but not after the agent's expiry, which refuses only starts. */
  refuseWhileStopping(): void {
    if (this.closed?.code === "UNAVAILABLE") throw this.closed;
  }

  renewInstance(): void {
    this.#instanceId = freshUuid();
    this.memory.settings.set(INSTANCE_KEY, this.#instanceId);
  }

  /** Starts the program. If the same start was seen before, returns that execution and starts nothing. */
  start(request: StartRequest): { execution: Execution; repeated: boolean } {
    validateStart(request, this.limits);
    const { id } = request;
    const commandHash = fingerprint(request);
    const known = this.registry.get(id);
    if (known && known.record.fingerprint === commandHash) return { execution: known, repeated: true };
    const use = known ? shortFingerprint(known.record.fingerprint) : this.registry.usedIds.get(id);
    if (!hasRun(use)) this.#checkInstance(id, request.instanceId);
    if (use === CANCELLED || use === CANCELLED_AFTER_RESTART) {
      const message = `the id ${quote(id)} was cancelled before this start arrived, so it does not run`;
      throw new Fault("ABORTED", message, { started: use === CANCELLED ? "no" : "unknown" });
    }
    if (!known && (use === shortFingerprint(commandHash) || use === UNKNOWN_COMMAND)) throw expired(id);
    if (use !== undefined) {
      const message = `the id ${quote(id)} was used for another command: choose a new one`;
      throw new Fault("ALREADY_EXISTS", message, { field: "id", started: "no" });
    }
    if (!request.generatedId) this.#checkEarlierRun(id);
    if (this.closed) throw this.closed;
    if (request.name !== "") checkNameIsFree(this.registry, request.name);
    return { execution: this.#begin(request, commandHash), repeated: false };
  }

  find({ id, instanceId }: ExecutionName): Execution {
    const execution = this.registry.get(id);
    if (execution) return execution;
    checkId(id);
    const use = this.registry.usedIds.get(id);
    if (!hasRun(use)) this.#checkInstance(id, instanceId);
    if (use === CANCELLED_AFTER_RESTART) throw unknownOutcome(id);
    if (use === undefined) this.#checkEarlierRun(id);
    if (use !== undefined) throw expired(id);
    const restored = this.instanceId === this.firstInstanceId ? "" : ", unless it is one that a restore has undone";
    throw new Fault("NOT_FOUND", `there is no execution ${quote(id)}${restored}`);
  }

  /**
   * Like `find`, but an id that was never used is recorded as cancelled, in case the Cancel has overtaken its start.
   */
  findOrRecordCancelled(name: ExecutionName, call: Call): Execution {
    const { id, instanceId } = name;
    const { usedIds } = this.registry;
    if (this.registry.get(id) || usedIds.get(id) !== undefined) return this.find(name);
    checkId(id);
    // A Cancel does not say whether its id was chosen or generated, so it counts as chosen. When the table of used ids
    // is full, starts with chosen ids are refused anyway, and it can count as generated.
    const chosen = !usedIds.full;
    const now = Date.now();
    const blank = { command: "", args: [], cwd: "", user: "", envNames: [], labels: {} };
    const record: ExecutionRecord = {
      ...blank,
      id,
      generatedId: !chosen,
      instanceId: this.instanceId,
      status: "cancelled",
      cause: "cancel",
      createdAt: now,
      finishedAt: now,
    };
    const storedBytes = this.#store ? storedCostBytes(record) : 0;
    const bytes = recordBytes(record) + storedBytes;
    const fits = this.budget.fits(bytes, "admission");
    if (!fits && this.budget.used + bytes > this.budget.limit + CANCEL_OVERDRAFT_BYTES)
      throw this.budget.shortage(bytes, "another record");
    const earlierPid = this.#store ? undefined : findEarlierRun(id);
    if (earlierPid !== undefined || (instanceId !== "" && instanceId !== this.instanceId)) {
      // An earlier agent may have run this id, so no record may claim that it never ran.
      usedIds.add(id, CANCELLED_AFTER_RESTART, chosen);
      this.#store?.used(id, CANCELLED_AFTER_RESTART, chosen);
      throw unknownOutcome(id, earlierPid);
    }
    const execution = this.#register(recordOnly(record, 0, storedBytes), undefined);
    // With no room, the record lasts only until the Cancel is answered. Its id stays used, so the start still cannot run.
    if (!fits) call.onClose(() => this.release(name));
    return execution;
  }

  /** Forgets a finished execution's record. It is no error if the record has been forgotten already. */
  release(name: ExecutionName): void {
    if (!this.registry.get(name.id) && this.registry.usedIds.get(name.id) !== undefined) return;
    const execution = this.find(name);
    if (!execution.settled || execution.hasSurvivors) {
      const state = execution.active ? `is ${execution.record.status}` : "has processes that live on";
      throw new Fault("INVALID_STATE", `the execution ${state}: cancel it or wait for it first`);
    }
    this.registry.forget(execution);
    this.#store?.released(execution);
  }

  /**
   * Stops every execution. If starts are being refused, it then stops the orphans that could not be traced to any
   * execution.
   */
  async stopAll(cause: StopCauseName): Promise<void> {
    const executions = [...this.registry.executions()];
    for (const { run } of executions) run?.stop(cause);
    await Promise.all(executions.map((execution) => execution.until(() => execution.settled)));
    if (this.closed && allOrphans.populated) await stopTree(allOrphans, this.limits.killGraceMs);
  }

  #checkInstance(id: string, instanceId: string): void {
    if (instanceId !== "" && instanceId !== this.instanceId) throw unknownOutcome(id);
  }

  #checkEarlierRun(id: string): void {
    const pid = this.#store ? undefined : findEarlierRun(id);
    if (pid !== undefined) throw unknownOutcome(id, pid);
  }

  #begin(asked: StartRequest, commandHash: string): Execution {
    const { limits, options } = this;
    const line = asked.session && this.sessions.prepare(asked, asked.session, newScriptPath(options.scriptDirectory));
    const request = line?.request ?? asked;
    // A session's user was fixed when the session was opened, so the default user does not apply.
    const defaults = line ? { ...this.defaults, user: "" } : this.defaults;
    const { io } = request;
    const captured = io.kind === "captured";
    const record = describe(line?.shown ?? request, defaults, this.instanceId, commandHash);
    const { terminal } = record;
    const wantsInput = captured ? io.stdin.length > 0 : io.openStdin || terminal !== undefined;
    const inputBytes = captured ? io.stdin.length : wantsInput ? OPEN_INPUT_BYTES : 0;
    const script = scriptContent(request);
    const scriptPath = script === undefined ? undefined : (line?.path ?? newScriptPath(options.scriptDirectory));
    const costs = {
      storedBytes: this.#store ? storedCostBytes(record) : 0,
      // The script's file is in a tmpfs, and so takes memory.
      activeBytes: Buffer.byteLength(script ?? ""),
    };
    if (!request.generatedId) this.registry.usedIds.admitChosen();
    this.registry.admit(recordBytes(record) + costs.storedBytes + costs.activeBytes + inputBytes);

    const abandonAfterMs = request.abandonAfterMs ?? limits.abandonAfterMs;
    const askedRetainBytes = captured ? undefined : io.retainBytes;
    // A caller that chooses an id means to come back for the output, so more of it is retained.
    const retainBytes = askedRetainBytes ?? (request.generatedId ? limits.retainBytes : limits.detachedRetainBytes);
    const setup: Setup = {
      record,
      output: captured
        ? { kind: "captured", maxBytes: io.maxOutputBytes ?? limits.execOutputBytes, truncates: io.truncate }
        : {
            kind: "streamed",
            windowBytes: limits.windowBytes,
            retainBytes,
            detachedRetainBytes: askedRetainBytes ?? limits.detachedRetainBytes,
          },
      hasInput: wantsInput,
      willConfirm: request.willConfirm,
      costs,
      sessionLine: line?.running,
      run: {
        beganAt: monotonicMs(),
        afterExit: request.afterExit ?? (captured || terminal ? "leave" : "follow"),
        timeoutMs:
          request.timeoutMs ?? (captured && !request.noTimeout ? limits.execTimeoutMs : options.spawnTimeoutMs),
        killGraceMs: request.killGraceMs ?? limits.killGraceMs,
        laterRetainBytes: retainBytes,
        scriptPath,
      },
    };
    if (abandonAfterMs !== Infinity) {
      setup.abandonAfterMs = abandonAfterMs;
      setup.retryWithinMs = request.id === "" ? abandonAfterMs : Math.max(abandonAfterMs, limits.idMemoryMs);
    }
    const execution = this.#register(setup, captured ? "" : io.ownerKey, captured ? io.stdin : undefined);
    const { tracker, resetOomScore } = options;
    execution.run?.launch({ request, defaults, wantsInput, tracker, resetOomScore });
    return execution;
  }

  #register(setup: Setup, ownerKey: string | undefined, stdin?: Uint8Array): Execution {
    const stage = { ownership: ownedBy(ownerKey) };
    const execution = new Execution(this.#services, this.memory.slots.allocate(), setup, stage, stdin);
    execution.sent.begin();
    try {
      this.#store?.begin(execution);
    } catch (error) {
      execution.discard();
      throw error;
    }
    // A run saves its execution itself, during the launch.
    if (!execution.run) execution.save();
    this.registry.add(execution);
    return execution;
  }

  #onChange(execution: Execution): void {
    this.#store?.update(execution);
    this.registry.update(execution);
  }
}

function describe(request: StartRequest, defaults: Defaults, instanceId: string, commandHash: string): ExecutionRecord {
  const terminal = terminalOf(request);
  return {
    id: request.id || freshUuid(),
    instanceId,
    fingerprint: commandHash,
    generatedId: request.generatedId,
    name: request.name || undefined,
    session: request.session?.name,
    status: "starting",
    ...shorten(displayText(request.command), displayTexts(request.args), Object.keys(request.env).sort()),
    cwd: displayText(request.cwd) || defaults.workspace,
    user: request.user || defaults.user,
    labels: request.labels,
    terminal: terminal && { cols: terminal.cols, rows: terminal.rows },
    createdAt: Date.now(),
  };
}

export function expired(id: string): Fault {
  return new Fault("EXPIRED", `the id ${quote(id)} was used, and its result is no longer kept; it will not run again`);
}

/** A generator, because a record keeps only the first arguments of a very long list. */
function* displayTexts(texts: StartRequest["args"]): Iterable<string> {
  for (const text of texts) yield displayText(text);
}

function hasRun(use: IdUse | undefined): boolean {
  return use !== undefined && use !== CANCELLED && use !== CANCELLED_AFTER_RESTART;
}

function unknownOutcome(id: string, earlierPid?: number): Fault {
  const message =
    earlierPid === undefined
      ? `the agent restarted or the guest was restored, and it knows no execution ${quote(id)}: it may or may not have run`
      : `an earlier agent started ${quote(id)}, and this one has no record of it: it may still be running, as pid ${earlierPid}`;
  return new Fault("INTERRUPTED", message, { field: "instance_id", started: "unknown" });
}
