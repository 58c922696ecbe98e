import { create, type DescMessage, type DescMethod, fromBinary, toBinary } from "@bufbuild/protobuf";
import { Code, ConnectError, type ContextValues, type Transport } from "@connectrpc/connect";
import { type Greeting, GreetingSchema, OpenSchema } from "@guestwire/protocol";
import { brokenAnswer, lostCall } from "../calls/failures.ts";
import { CallWatch } from "../calls/watch.ts";
import type { Connection } from "../connection.ts";
import { FrameConnection } from "../frames/connection.ts";
import { FrameError, MAX_OPEN_BYTES } from "../frames/format.ts";
import { Session } from "../session.ts";
import { ANSWER_CREDIT_BYTES, type CallOwner, ClientCall } from "./call.ts";
import { HistoryTracker } from "./history-tracker.ts";

/** After this many calls the session asks to be replaced. Call numbers would run out at twice as many. */
const CALLS_BEFORE_REPLACEMENT = 2 ** 31;
/**
 * After a snapshot or a restore, the guest may have lost the connection, which shows only when something is written to
 * it. So a quiet connection is pinged this soon.
 */
const PING_AFTER_MS = 1000;

type Call = ClientCall<DescMessage>;
type HeaderInit = Parameters<Transport["unary"]>[3];

/** A Connect transport over one connection of frames. Of a call's headers, frames carry only Authorization. */
export class FramesSession extends Session implements Transport, CallOwner {
  readonly transport: Transport = this;
  readonly #frames: FrameConnection;
  readonly #tracker: HistoryTracker;
  readonly #maxCalls: number;
  readonly #credit: { send: number; receive: number };
  /** The calls that are held back because `#maxCalls` are open. */
  readonly #waiting = new Set<Call>();
  /** Caches each method's last OPEN payload, because the next call nearly always needs the same bytes. */
  readonly #openings = new Map<DescMethod, { authorization: string; payload: Uint8Array }>();
  #opened = 0;

  constructor(connection: Connection, greeting: Greeting, silenceMs: number) {
    super(connection, silenceMs, PING_AFTER_MS);
    const tracker = new HistoryTracker(greeting);
    this.#tracker = tracker;
    this.#maxCalls = Math.max(greeting.maxCalls, 1);
    this.#credit = { send: greeting.credit, receive: ANSWER_CREDIT_BYTES };
    this.#frames = new FrameConnection(connection, {
      onRead: () => this.heard(),
      onGreeting: (payload) => tracker.renewed(instanceIdIn(payload)),
      onArrived: (number) => tracker.arrived(number),
      onFirstData: () => {
        tracker.accepted();
        this.#openings.clear();
      },
    });
    connection.once("close", () => this.destroy(this.#frames.failure as Error));
  }

  override get usable(): boolean {
    return super.usable && !this.#frames.failure;
  }

  get needsReplacing(): boolean {
    return this.#opened >= CALLS_BEFORE_REPLACEMENT;
  }

  readonly unary: Transport["unary"] = async (method, signal, timeoutMs, header, input, values) => {
    const call = this.#newCall<typeof method.output>(method, timeoutMs, header, values);
    call.sendOne(input);
    this.#start(call, signal, timeoutMs);
    const first = await call.receive();
    if (first.done || !(await call.receive()).done) throw call.fail(brokenAnswer("its answer is not one message"));
    return new CallResponse(false, method, first.value);
  };

  readonly stream: Transport["stream"] = async (method, signal, timeoutMs, header, input, values) => {
    const call = this.#newCall<typeof method.output>(method, timeoutMs, header, values);
    // Taking the only request message now lets the whole request leave in one write.
    if (method.methodKind === "server_streaming") call.sendOne((await input[Symbol.asyncIterator]().next()).value);
    else call.sendAll(input);
    this.#start(call, signal, timeoutMs);
    return new CallResponse(true, method, { [Symbol.asyncIterator]: () => ({ next: () => call.receive() }) });
  };

  release(call: Call, reset: boolean): void {
    if (!call.frames) this.#waiting.delete(call);
    else if (reset) this.#frames.reset(call.frames);
    else this.#frames.remove(call.frames);
    this.#openWaiting();
    this.callEnded();
  }

  protected ping(): void {
    this.#frames.probe();
  }

  protected endCalls(reason: Error): void {
    this.#frames.destroy(reason);
    this.#tracker.closed();
    for (const call of this.#waiting) call.lost(reason);
  }

  #newCall<Answer extends DescMessage>(
    method: DescMethod,
    timeoutMs: number | undefined,
    header: HeaderInit,
    values: ContextValues | undefined,
  ): ClientCall<Answer> {
    const authorization = authorizationOf(header);
    const timed = timeoutMs !== undefined && timeoutMs > 0 && timeoutMs <= Number.MAX_SAFE_INTEGER;
    let opening = this.#openings.get(method);
    if (timed || opening?.authorization !== authorization) {
      const open = create(OpenSchema, {
        path: `/${method.parent.typeName}/${method.name}`,
        authorization,
        credit: ANSWER_CREDIT_BYTES,
        timeoutMs: timed ? BigInt(Math.ceil(timeoutMs)) : undefined,
        history: this.#tracker.history,
      });
      opening = { authorization, payload: toBinary(OpenSchema, open) };
      if (opening.payload.length > MAX_OPEN_BYTES) {
        throw new ConnectError(
          `the token is too long: a call's heading has ${MAX_OPEN_BYTES} bytes`,
          Code.Unauthenticated,
        );
      }
      if (!timed) this.#openings.set(method, opening);
    }
    return new ClientCall(method, opening.payload, CallWatch.of(values), this);
  }

  #start(call: Call, signal: AbortSignal | undefined, timeoutMs: number | undefined): void {
    const failure = this.failure ?? this.#frames.failure;
    if (failure) throw lostCall(failure);
    this.callBegan();
    this.#waiting.add(call);
    call.cancelAt(signal, timeoutMs);
    this.#openWaiting();
  }

  #openWaiting(): void {
    for (const call of this.#waiting) {
      if (this.#frames.failure || this.#frames.openCalls >= this.#maxCalls) return;
      this.#waiting.delete(call);
      this.#opened++;
      call.watch.sent = true;
      this.#tracker.register();
      call.frames = this.#frames.open(call.opening, call, this.#credit);
    }
  }
}

/**
 * A response in the shape that Connect expects. Frames have no headers. The empty `Headers` objects are created only on
 * demand, because Node loads all of `fetch` for the first one.
 */
class CallResponse<Stream extends boolean, Method extends DescMethod, Message> {
  constructor(
    readonly stream: Stream,
    readonly method: Method,
    readonly message: Message,
  ) {}

  get service(): DescMethod["parent"] {
    return this.method.parent;
  }

  get header(): Headers {
    return new Headers();
  }

  get trailer(): Headers {
    return new Headers();
  }
}

function instanceIdIn(greeting: Buffer): string {
  try {
    return fromBinary(GreetingSchema, greeting, { readUnknownFields: false }).instanceId;
  } catch {
    throw new FrameError("a GREETING frame holds no Greeting");
  }
}

function authorizationOf(header: HeaderInit): string {
  if (!header) return "";
  for (const [name, value] of Symbol.iterator in header ? header : Object.entries(header)) {
    if (name?.toLowerCase() === "authorization") return String(value);
  }
  return "";
}
