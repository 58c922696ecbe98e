// Decides whether a start runs, and finds executions again. It knows nothing of RPC.
import { randomUUID } from "node:crypto";
import type { LimitValues, StopCauseName } from "@guestwire/protocol";
import { Fault, quote } from "../fault.ts";
import { Budget } from "./budget.ts";
import { Execution } from "./execution.ts";
import { Input } from "./input.ts";
import { CapturedOutput } from "./output/captured.ts";
import { StreamedOutput } from "./output/streamed.ts";
import { type ExecutionRecord, recordBytes } from "./record.ts";
import { Registry } from "./registry.ts";
import { Run } from "./run.ts";
import type { StartDefaults } from "./start/plan.ts";
import { displayText, fingerprint, type StartRequest, terminalOf } from "./start/request.ts";
import { newScriptPath } from "./start/script.ts";
import { checkId, validateStart } from "./start/validate.ts";
import type { Journal, StoredState } from "./state/journal.ts";
import { Store } from "./state/store.ts";
import { stopTree } from "./tree/stop.ts";
import { adopted } from "./tree/strays.ts";
import type { TreeTracker } from "./tree/tree.ts";
import { CANCELLED_ID, shortFingerprint } from "./used-ids.ts";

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

export class Engine {
  instanceId: string = randomUUID();
  defaults: StartDefaults;
  /** Why nothing may start. */
  closed: Fault | undefined;
  readonly limits: LimitValues;
  readonly budget: Budget;
  readonly registry: Registry;
  #store: Store | undefined;

  constructor(readonly options: EngineOptions) {
    this.limits = options.limits;
    this.defaults = options.defaults;
    this.budget = new Budget(this.limits.memoryBudgetBytes);
    this.registry = new Registry(this.budget, this.limits);
  }

  /** Takes over an earlier agent's records, and keeps the journal from here on. */
  restore(journal: Journal, state: StoredState): void {
    for (const [id, used] of state.usedIds) this.registry.usedIds.add(id, used);
    for (const { record, outputBytes, truncated } of state.executions) {
      const execution = this.#recordOnly(record, outputBytes);
      execution.gapSent = truncated;
      execution.ownership.forgotten = true;
      this.registry.add(execution);
    }
    this.#store = new Store(journal, this.registry);
    this.#store.rewrite();
  }

  /** Starts the program, unless the id says that this start was seen before. */
  start(request: StartRequest): { execution: Execution; repeated: boolean } {
    validateStart(request, this.limits);
    const print = fingerprint(request);
    const known = this.registry.get(request.id);
    if (known && known.record.fingerprint === print) return { execution: known, repeated: true };
    const used = known ? shortFingerprint(known.record.fingerprint) : this.registry.usedIds.get(request.id);
    if (used === undefined || used === CANCELLED_ID) this.#checkInstance(request.id, request.instanceId);
    if (used === CANCELLED_ID) throw cancelledEarly(request.id);
    if (!known && used === shortFingerprint(print)) throw expired(request.id);
    if (used !== undefined) {
      const message = `the id ${quote(request.id)} was used for another command: choose a new one`;
      throw new Fault("ALREADY_EXISTS", message, { field: "id", started: "no" });
    }
    if (this.closed) throw this.closed;
    return { execution: this.#begin(request, print), repeated: false };
  }

  find(id: string, instanceId: string): Execution {
    const execution = this.registry.get(id);
    if (execution) return execution;
    checkId(id);
    const used = this.registry.usedIds.get(id);
    if (used === undefined || used === CANCELLED_ID) this.#checkInstance(id, instanceId);
    throw used === undefined ? new Fault("NOT_FOUND", `there is no execution ${quote(id)}`) : expired(id);
  }

  /** As `find`, but an id that was never used is recorded as cancelled, in case its start is still on its way. */
  findOrBar(id: string, instanceId: string): Execution {
    if (this.registry.get(id) || this.registry.usedIds.get(id) !== undefined) return this.find(id, instanceId);
    checkId(id);
    const now = Date.now();
    const blank = { command: "", args: [], cwd: "", user: "", envNames: [], labels: {} };
    const record: ExecutionRecord = {
      ...blank,
      id,
      instanceId: this.instanceId,
      status: "cancelled",
      cause: "cancel",
      createdAt: now,
      finishedAt: now,
    };
    this.budget.admit(recordBytes(record), "another record");
    if (instanceId !== "" && instanceId !== this.instanceId) {
      // It may have run, so no record may say that it did not.
      this.registry.usedIds.add(id, CANCELLED_ID);
      this.#checkInstance(id, instanceId);
    }
    const execution = this.#recordOnly(record, 0);
    this.#store?.begin(execution);
    this.registry.add(execution);
    return execution;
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
    if (instanceId === "" || instanceId === this.instanceId) return;
    const message = `the agent restarted or the guest was restored, and it knows no execution ${quote(id)}: it may or may not have run`;
    throw new Fault("INTERRUPTED", message, { field: "instance_id", started: "unknown" });
  }

  #begin(request: StartRequest, print: string): Execution {
    const { budget, limits, defaults, options } = this;
    const { io } = request;
    const captured = io.kind === "captured";
    const record = describe(request, defaults, this.instanceId, print);
    const { terminal } = record;
    this.registry.admit(recordBytes(record) + (captured ? io.stdin.length : 0));

    const execution = new Execution({
      record,
      output: captured
        ? new CapturedOutput(budget, io.maxOutputBytes ?? limits.execOutputBytes, io.truncate)
        : new StreamedOutput(budget, {
            windowBytes: limits.windowBytes,
            retainBytes: io.retainBytes ?? limits.retainBytes,
            lossless: io.ownerKey !== undefined,
          }),
      ownerKey: captured ? "" : io.ownerKey,
      abandonAfterMs: request.abandonAfterMs ?? limits.abandonAfterMs,
      onChange: this.#onChange,
    });
    const scriptPath = request.script && newScriptPath(options.scriptDirectory);
    this.#store?.begin(execution, scriptPath);
    this.registry.add(execution);

    const wantsInput = captured ? io.stdin.length > 0 : io.openStdin || terminal !== undefined;
    if (wantsInput) execution.input = new Input(budget, execution.changed.bind(execution));
    if (captured) execution.input?.preload(io.stdin);
    execution.run = new Run(
      execution,
      budget,
      {
        afterExit: request.afterExit ?? (captured || terminal ? "leave" : "follow"),
        timeoutMs:
          request.timeoutMs ?? (captured && !request.noTimeout ? limits.execTimeoutMs : options.spawnTimeoutMs),
        killGraceMs: request.killGraceMs ?? limits.killGraceMs,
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
    return new Execution({ record, output, ownerKey: undefined, abandonAfterMs: Infinity, onChange: this.#onChange });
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
    status: "starting",
    command: displayText(request.command),
    args: request.args.map(displayText),
    cwd: displayText(request.cwd) || defaults.workspace,
    user: request.user || defaults.user,
    envNames: Object.keys(request.env).sort(),
    labels: request.labels,
    terminal: terminal && { cols: terminal.cols, rows: terminal.rows },
    createdAt: Date.now(),
  };
}

export function expired(id: string): Fault {
  return new Fault("EXPIRED", `the id ${quote(id)} was used, and its result is no longer kept; it will not run again`);
}

function cancelledEarly(id: string): Fault {
  return new Fault("ABORTED", `the execution ${quote(id)} was cancelled before it started`, { started: "no" });
}
