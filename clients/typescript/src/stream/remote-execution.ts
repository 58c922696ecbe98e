// The client's side of one streamed execution. It holds what must outlive any one connection: the cursor of the output
// that has arrived, the unread output, the input that the backend has not accepted, and the newest record. A handle is
// a thin layer over this class. docs/traces.md describes the algorithm.
//
// An owner keeps a stream open from the start to the end, and always reads it. To slow the program down, the owner
// holds back its acknowledgements, so that the backend's window fills. An observer acknowledges nothing. Its stream is
// opened only when the application asks for output, and is paused while too much of that is unread. Whenever no stream
// is being read, the ending is fetched with Wait.
import type { MessageInitShape } from "@bufbuild/protobuf";
import { AckMode, DEFAULT_LIMITS, type Execution, ProcessService, type StreamRequestSchema } from "@guestwire/protocol";
import type { ExecutionRecord, OutputChunk, OutputEvent, ProcessExit } from "../api/records.ts";
import { checkFollows, errorOfNoExit, gapInPlaceOf, isFinal, outputGap, toExit, toRecord } from "../convert/records.ts";
import type { SpawnInit } from "../convert/requests.ts";
import { brokenReply, hasCode, invalid, VMError } from "../error.ts";
import { ExecutionCalls } from "../executions.ts";
import type { Start } from "../starts.ts";
import { Deferred } from "../waiting.ts";
import type { Channel } from "../wire/channel.ts";
import { Retries } from "../wire/retries.ts";
import { Acks } from "./acks.ts";
import type { DetachedInputs } from "./detached-inputs.ts";
import { Ending } from "./ending.ts";
import type { EventSink } from "./event-reader.ts";
import { streamEvents } from "./event-stream.ts";
import type { AttachControl, HandleContext } from "./handle-context.ts";
import type { HeldOutput } from "./held-output.ts";
import { Input } from "./input.ts";
import { FULL_BYTES, Output } from "./output.ts";
import { PendingConfirmation } from "./pending-confirmation.ts";
import { ReceivedTail } from "./received-tail.ts";

// An owner may hold this much on top of the backend's window: a full buffer for each of the two streams, and the output
// that the program's pipes still held when it exited.
const OWNER_SLACK_BYTES = 4 * FULL_BYTES;

export interface RemoteSettings {
  id: string;
  instanceId: string;
  /** Empty for an observer. */
  ownerKey: string;
  cursor: number;
  manualAck: boolean;
  takeover?: boolean;
  /** `cursor` is the end of output that the application has received before, and not just a place to skip to. */
  resumes?: boolean;
  /** Set if this handle starts the execution. */
  start?: Start;
}

/** What `close` and `dispose` must attend to among all the streamed executions of one client. */
export interface Registry {
  /** The executions whose stream is open, or is being reopened. */
  readonly streaming: Set<RemoteExecution>;
  readonly held: HeldOutput;
  readonly inputs: DetachedInputs;
}

export class RemoteExecution {
  readonly context: HandleContext;
  readonly ending: Ending;
  readonly input: Input;
  readonly confirmation: PendingConfirmation;
  readonly output = new Output(() => this.#updateFlowControl());
  readonly #settings: RemoteSettings;
  readonly #acks: Acks;
  readonly #tail = new ReceivedTail();
  readonly #maxHeldBytes: number;
  readonly #registry: Registry;
  #manualAck: boolean;
  /** The cursor after the last output that has arrived. A new stream begins here. */
  #received: number;
  #screenCursor = 0;
  /** Set while a stream is open or is being reopened. Aborting it stops that. */
  #streaming: AbortController | undefined;
  #control: AttachControl | undefined;
  #paused = false;
  /** How much of the ending the application is waiting for. */
  #wanted: "nothing" | "exit" | "result" = "nothing";

  constructor(channel: Channel, settings: RemoteSettings, registry: Registry) {
    const { id, instanceId, ownerKey } = settings;
    this.context = { channel, caller: { id, instanceId, ownerKey, ownerEpoch: 0 }, route: "unary" };
    this.ending = new Ending((record) => {
      settings.start?.ended(record);
      this.confirmation.finished(record);
    });
    this.input = new Input(this.context);
    this.#settings = settings;
    this.#acks = new Acks(this.context);
    this.confirmation = new PendingConfirmation(this.context, this.#acks, registry.held, settings.manualAck);
    this.#manualAck = settings.manualAck;
    this.#registry = registry;
    this.#received = settings.cursor;
    const windowBytes = Math.min(channel.limit("windowBytes"), DEFAULT_LIMITS.maxRetainBytes);
    this.#maxHeldBytes = ownerKey ? windowBytes + OWNER_SLACK_BYTES : 2 * FULL_BYTES;
  }

  get owner(): boolean {
    return this.context.caller.ownerKey !== "";
  }

  /** Whether this handle started the execution and still owns it. */
  get startedAndOwned(): boolean {
    return this.owner && this.#settings.start !== undefined;
  }

  get calls(): ExecutionCalls {
    return new ExecutionCalls(this.context.channel, this.context.caller.instanceId);
  }

  /** Opens the stream, with a start if one is given, and resolves at its first record. */
  open(start?: SpawnInit): Promise<void> {
    const { channel, caller } = this.context;
    const opened = new Deferred<void>();
    const retries = (start && this.#settings.start?.retries) || new Retries(channel);
    const abort = new AbortController();
    let first = true;
    const request = (): MessageInitShape<typeof StreamRequestSchema> => {
      const { id, ...identity } = caller;
      const position = { cursor: BigInt(this.#received), ackMode: this.owner ? AckMode.MANUAL : undefined };
      if (first && start) return { execution: { case: "start", value: { ...start, ...caller } }, ...position };
      const takeover = first && !retries.inDoubt && this.#settings.takeover;
      const resumes = this.#settings.resumes || this.#received > this.#settings.cursor;
      const received = { resumes, receivedTail: this.#tail.summary };
      return { execution: { case: "id", value: id }, ...identity, ...position, ...received, takeover };
    };
    const began = (): void => {
      first = false;
      retries.answered();
      retries.limitMs = channel.reconnectMs;
      opened.resolve();
    };
    const reader = {
      owner: this.owner,
      request,
      opened: (control: AttachControl, duplex: boolean) => this.#sinkFor(control, duplex, retries, abort.signal, began),
      closed: () => abort.signal.aborted || this.#streamClosed("redialling"),
    };
    this.#streaming = abort;
    this.#registry.streaming.add(this);
    streamEvents(channel, reader, retries, abort.signal).catch(async (error) => {
      if (!abort.signal.aborted) await this.#failed(error);
      opened.reject(error);
    });
    return opened.promise;
  }

  /** Takes the first record from a unary call, for a handle that opens no stream yet. */
  useRecord(message: Execution | undefined): void {
    const record = this.#checkRecord(message);
    this.input.update(message?.input);
    this.ending.updateRecord(record);
  }

  /** Puts `screen` in place of the output before its cursor, whether that has arrived yet or not. */
  beginWith(screen: OutputChunk): void {
    if (screen.cursor < this.#settings.cursor) throw brokenReply("its screen is older than an earlier one");
    this.#screenCursor = screen.cursor;
    this.output.beginWith(screen);
  }

  /** Opens an observer's stream, if the application wants output and no stream is open. */
  wantOutput(): void {
    if (!this.#streaming && !this.output.ended && !this.output.unwanted) void this.open();
  }

  /**
   * The application has stopped reading for now. An observer's stream is closed, since it would only keep the process
   * alive.
   */
  idle(): void {
    if (!this.owner) this.#stopStreaming();
    this.#pollEndingIfNeeded();
  }

  want(what: "exit" | "result"): void {
    if (this.#wanted !== "result") this.#wanted = what;
    this.confirmation.resultAsked();
    this.#pollEndingIfNeeded();
  }

  acknowledge(cursor: number): void {
    const last = Math.max(this.#received, this.#screenCursor);
    if (!Number.isInteger(cursor) || cursor < 0 || cursor > last) {
      throw invalid("cursor", `is ${cursor}: give an event's cursor, from 0 to ${last}`);
    }
    this.#acks.advance(cursor);
    this.confirmation.confirmIfReceived();
  }

  /** Nobody will read the output, so all of it is acknowledged as it comes. */
  discardOutput(): void {
    this.#manualAck = false;
    this.output.drop("stdout");
    this.output.drop("stderr");
    this.confirmation.resultAsked();
  }

  async detach(): Promise<void> {
    const { channel, caller } = this.context;
    // The stream is stopped first. If it were reopened after the detach, the backend would refuse it for its old epoch.
    this.#stopStreaming();
    this.output.end();
    await this.input.flush();
    const detached = new Deferred<void>();
    if (this.input.closing) {
      // The application has ended the input. The rest of it is sent after the detach, when any caller may write.
      this.input.holdFor(detached.promise);
      this.#registry.inputs.add(caller.id, this.input);
    } else {
      const message = `this handle of ${caller.id} was detached`;
      this.input.fail(new VMError("INVALID_STATE", message, { executionId: caller.id }));
    }
    try {
      const request = { ...caller, cursor: BigInt(this.#acks.cursor), detach: true };
      if (this.owner) await channel.call(ProcessService.method.ack, request);
      this.confirmation.giveUp();
      caller.ownerKey = "";
      caller.ownerEpoch = 0;
      this.#settings.start?.forget();
    } finally {
      detached.resolve();
      this.#pollEndingIfNeeded();
    }
  }

  /** Ends everything with `error`, after sending the acknowledgements that are due. */
  close(error: unknown): void {
    this.#stopStreaming();
    if (this.ending.record) this.#acks.finish(this.ending.record.acknowledged);
    this.output.end(error);
    this.input.fail(error);
    this.ending.fail(error);
  }

  /** Makes the receiver for the events of one stream. `began` is called at its first record. */
  #sinkFor(control: AttachControl, duplex: boolean, retries: Retries, stop: AbortSignal, began: () => void): EventSink {
    const inputBefore = this.input.position;
    let open = false;
    const output = (event: OutputEvent): void => {
      if (!open) throw brokenReply("its stream did not begin with the record");
      if (stop.aborted) return;
      checkFollows(this.#received, event);
      this.#received = event.cursor;
      this.#tail.add(event);
      retries.progress();
      // Output of a stream that only a newer backend knows arrives as stderr. A terminal has no stderr, so its reader
      // gets a gap.
      const unreadable = event.stream === "stderr" && this.ending.record.terminal !== null;
      this.output.push(unreadable ? gapInPlaceOf(event) : event);
      this.#updateFlowControl();
    };
    const event: EventSink["event"] = (kind) => {
      if (stop.aborted || kind.case === "heartbeat" || kind.case === undefined) return;
      if (open === (kind.case === "record")) throw brokenReply("its stream must have one record, at the beginning");
      if (kind.case === "record") {
        this.#onFirstRecord(kind.value, inputBefore, control, duplex);
        open = true;
        began();
      } else if (kind.case === "gap") output(outputGap(kind.value));
      else if (kind.case === "exit") this.#exited(toExit(kind.value.exit));
      else if (kind.case === "input") this.input.update(kind.value);
      else this.#onEnd(kind.value);
      if (this.input.position > inputBefore) retries.progress();
    };
    return { output, event };
  }

  /** `exit` is null for a kind that only a newer backend knows. That is reported with the final record instead. */
  #exited(exit: ProcessExit | null): void {
    if (exit) this.ending.exit.resolve(exit);
  }

  /**
   * Each stream begins with a record, which says how much input and acknowledgement the backend has got. The rest is
   * sent again. `inputBefore` is how much input the backend was known to have when the stream was opened.
   */
  #onFirstRecord(message: Execution, inputBefore: number, control: AttachControl, duplex: boolean): void {
    const record = this.#checkRecord(message);
    const { input } = record;
    if (!isFinal(record) && input && !input.closed && input.offset + Number(input.ended) < inputBefore) {
      const problem = `the guest has forgotten input that ${record.id} was given; was it restored from a snapshot?`;
      throw new VMError("INTERRUPTED", problem, { executionId: record.id, started: "yes" });
    }
    if (this.owner) this.context.caller.ownerEpoch ||= record.ownerEpoch;
    this.#control = control;
    this.context.route = duplex ? control : "unary";
    this.input.restart(message.input);
    this.#acks.resend(record.acknowledged);
    this.ending.updateRecord(record);
    this.#updateFlowControl();
  }

  #onEnd(message: Execution): void {
    const record = toRecord(message);
    if (!isFinal(record)) throw brokenReply(`its stream ended while the status was ${record.status}`);
    if (record.outputBytes > this.#received) {
      throw brokenReply(`its stream ended at cursor ${this.#received} of ${record.outputBytes}`);
    }
    this.#streamingEnded();
    this.input.update(message.input && { ...message.input, closed: true });
    if (!this.#manualAck) this.#acks.cursor = this.#received;
    this.#acks.finish(record.acknowledged);
    this.output.end(record.status === "interrupted" ? errorOfNoExit(record) : undefined);
    this.ending.updateRecord(record);
    this.confirmation.streamEnded(record);
  }

  async #failed(error: unknown): Promise<void> {
    const { id } = this.context.caller;
    // An agent that has restarted has lost the output, but may have kept the record. Its status tells more than the
    // error.
    if (hasCode(error, "INTERRUPTED") && this.ending.record) {
      const record = await this.calls.get(id).catch(() => undefined);
      if (record && isFinal(record)) this.ending.updateRecord(record);
    }
    const known = error instanceof VMError && this.ending.record && !error.detail.executionId;
    const detail = known && ({ ...error.detail, executionId: id, started: "yes" } as const);
    // No further acknowledgement is sent, since the backend is gone or the execution has another owner.
    this.#acks.cursor = 0;
    if (hasCode(error, "ALREADY_ATTACHED", "ABORTED")) this.confirmation.giveUp();
    this.close(detail ? new VMError(error.code, error.message, detail, { cause: error.cause }) : error);
  }

  #checkRecord(message: Execution | undefined): ExecutionRecord {
    const record = toRecord(message);
    const { caller } = this.context;
    if (record.id !== caller.id) throw brokenReply(`it answered about another execution than ${caller.id}`);
    caller.instanceId ||= record.instanceId;
    return record;
  }

  /**
   * Runs after each change in the unread output. It acknowledges while there is room, and pauses the stream when there
   * is none.
   */
  #updateFlowControl(): void {
    const { output } = this;
    if (this.owner && !this.#manualAck && !output.full) this.#acks.advance(this.#received);
    const overfull = output.heldBytes > this.#maxHeldBytes;
    if (!this.#control || overfull === this.#paused) return;
    this.#paused = overfull;
    if (overfull) this.#control.pause();
    else this.#control.resume();
    this.#pollEndingIfNeeded();
  }

  /**
   * If the application waits for the ending and no stream is being read, the ending has to be fetched in another way.
   */
  #pollEndingIfNeeded(): void {
    if (this.#wanted === "nothing" || this.ending.settled || (this.#streaming && !this.#paused)) return;
    if (this.context.channel.has("records")) this.ending.poll(this.calls, () => this.#wanted === "result");
    else if (!this.#streaming && !this.output.ended) void this.open();
  }

  #stopStreaming(): void {
    this.#streaming?.abort();
    this.#streamingEnded();
  }

  #streamingEnded(): void {
    this.#streaming = undefined;
    this.#registry.streaming.delete(this);
    this.#streamClosed("unary");
  }

  #streamClosed(route: "redialling" | "unary"): void {
    if (this.context.route !== "unary") this.context.route = route;
    this.#control = undefined;
    this.#paused = false;
  }
}
