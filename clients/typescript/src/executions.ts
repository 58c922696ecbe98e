import { DEFAULT_LIMITS, ProcessService, SignalScope, statuses } from "@guestwire/protocol";
import type { Signal } from "./api/handles.ts";
import type {
  CallOptions,
  CancelOptions,
  KillOptions,
  ListOptions,
  ReadOutputOptions,
  WaitOptions,
} from "./api/options.ts";
import type { ExecutionRecord, OutputEvent, OutputPage } from "./api/records.ts";
import type { Executions } from "./api/vm.ts";
import { duration, whole, whole64, wholeMs } from "./convert/numbers.ts";
import { checkFollows, isFinal, outputChunk, outputGap, toRecord } from "./convert/records.ts";
import { choice, withoutUndefined } from "./convert/requests.ts";
import { brokenReply, invalid } from "./error.ts";
import { randomId } from "./random-id.ts";
import { sleep } from "./waiting.ts";
import type { Channel } from "./wire/channel.ts";
import type { Retries } from "./wire/retries.ts";

const { method } = ProcessService;
const SCOPES = { process: SignalScope.PROCESS, "process-group": SignalScope.PROCESS_GROUP, tree: SignalScope.TREE };
const STATUSES = Object.fromEntries(statuses.all.map((name) => [name, statuses.value(name)]));
/** How long a backend holds a waiting call open if the request gives no `wait_ms`. */
export const DEFAULT_HOLD_MS = 30_000;
/** The shortest interval between two polls that made no progress, in case a backend answers them without waiting. */
export const POLL_PAUSE_MS = 100;
const PAGE_BYTES = 8 * 1024 * 1024;
const MAX_LIST_PAGES = 10_000;
const MAX_LIST_CHARS = 64 * 1024 * 1024;

/**
 * The calls that address an execution by id. Given an `instanceId`, the agent can tell an id that it has forgotten
 * (`INTERRUPTED`) from one that was never used (`NOT_FOUND`).
 */
export class ExecutionCalls implements Executions {
  readonly #channel: Channel;
  readonly #instanceId: string | undefined;

  constructor(channel: Channel, instanceId?: string) {
    this.#channel = channel;
    this.#instanceId = instanceId;
  }

  async get(id: string, { signal }: CallOptions = {}): Promise<ExecutionRecord> {
    return toRecord((await this.#channel.call(method.get, this.#about(id), { signal })).record);
  }

  async list(options: ListOptions = {}): Promise<ExecutionRecord[]> {
    const filter = {
      statuses: options.statuses?.map((name) => choice("statuses", name, STATUSES) ?? 0),
      labels: withoutUndefined(options.labels),
    };
    const records: ExecutionRecord[] = [];
    let pageToken = "";
    let chars = 0;
    for (let pages = 0; pages < MAX_LIST_PAGES && chars < MAX_LIST_CHARS; pages++) {
      const call = { signal: options.signal, dataBytes: PAGE_BYTES };
      const page = await this.#channel.call(method.list, { ...filter, pageToken }, call);
      for (const record of page.records.map(toRecord)) {
        records.push(record);
        chars += JSON.stringify(record).length;
      }
      if (!page.nextPageToken) return records;
      if (page.nextPageToken === pageToken) break;
      pageToken = page.nextPageToken;
    }
    throw brokenReply(`its list had not ended after ${records.length} records; narrow it by status or label`);
  }

  async wait(id: string, { waitMs, untilExit, signal }: WaitOptions = {}): Promise<ExecutionRecord> {
    const deadline = performance.now() + (duration("waitMs", waitMs) ?? Number.POSITIVE_INFINITY);
    // A wait can span a restart or a snapshot restore. Naming the instance makes an execution that was lost in one fail
    // with INTERRUPTED instead of NOT_FOUND.
    const instanceId = this.#instanceId ?? this.#channel.info.instanceId;
    for (;;) {
      const begun = performance.now();
      const holdMs = Math.ceil(
        Math.min(Math.max(deadline - begun, 0), DEFAULT_HOLD_MS, this.#channel.limit("maxWaitMs")),
      );
      const request = { ...this.#about(id), instanceId, waitMs: holdMs, untilExit };
      const record = toRecord((await this.#channel.call(method.wait, request, { signal, holdMs })).record);
      const now = performance.now();
      if (isFinal(record) || (untilExit && record.exit) || now >= deadline) return record;
      if (now - begun < POLL_PAUSE_MS) await sleep(Math.min(POLL_PAUSE_MS, deadline - now), signal);
    }
  }

  async cancel(id: string, options: CancelOptions = {}, retries?: Retries): Promise<ExecutionRecord> {
    const killGraceMs = wholeMs("killGraceMs", options.killGraceMs);
    const noWait = options.wait === false;
    const holdMs = noWait ? 0 : (killGraceMs ?? DEFAULT_LIMITS.maxKillGraceMs);
    const request = { ...this.#about(id), killGraceMs, noWait };
    return toRecord(
      (await this.#channel.call(method.cancel, request, { signal: options.signal, holdMs, retries })).record,
    );
  }

  async kill(id: string, signal: Signal = "SIGTERM", options: KillOptions = {}): Promise<boolean> {
    const request = {
      ...this.#about(id),
      signal:
        typeof signal === "string"
          ? { case: "name" as const, value: signal }
          : { case: "number" as const, value: whole("signal", signal) },
      scope: choice("scope", options.scope, SCOPES),
      requestId: randomId(),
    };
    return (await this.#channel.call(method.signal, request, { signal: options.signal })).delivered;
  }

  async release(id: string, { signal }: CallOptions = {}): Promise<void> {
    await this.#channel.call(method.release, this.#about(id), { signal });
  }

  async readOutput(id: string, options: ReadOutputOptions = {}): Promise<OutputPage> {
    const request = {
      ...this.#about(id),
      cursor: whole64("cursor", options.cursor),
      maxBytes: whole("maxBytes", options.maxBytes),
      waitMs: wholeMs("waitMs", options.waitMs),
      ownerKey: options.ownerKey,
    };
    const call = { signal: options.signal, holdMs: request.waitMs ?? DEFAULT_HOLD_MS, dataBytes: PAGE_BYTES };
    const page = await this.#channel.call(method.readOutput, request, call);
    const events: OutputEvent[] = [...(page.gap ? [outputGap(page.gap)] : []), ...page.output.map(outputChunk)];
    let cursor = options.cursor ?? 0;
    for (const event of events) {
      checkFollows(cursor, event);
      cursor = event.cursor;
    }
    if (BigInt(cursor) !== page.cursor) throw brokenReply(`its output ends at cursor ${cursor}, not ${page.cursor}`);
    return { events, cursor, done: page.done, record: toRecord(page.record) };
  }

  #about(id: string): { id: string; instanceId: string | undefined } {
    return { id: checkId(id), instanceId: this.#instanceId };
  }
}

export function checkId(id: string): string {
  if (typeof id !== "string" || id === "") throw invalid("id", "must be a string that is not empty");
  return id;
}
