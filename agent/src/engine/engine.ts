// Decides whether a start runs, and finds executions again. It knows nothing of RPC.
import { randomUUID } from "node:crypto";
import type { LimitValues, StopCauseName } from "@guestwire/protocol";
import { Fault, quote } from "../fault.ts";
import { Budget } from "./budget.ts";
import { Execution } from "./execution.ts";
import { Input, OPEN_INPUT_BYTES } from "./input.ts";
import { CapturedOutput } from "./output/captured.ts";
import { StreamedOutput } from "./output/streamed.ts";
import { type ExecutionRecord, recordBytes, shorten } from "./record.ts";
import { Registry } from "./registry.ts";
import { Run, type SignalScope } from "./run.ts";
import { SentSignals } from "./sent-signals.ts";
import type { StartDefaults } from "./start/plan.ts";
import { displayText, fingerprint, type StartRequest, terminalOf } from "./start/request.ts";
import { newScriptPath, scriptContent } from "./start/script.ts";
import { checkId, validateStart } from "./start/validate.ts";
import { findEarlierRun } from "./state/earlier-runs.ts";
import type { Journal } from "./state/journal.ts";
import { loadState, type StoredState } from "./state/load.ts";
import { STORED_ID_COST_BYTES, Store, storedCostBytes } from "./state/store.ts";
import { stopTree } from "./tree/stop.ts";
import { adopted } from "./tree/strays.ts";
import type { TreeTracker } from "./tree/tree.ts";
import {
  CANCELLED,
  CANCELLED_AFTER_RESTART,
  shortFingerprint,
  UNKNOWN_COMMAND,
  type Use,
  UsedIds,
} from "./used-ids.ts";

export interface EngineOptions {
  limits: LimitValues;
  /** The deadline of a Spawn that asks for none. */
  spawnTimeoutMs: number | undefined;
  defaults: StartDefaults;
  tracker: TreeTracker;
  scriptDirectory: string;
  /** The agent has an OOM score that its programs must not inherit. */
  resetOomScore: boolean;
}

/** What an engine begins with. It is read first, before anything else is touched, since another agent may be using it. */
export interface EngineState {
  budget: Budget;
  usedIds: UsedIds;
  stored?: StoredState & { journal: Journal };
}

export function openState(limits: LimitValues, journal: Journal | undefined): EngineState {
  const budget = new Budget(limits.memoryBudgetBytes);
  const usedIds = new UsedIds(budget, limits.idMemoryMs, journal && STORED_ID_COST_BYTES);
  return { budget, usedIds, stored: journal && { ...loadState(journal, usedIds, budget.limit), journal } };
}

export class Engine {
  instanceId: string = randomUUID();
  defaults: StartDefaults;
  /** Why nothing may start. */
  closed: Fault | undefined;
  readonly limits: LimitValues;
  readonly budget: Budget;
  readonly registry: Registry;
  readonly #store: Store | undefined;

  constructor(
    readonly options: EngineOptions,
    { budget, usedIds, stored }: EngineState,
  ) {
    this.limits = options.limits;
    this.defaults = options.defaults;
    this.budget = budget;
    this.registry = new Registry(budget, this.limits, usedIds);
    // They are taken out of the list, so that a record which is forgotten later is really freed.
    for (const { record, outputBytes, truncated } of stored?.executions.splice(0) ?? []) {
      // A chosen id is remembered until the guest reboots.
      if (stored?.rebooted) record.generatedId = true;
      const execution = this.#recordOnly(record, outputBytes);
      execution.gapSent = truncated;
      execution.ownership.forgotten = true;
      this.registry.add(execution, { storedBytes: storedCostBytes(record), activeBytes: 0 });
    }
    this.#store = stored && new Store(stored.journal, this.registry);
  }

  /** Starts the program, unless the id says that this start was seen before. */
  start(request: StartRequest): { execution: Execution; repeated: boolean } {
    validateStart(request, this.limits);
    const { id } = request;
    const print = fingerprint(request);
    const known = this.registry.get(id);
    if (known && known.record.fingerprint === print) return { execution: known, repeated: true };
    const use = known ? shortFingerprint(known.record.fingerprint) : this.registry.usedIds.get(id);
    if (!hasRun(use)) this.#checkInstance(id, request.instanceId);
    if (use === CANCELLED || use === CANCELLED_AFTER_RESTART) {
      const message = `the id ${quote(id)} was cancelled before this start arrived, so it does not run`;
      throw new Fault("ABORTED", message, { started: use === CANCELLED ? "no" : "unknown" });
    }
    if (!known && (use === shortFingerprint(print) || use === UNKNOWN_COMMAND)) throw expired(id);
    if (use !== undefined) {
      const message = `the id ${quote(id)} was used for another command: choose a new one`;
      throw new Fault("ALREADY_EXISTS", message, { field: "id", started: "no" });
    }
    if (!request.generatedId) this.#checkEarlierRun(id);
    if (this.closed) throw this.closed;
    return { execution: this.#begin(request, print), repeated: false };
  }

  find(id: string, instanceId: string): Execution {
    const execution = this.registry.get(id);
    if (execution) return execution;
    checkId(id);
    const use = this.registry.usedIds.get(id);
    if (!hasRun(use)) this.#checkInstance(id, instanceId);
    if (use === CANCELLED_AFTER_RESTART) throw unknownFate(id);
    if (use === undefined) this.#checkEarlierRun(id);
    throw use === undefined ? new Fault("NOT_FOUND", `there is no execution ${quote(id)}`) : expired(id);
  }

  /** As `find`, but an id that was never used is recorded as cancelled, in case its start is still on its way. */
  findOrBar(id: string, instanceId: string): Execution {
    const { usedIds } = this.registry;
    if (this.registry.get(id) || usedIds.get(id) !== undefined) return this.find(id, instanceId);
    checkId(id);
    // A Cancel does not say whether its id was chosen. Once no more of those are taken, it cannot have been.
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
    this.budget.admit(recordBytes(record) + storedBytes, "another record");
    const earlierPid = this.#store ? undefined : findEarlierRun(id);
    if (earlierPid !== undefined || (instanceId !== "" && instanceId !== this.instanceId)) {
      // It may have run, so no record may say that it did not.
      usedIds.add(id, CANCELLED_AFTER_RESTART, chosen);
      this.#store?.used(id, CANCELLED_AFTER_RESTART, chosen);
      throw unknownFate(id, earlierPid);
    }
    const execution = this.#recordOnly(record, 0);
    this.#store?.begin(execution);
    this.registry.add(execution, { storedBytes, activeBytes: 0 });
    return execution;
  }

  /** True if any process got the signal. A `requestId` that was seen before gets its first answer. */
  signal(execution: Execution, signal: number, scope: SignalScope, requestId: string): boolean {
    const send = (): boolean => execution.run?.signal(signal, scope) ?? false;
    if (requestId === "") return send();
    execution.sentSignals ??= new SentSignals(this.budget, this.limits.idMemoryMs);
    const delivered = execution.sentSignals.once(requestId, send);
    this.registry.update(execution);
    return delivered;
  }

  release(execution: Execution): void {
    if (!execution.settled || execution.hasSurvivors) {
      const state = execution.active ? `is ${execution.record.status}` : "has processes that live on";
      throw new Fault("INVALID_STATE", `the execution ${state}: cancel it or wait for it first`);
    }
    this.registry.forget(execution);
    this.#store?.released(execution);
  }

  /** Stops every execution, and then whatever else they left running. */
  async stopAll(cause: StopCauseName): Promise<void> {
    const executions = Array.from(this.registry.entries(), ({ execution }) => execution);
    for (const { run } of executions) run?.stop(cause);
    await Promise.all(executions.map((execution) => execution.until(() => execution.settled)));
    if (this.closed && adopted.populated) await stopTree(adopted, this.limits.killGraceMs);
  }

  #checkInstance(id: string, instanceId: string): void {
    if (instanceId !== "" && instanceId !== this.instanceId) throw unknownFate(id);
  }

  #checkEarlierRun(id: string): void {
    const pid = this.#store ? undefined : findEarlierRun(id);
    if (pid !== undefined) throw unknownFate(id, pid);
  }

  #begin(request: StartRequest, print: string): Execution {
    const { budget, limits, defaults, options } = this;
    const { io } = request;
    const captured = io.kind === "captured";
    const record = describe(request, defaults, this.instanceId, print);
    const { terminal } = record;
    const wantsInput = captured ? io.stdin.length > 0 : io.openStdin || terminal !== undefined;
    const inputBytes = captured ? io.stdin.length : wantsInput ? OPEN_INPUT_BYTES : 0;
    const script = scriptContent(request);
    const scriptPath = script === undefined ? undefined : newScriptPath(options.scriptDirectory);
    const costs = {
      storedBytes: this.#store ? storedCostBytes(record) : 0,
      // The script lies in a tmpfs.
      activeBytes: Buffer.byteLength(script ?? ""),
    };
    if (!request.generatedId) this.registry.usedIds.admitChosen();
    this.registry.admit(recordBytes(record) + costs.storedBytes + costs.activeBytes + inputBytes);

    const abandonAfterMs = request.abandonAfterMs ?? limits.abandonAfterMs;
    const askedRetainBytes = captured ? undefined : io.retainBytes;
    // Whoever chooses an id means to come back to it.
    const retainBytes = askedRetainBytes ?? (request.generatedId ? limits.retainBytes : limits.detachedRetainBytes);
    const execution = new Execution({
      record,
      output: captured
        ? new CapturedOutput(budget, io.maxOutputBytes ?? limits.execOutputBytes, io.truncate)
        : new StreamedOutput(budget, {
            windowBytes: limits.windowBytes,
            retainBytes,
            detachedRetainBytes: askedRetainBytes ?? limits.detachedRetainBytes,
            lossless: io.ownerKey !== undefined,
          }),
      ownerKey: captured ? "" : io.ownerKey,
      abandonAfterMs,
      retryWithinMs: request.id === "" ? abandonAfterMs : Math.max(abandonAfterMs, limits.idMemoryMs),
      willConfirm: request.willConfirm,
      onChange: this.#onChange,
    });
    this.#store?.begin(execution, scriptPath);
    this.registry.add(execution, costs);

    if (wantsInput)
      execution.input = new Input(budget, execution.changed.bind(execution), captured ? io.stdin : undefined);
    execution.run = new Run(
      execution,
      budget,
      {
        afterExit: request.afterExit ?? (captured || terminal ? "leave" : "follow"),
        timeoutMs:
          request.timeoutMs ?? (captured && !request.noTimeout ? limits.execTimeoutMs : options.spawnTimeoutMs),
        killGraceMs: request.killGraceMs ?? limits.killGraceMs,
        laterRetainBytes: retainBytes,
      },
      {
        request,
        defaults,
        marker: `${record.instanceId}/${record.id}`,
        scriptPath,
        wantsInput,
        tracker: options.tracker,
        resetOomScore: options.resetOomScore,
      },
    );
    return execution;
  }

  #recordOnly(record: ExecutionRecord, cursor: number): Execution {
    const output = new StreamedOutput(this.budget, { windowBytes: 0, retainBytes: 0, lossless: false, cursor });
    const unowned = { ownerKey: undefined, abandonAfterMs: Infinity, retryWithinMs: 0, willConfirm: false };
    return new Execution({ record, output, ...unowned, onChange: this.#onChange });
  }

  readonly #onChange = (execution: Execution): void => {
    this.#store?.update(execution);
    this.registry.update(execution);
  };
}

function describe(request: StartRequest, defaults: StartDefaults, instanceId: string, print: string): ExecutionRecord {
  const terminal = terminalOf(request);
  return {
    id: request.id || randomUUID(),
    instanceId,
    fingerprint: print,
    generatedId: request.generatedId,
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

/** One by one, since a record takes only the first of very many. */
function* displayTexts(texts: StartRequest["args"]): Iterable<string> {
  for (const text of texts) yield displayText(text);
}

function hasRun(use: Use | undefined): boolean {
  return use !== undefined && use !== CANCELLED && use !== CANCELLED_AFTER_RESTART;
}

function unknownFate(id: string, earlierPid?: number): Fault {
  const message =
    earlierPid === undefined
      ? `the agent restarted or the guest was restored, and it knows no execution ${quote(id)}: it may or may not have run`
      : `an earlier agent started ${quote(id)}, and this one has no record of it: it may still be running, as pid ${earlierPid}`;
  return new Fault("INTERRUPTED", message, { field: "instance_id", started: "unknown" });
}
