// Opens Stream and Attach calls, and reads their events. The Reader checks every event against the rules for all
// streams, so a case can fail here on something other than what it set out to check.
import { PassThrough } from "node:stream";
import { inspect } from "node:util";
import type { MessageInitShape } from "@bufbuild/protobuf";
import {
  type AttachRequestSchema,
  type Event,
  type Execution,
  type ExitEvent,
  type InputState,
  MAX_OUTPUT_EVENT_BYTES,
  OutputStream,
  type SpawnRequestSchema,
  type StreamRequestSchema,
} from "@guestwire/protocol";
import { MAX_KEPT_BYTES } from "../../backend/running.ts";
import type { Context } from "../../case.ts";
import { show } from "../../run/assertions.ts";
import { sayingWhatWasSeen } from "./looking.ts";

export type Start = Exclude<MessageInitShape<typeof SpawnRequestSchema>, { $typeName: string }>;
export type Open = Exclude<MessageInitShape<typeof StreamRequestSchema>, { $typeName: string }>;
export type AttachMessage = NonNullable<MessageInitShape<typeof AttachRequestSchema>["kind"]>;

/** The key of the executions that `start` and `spawnOwned` begin. */
export const OWNER = "first-owner";

const OWNER_ABSENCE_MS = 60_000;
const EVENT_WAIT_MS = 20_000;

/** Starts a program by Stream. Unless `fields` says otherwise it has a new id, and OWNER owns it. */
export function start(t: Context, fields: Start, open: Open = {}, client = t.process): Promise<Reader> {
  return new Reader(t, open.cursor ?? 0n, (signal) =>
    client.stream({ ...open, ...starting(t, fields) }, { signal }),
  ).begin();
}

/** Opens a Stream on an execution that exists. */
export function follow(t: Context, id: string, open: Open = {}, client = t.process): Promise<Reader> {
  const request: Open = { ...open, execution: { case: "id", value: id } };
  return new Reader(t, open.cursor ?? 0n, (signal) => client.stream(request, { signal })).begin();
}

export function starting(t: Context, fields: Start): Open {
  return { execution: { case: "start", value: withLongAbandonTime(t, { id: t.id(), ownerKey: OWNER, ...fields }) } };
}

/**
 * Extends a start's `abandon_after_ms` if the backend's default is short, because cases leave an execution without its
 * owner for a while.
 */
export function withLongAbandonTime(t: Context, fields: Start): Start {
  if (!fields.id || fields.neverAbandon || t.limits.abandonAfterMs >= OWNER_ABSENCE_MS) return fields;
  return { abandonAfterMs: OWNER_ABSENCE_MS, ...fields };
}

export interface Attached {
  reader: Reader;
  send(message: AttachMessage): void;
  closeRequests(): void;
}

/** Opens Attach with `first` as its first message. */
export async function attach(t: Context, first: AttachMessage): Promise<Attached> {
  if (t.wire.http !== "2") t.unsupported("a bidirectional call needs HTTP/2");
  const requests = new PassThrough({ objectMode: true });
  const send = (kind: AttachMessage): void => void requests.write({ kind });
  const closeRequests = (): void => void requests.end();
  t.defer(closeRequests);
  send(first);
  const cursor = (first.case === "open" && first.value.cursor) || 0n;
  const reader = await new Reader(t, cursor, (signal) => t.process.attach(requests, { signal })).begin();
  return { reader, send, closeRequests };
}

/**
 * Reads a stream's events on demand, and checks their order against rule 8.4. A case stalls the stream by not reading.
 */
export class Reader {
  /** The record that the stream began with. */
  record!: Execution;
  exit: ExitEvent | undefined;
  end: Execution | undefined;
  input: InputState | undefined;
  /** The count of bytes announced as missing. */
  missing = 0n;
  heartbeats = 0;

  /** The cursor of the last `output` event. */
  #outputCursor = 0n;
  #keptBytes = 0;
  readonly #stdout: Uint8Array[] = [];
  readonly #stderr: Uint8Array[] = [];
  readonly #abort = new AbortController();
  readonly #events: AsyncIterator<Event>;

  constructor(
    private readonly t: Context,
    public cursor: bigint,
    call: (signal: AbortSignal) => AsyncIterable<Event>,
  ) {
    this.#events = call(this.#abort.signal)[Symbol.asyncIterator]();
    t.defer(() => this.close());
  }

  get id(): string {
    return this.record.id;
  }

  /** The fields by which a call of OWNER names this execution. */
  get owner(): { id: string; ownerKey: string } {
    return { id: this.id, ownerKey: OWNER };
  }

  get stdout(): Buffer {
    return Buffer.concat(this.#stdout);
  }

  get stderr(): Buffer {
    return Buffer.concat(this.#stderr);
  }

  async begin(): Promise<this> {
    const kind = await this.#pull();
    if (kind.case !== "record") return this.t.fail("the first event", "record", String(kind.case));
    this.record = kind.value;
    this.input = kind.value.input;
    this.t.id(this.id);
    return this;
  }

  /** Reads until `done` holds, and fails if the stream ends first or `patience(ms)` passes. */
  async until(what: string, done: () => unknown, ms = EVENT_WAIT_MS): Promise<void> {
    const read = async (): Promise<void> => {
      while (!done()) {
        if (this.end) this.t.fail(what, "this before the stream's end", "the end");
        await this.next();
      }
    };
    await sayingWhatWasSeen(this.t, what, this.t.within(what, read(), ms), () => show(this));
  }

  async untilText(text: string): Promise<string> {
    await this.until(`the output ${JSON.stringify(text)}`, () => this.stdout.includes(text));
    return this.stdout.toString();
  }

  /** Reads to the end, and returns the final record. `progress` is called whenever the cursor has moved. */
  async finish(progress?: (cursor: bigint) => unknown): Promise<Execution> {
    for (let told = 0n; !this.end; await this.next()) {
      if (this.cursor > told) await progress?.(this.cursor);
      told = this.cursor;
    }
    this.t.ok("the stream closes after its end event", (await this.#events.next()).done);
    return this.end;
  }

  /** Cancels the call, and leaves the connection open. */
  close(): void {
    this.#abort.abort();
  }

  /** Reads one event, and returns its bytes if it is an `output`. */
  async next(): Promise<Uint8Array | undefined> {
    const kind = await this.#pull();
    this.#take(kind);
    return kind.case === "output" ? kind.value.data : undefined;
  }

  #take(kind: Event["kind"]): void {
    switch (kind.case) {
      case "record":
        this.t.fail("the record events of one stream", "one", "a second");
        return;
      case "output":
        this.t.between("the size of an output event", kind.value.data.length, 1, MAX_OUTPUT_EVENT_BYTES);
        this.t.ok("an output event names its stream", kind.value.stream !== OutputStream.UNSPECIFIED, kind.value);
        this.#advance("an output", BigInt(kind.value.data.length), kind.value.cursor);
        this.#outputCursor = this.cursor;
        this.#keptBytes += kind.value.data.length;
        this.t.between("the bytes of output on one stream", this.#keptBytes, 0, MAX_KEPT_BYTES);
        (kind.value.stream === OutputStream.STDERR ? this.#stderr : this.#stdout).push(kind.value.data);
        return;
      case "gap":
        this.t.ok("a gap has a size", kind.value.bytes > 0n || kind.value.sizeUnknown, kind.value);
        this.#advance("a gap", kind.value.bytes, kind.value.cursor);
        this.missing += kind.value.bytes;
        return;
      case "exit":
        this.t.equal("an earlier exit event", this.exit, undefined);
        this.t.between(
          "the exit's cursor, against the output before it",
          kind.value.cursor,
          Number(this.#outputCursor),
          Number(this.cursor),
        );
        this.exit = kind.value;
        return;
      case "end":
        this.t.equal("the cursor at the end, against output_bytes", this.cursor, kind.value.outputBytes);
        this.t.equal("the exit event, against the final record's exit", this.exit?.exit, kind.value.exit);
        this.t.equal("the exit event's cursor, against exit_cursor", this.exit?.cursor, kind.value.exitCursor);
        this.end = kind.value;
        return;
      case "input":
        this.t.between("the input limit", kind.value.limit, Number(this.input?.limit ?? 0), Infinity);
        this.t.between("the input offset", kind.value.offset, Number(this.input?.offset ?? 0), Infinity);
        this.input = kind.value;
        return;
      case "heartbeat":
        this.heartbeats++;
        return;
      case undefined:
        return;
    }
  }

  /** What a failure shows of this reader. */
  [inspect.custom](): string {
    const { cursor, missing, heartbeats, input } = this;
    const tail = (data: Buffer): string => data.subarray(-80).toString("latin1");
    const seen = { cursor, stdout: tail(this.stdout), stderr: tail(this.stderr), missing, exit: this.exit?.exit?.kind };
    return `a stream that ${this.end ? "has ended" : "is still open"}, after ${show({ ...seen, input, heartbeats })}`;
  }

  #advance(what: string, bytes: bigint, cursor: bigint): void {
    this.t.equal(`the cursor of ${what} event`, cursor, this.cursor + bytes);
    this.cursor = cursor;
  }

  async #pull(): Promise<Event["kind"]> {
    const { done, value } = await this.#events.next();
    return done ? this.t.fail("the stream's last event", "end", "a stream that closed without one") : value.kind;
  }
}
