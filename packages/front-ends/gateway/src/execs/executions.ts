import { randomUUID } from "node:crypto";
import { type VM, VMError } from "@guestwire/client";
import { Changes } from "../changes.ts";
import type { GuestEntry } from "../guests/guest.ts";
import type { Guests } from "../guests/guests.ts";
import type { Count, Filter, Row, Start, StoredRecord } from "../store/execution-table.ts";
import type { LogTable } from "../store/log-table.ts";
import type { Sealer } from "../store/secrets.ts";
import type { Sweeper } from "../store/sweeper.ts";
import { mergeEnvironment } from "./environment.ts";
import { argvOf, type ExecRecord, type StartRequest } from "./record.ts";
import { Redactor } from "./redaction.ts";
import { Run, type Tables } from "./run.ts";

/**
 * How long the answer to a start waits for the guest, so that it can say "running" or "failed" and not just "starting".
 */
const START_WAIT_MS = 5000;
/** How long a guest that is being removed has to stop its executions. */
const REMOVAL_WAIT_MS = 10_000;

/**
 * Starts, finds, cancels and removes durable executions. A durable execution is one that the gateway owns in the guest,
 * and whose record and output it stores in its database. Each unfinished one has a `Run` that follows it, and the
 * constructor resumes those that an earlier gateway process left unfinished.
 */
export class Executions {
  readonly logs: LogTable;
  /** Emits each execution's record when it finishes. */
  readonly endings = new Changes<StoredRecord>();
  readonly running = new Map<string, Run>();
  /** For each guest that is down, the finished executions to release in it when it is back. */
  readonly #unreleased = new Map<string, Row[]>();
  #closed = false;

  constructor(
    private readonly tables: Tables,
    private readonly guests: Guests,
    private readonly sealer: Sealer,
    private readonly sweeper: Sweeper,
  ) {
    this.logs = tables.logs;
    for (const [row, start] of tables.records.unfinished()) this.#follow(row, start);
    for (const row of tables.records.unreleased()) this.#release(row);
    guests.changes.listen(() => {
      const waiting = [...this.#unreleased].filter(([name]) => guests.find(name)?.vm);
      for (const [name] of waiting) this.#unreleased.delete(name);
      for (const row of waiting.flatMap(([, rows]) => rows)) this.#release(row);
    });
  }

  async start(name: string, request: StartRequest, idempotencyKey: string | undefined): Promise<ExecRecord> {
    const fingerprint = idempotencyKey === undefined ? null : this.sealer.digest(canonicalForm(request));
    const earlier = (): Row | undefined => this.#findRepeated(name, idempotencyKey, fingerprint);
    let row = earlier();
    if (!row) {
      const guest = this.guests.get(name);
      const { instanceId } = await guest.check(request.terminal ? "terminal" : "exec");
      // During the wait, a concurrent request may have used the key, or the guest may have been removed. Check both
      // again.
      row = earlier() ?? this.#add(this.guests.get(name).entry, request, { instanceId, fingerprint }, idempotencyKey);
    }
    const run = this.running.get(row.record.id);
    await run?.changes.until(() => run.row.started || run.finished, START_WAIT_MS);
    return this.describe(run?.row ?? row);
  }

  get(id: string): Row {
    const row = this.running.get(id)?.row ?? this.tables.records.get(id);
    if (row) return row;
    throw new VMError("NOT_FOUND", `there is no execution ${JSON.stringify(id)}, or it is no longer kept`);
  }

  list(filter: Filter, signal: AbortSignal): Promise<Row[]> {
    return this.tables.records.list(filter, signal);
  }

  counts(): Count[] {
    return this.tables.records.counts();
  }

  describe({ number, record }: Row): ExecRecord {
    const { position, truncated, masked } = this.logs.state(number);
    return {
      ...record,
      outputBytes: position,
      truncated: truncated || record.truncated,
      masked: masked || record.masked,
    };
  }

  cancel(id: string): ExecRecord {
    const { record } = this.get(id);
    const run = this.running.get(id);
    const guest = this.guests.find(record.guest);
    // A finished execution is still cancelled in the guest, since it may have left children. An unfinished one whose
    // guest has been removed ends here, since no agent will ever answer for it.
    if (!run) guest?.vm?.executions.cancel(id, { wait: false }).catch(() => {});
    else if (guest) run.cancel();
    else run.interrupt(`it was cancelled while the gateway had no guest ${record.guest}`);
    return this.describe(this.get(id));
  }

  async remove(id: string): Promise<void> {
    const row = this.get(id);
    if (row.record.finishedAt === null) {
      throw new VMError("INVALID_STATE", `${id} is ${row.record.status}: cancel it, and wait for its end`);
    }
    await this.sweeper.remove(row.number);
  }

  /** Cancels the guest's executions, marks those that do not end in time as interrupted, and removes the guest. */
  async removeGuest(name: string): Promise<void> {
    const guest = this.guests.get(name);
    const runs = (): Run[] => [...this.running.values()].filter(({ row }) => row.record.guest === name);
    for (const run of runs()) run.cancel();
    if (guest.vm) await this.endings.until(() => runs().length === 0, REMOVAL_WAIT_MS);
    if (this.guests.find(name) !== guest) return;
    for (const run of runs()) run.interrupt(`its guest ${name} was removed, and did not say how it ended`);
    await this.guests.remove(name);
  }

  close(): void {
    this.#closed = true;
    for (const run of this.running.values()) run.stop();
  }

  /**
   * Returns the execution that this Idempotency-Key has already started, if any. Throws if that was another request.
   */
  #findRepeated(guest: string, key: string | undefined, fingerprint: string | null): Row | undefined {
    const row = key === undefined ? undefined : this.tables.records.withKey(guest, key);
    if (!row || row.fingerprint === fingerprint) return row;
    const message = `this Idempotency-Key started ${row.record.id}, with another request: use a new key`;
    throw new VMError("ALREADY_EXISTS", message, { executionId: row.record.id });
  }

  #add(
    guest: GuestEntry,
    request: StartRequest,
    facts: Pick<Row, "instanceId" | "fingerprint">,
    idempotencyKey: string | undefined,
  ): Row {
    const { cwd = null, user = null, timeoutMs, limits = {}, labels = {} } = request;
    const argv = argvOf(request);
    const { env, maskedWhenStored, maskedEverywhere } = mergeEnvironment(guest, request);
    const start: Start = {
      request: { ...request, env, secretEnv: undefined, plainEnv: undefined },
      ownerKey: randomUUID(),
      secrets: maskedWhenStored,
      liveSecrets: maskedEverywhere,
    };
    const terminal = request.terminal !== false;
    const described = new Redactor(start.secrets).fields<Omit<StoredRecord, "labels">>({
      ...{ id: randomUUID(), guest: guest.name, status: "starting", argv, cwd, user, envNames: Object.keys(env) },
      ...{ timeoutMs, limits, stdin: terminal || request.stdin === true, terminal, pid: null },
      ...{ exitCode: null, signal: null, signalNumber: null, cause: null, failure: null },
      ...{ createdAt: new Date().toISOString(), finishedAt: null, durationMs: null },
      ...{ truncated: false, masked: false, outputLeftOpen: false, filterLeftRunning: false },
    });
    // The request's `env` is not masked in labels. A label often repeats a variable, such as a job's id, and could not
    // be searched for if it were masked.
    const record = { ...described, ...new Redactor(maskedEverywhere).fields({ labels }) };
    const row = this.tables.records.add({ ...facts, record }, idempotencyKey, start);
    this.#follow(row, start);
    return row;
  }

  #follow(row: Row, start: Start): void {
    const run = new Run(row, start, this.tables, this.guests);
    this.running.set(row.record.id, run);
    run.changes.listen(() => {
      if (!run.finished) return;
      this.running.delete(row.record.id);
      this.#release(run.row);
      this.endings.emit(run.row.record);
    });
    void run.follow();
  }

  /**
   * Tells the guest that it may discard a finished execution. Durable executions are started with no abandon timeout,
   * so without this the guest would keep for ever any output whose last acknowledgement was lost.
   */
  #release(row: Row): void {
    const { guest } = row.record;
    const vm = this.guests.find(guest)?.vm;
    if (!vm) {
      const waiting = this.#unreleased.get(guest) ?? [];
      waiting.push(row);
      this.#unreleased.set(guest, waiting);
      return;
    }
    forget(vm, row.record)
      .then(() => this.#closed || this.tables.records.markReleased(row))
      // After a failure, the gateway tries again when it next starts.
      .catch(() => {});
  }
}

/**
 * Puts the request's variables, labels and limits in a canonical order, so that equal requests get equal fingerprints.
 * Fingerprints are stored, so this form must not change.
 */
function canonicalForm(request: StartRequest): object {
  const sorted = (values: Record<string, unknown>): [string, unknown][] =>
    Object.entries(values).sort(([one], [other]) => (one < other ? -1 : 1));
  const { env = {}, secretEnv, plainEnv, labels, limits } = request;
  return {
    ...request,
    env: sorted(env),
    secretEnv: secretEnv && sorted(secretEnv),
    plainEnv: plainEnv && sorted(plainEnv),
    labels: labels && sorted(labels),
    limits: limits && { ...limits, rlimits: sorted(limits.rlimits ?? {}) },
  };
}

async function forget({ executions }: VM, { id, status }: StoredRecord): Promise<void> {
  try {
    // The guest may still be running an interrupted execution, if it was restored from a snapshot.
    if (status === "interrupted") await executions.cancel(id);
    await executions.release(id);
  } catch (error) {
    if (!["NOT_FOUND", "EXPIRED", "INTERRUPTED"].includes((error as VMError).code)) throw error;
  }
}
