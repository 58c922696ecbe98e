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
import { feed } from "./feed.ts";
import type { HeldOutput } from "./held-output.ts";
import { Input } from "./input.ts";
import { FULL_BYTES, Output } from "./output.ts";
import { Receipt } from "./receipt.ts";
import type { AttachControl, Seat } from "./seat.ts";
import { Tail } from "./tail.ts";

// What an owner may hold on top of a window: a full buffer for each stream, and what the pipes held at the exit.
const OWNER_SLACK_BYTES = 4 * FULL_BYTES;

export interface Following {
  id: string;
  instanceId: string;
  /** Empty for an observer. */
  ownerKey: string;
  cursor: number;
  manualAck: boolean;
  takeover?: boolean;
  /** `cursor` comes from output that was received. */
  resumes?: boolean;
  /** For an execution that this handle starts. */
  start?: Start;
}

/** What a client keeps of its followers, so that it can end them well. */
export interface Followers {
  /** Those with an open stream. */
  readonly live: Set<Follower>;
  readonly held: HeldOutput;
  readonly inputs: DetachedInputs;
}

/**
 * Follows one execution. An owner's stream is open from first to last and is always read: what holds the
 * program back is acknowledgement. An observer has none, so its stream is opened when output is asked for, and
 * is paused while that goes unread.
 */
export class Follower {
  readonly seat: Seat;
  readonly ending: Ending;
  readonly input: Input;
  readonly receipt: Receipt;
  readonly output = new Output(() => this.#regulate());
  readonly #following: Following;
  readonly #acks: Acks;
  readonly #tail = new Tail();
  readonly #maxWeight: number;
  readonly #followers: Followers;
  #manualAck: boolean;
  #received: number;
  #screenCursor = 0;
  #feed: AbortController | undefined;
  #control: AttachControl | undefined;
  #paused = false;
  #wanted: "nothing" | "exit" | "result" = "nothing";

  constructor(channel: Channel, following: Following, followers: Followers) {
    const { id, instanceId, ownerKey } = following;
    this.seat = { channel, caller: { id, instanceId, ownerKey, ownerEpoch: 0 }, route: "unary" };
    this.ending = new Ending((record) => {
      following.start?.ended(record);
      this.receipt.finished(record);
    });
    this.input = new Input(this.seat);
    this.#following = following;
    this.#acks = new Acks(this.seat);
    this.receipt = new Receipt(this.seat, this.#acks, followers.held, following.manualAck);
    this.#manualAck = following.manualAck;
    this.#followers = followers;
    this.#received = following.cursor;
    const windowBytes = Math.min(channel.limit("windowBytes"), DEFAULT_LIMITS.maxRetainBytes);
    this.#maxWeight = ownerKey ? windowBytes + OWNER_SLACK_BYTES : 2 * FULL_BYTES;
  }

  get owner(): boolean {
    return this.seat.caller.ownerKey !== "";
  }

  /** Whether this handle started the execution and still owns it. */
  get responsible(): boolean {
    return this.owner && this.#following.start !== undefined;
  }

  get calls(): ExecutionCalls {
    return new ExecutionCalls(this.seat.channel, this.seat.caller.instanceId);
  }

  /** Opens the stream, with a start if one is given, and resolves at its first record. */
  open(start?: SpawnInit): Promise<void> {
    const { channel, caller } = this.seat;
    const opened = new Deferred<void>();
    const retries = (start && this.#following.start?.retries) || new Retries(channel);
    const abort = new AbortController();
    let first = true;
    const request = (): MessageInitShape<typeof StreamRequestSchema> => {
      const { id, ...identity } = caller;
      const position = { cursor: BigInt(this.#received), ackMode: this.owner ? AckMode.MANUAL : undefined };
      if (first && start) return { execution: { case: "start", value: { ...start, ...caller } }, ...position };
      const takeover = first && !retries.inDoubt && this.#following.takeover;
      const resumes = this.#following.resumes || this.#received > this.#following.cursor;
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
      opened: (control: AttachControl, duplex: boolean) => this.#sink(control, duplex, retries, abort.signal, began),
      closed: () => abort.signal.aborted || this.#streamClosed("redialling"),
    };
    this.#feed = abort;
    this.#followers.live.add(this);
    feed(channel, reader, retries, abort.signal).catch(async (error) => {
      if (!abort.signal.aborted) await this.#failed(error);
      opened.reject(error);
    });
    return opened.promise;
  }

  /** Takes a record that came by a unary call, in place of opening the stream. */
  adopt(message: Execution | undefined): void {
    const record = this.#identify(message);
    this.input.update(message?.input);
    this.ending.learn(record);
  }

  /** Puts `screen` in place of the output before its cursor, whether that has arrived yet or not. */
  beginWith(screen: OutputChunk): void {
    if (screen.cursor < this.#following.cursor) throw brokenReply("its screen is older than an earlier one");
    this.#screenCursor = screen.cursor;
    this.output.beginWith(screen);
  }

  wantOutput(): void {
    if (!this.#feed && !this.output.ended && !this.output.unwanted) void this.open();
  }

  /** Nobody is reading for now. An observer's stream would only keep the process alive. */
  idle(): void {
    if (!this.owner) this.#stopFeed();
    this.#watchIfBlind();
  }

  want(what: "exit" | "result"): void {
    if (this.#wanted !== "result") this.#wanted = what;
    this.receipt.resultAsked();
    this.#watchIfBlind();
  }

  acknowledge(cursor: number): void {
    const last = Math.max(this.#received, this.#screenCursor);
    if (!Number.isInteger(cursor) || cursor < 0 || cursor > last) {
      throw invalid("cursor", `is ${cursor}: give an event's cursor, from 0 to ${last}`);
    }
    this.#acks.advance(cursor);
    this.receipt.confirmIfReceived();
  }

  /** Nobody will read the output, so all of it is acknowledged as it comes. */
  discardOutput(): void {
    this.#manualAck = false;
    this.output.drop("stdout");
    this.output.drop("stderr");
    this.receipt.resultAsked();
  }

  async detach(): Promise<void> {
    const { channel, caller } = this.seat;
    // First, since a redial after the detach would be refused as a replaced owner's.
    this.#stopFeed();
    this.output.end();
    await this.input.flush();
    const detached = new Deferred<void>();
    if (this.input.closing) {
      // The caller has given all of the input, so the rest of it follows once there is no owner.
      this.input.holdFor(detached.promise);
      this.#followers.inputs.add(caller.id, this.input);
    } else {
      const message = `this handle of ${caller.id} was detached`;
      this.input.fail(new VMError("INVALID_STATE", message, { executionId: caller.id }));
    }
    try {
      const request = { ...caller, cursor: BigInt(this.#acks.cursor), detach: true };
      if (this.owner) await channel.call(ProcessService.method.ack, request);
      this.receipt.giveUp();
      caller.ownerKey = "";
      caller.ownerEpoch = 0;
      this.#following.start?.forget();
    } finally {
      detached.resolve();
      this.#watchIfBlind();
    }
  }

  /** Ends everything with `error`, after sending the acknowledgements that are due. */
  close(error: unknown): void {
    this.#stopFeed();
    if (this.ending.record) this.#acks.finish(this.ending.record.acknowledged);
    this.output.end(error);
    this.input.fail(error);
    this.ending.fail(error);
  }

  #sink(control: AttachControl, duplex: boolean, retries: Retries, stop: AbortSignal, began: () => void): EventSink {
    const inputBefore = this.input.position;
    let open = false;
    const output = (event: OutputEvent): void => {
      if (!open) throw brokenReply("its stream did not begin with the record");
      if (stop.aborted) return;
      checkFollows(this.#received, event);
      this.#received = event.cursor;
      this.#tail.add(event);
      retries.progress();
      // A terminal has no stderr to take a newer backend's stream, so there that is reported as missing.
      const unreadable = event.stream === "stderr" && this.ending.record.terminal !== null;
      this.output.push(unreadable ? gapInPlaceOf(event) : event);
      this.#regulate();
    };
    const event: EventSink["event"] = (kind) => {
      if (stop.aborted || kind.case === "heartbeat" || kind.case === undefined) return;
      if (open === (kind.case === "record")) throw brokenReply("its stream must have one record, at the beginning");
      if (kind.case === "record") {
        this.#begin(kind.value, inputBefore, control, duplex);
        open = true;
        began();
      } else if (kind.case === "gap") output(outputGap(kind.value));
      else if (kind.case === "exit") this.#exited(toExit(kind.value.exit));
      else if (kind.case === "input") this.input.update(kind.value);
      else this.#end(kind.value);
      if (this.input.position > inputBefore) retries.progress();
    };
    return { output, event };
  }

  /** An exit of an unknown kind is null, and is reported with the final record. */
  #exited(exit: ProcessExit | null): void {
    if (exit) this.ending.exit.resolve(exit);
  }

  #begin(message: Execution, inputBefore: number, control: AttachControl, duplex: boolean): void {
    const record = this.#identify(message);
    const { input } = record;
    if (!isFinal(record) && input && !input.closed && input.offset + Number(input.ended) < inputBefore) {
      const problem = `the guest has forgotten input that ${record.id} was given; was it restored from a snapshot?`;
      throw new VMError("INTERRUPTED", problem, { executionId: record.id, started: "yes" });
    }
    if (this.owner) this.seat.caller.ownerEpoch ||= record.ownerEpoch;
    this.#control = control;
    this.seat.route = duplex ? control : "unary";
    this.input.restart(message.input);
    this.#acks.resend(record.acknowledged);
    this.ending.learn(record);
    this.#regulate();
  }

  #end(message: Execution): void {
    const record = toRecord(message);
    if (!isFinal(record)) throw brokenReply(`its stream ended while the status was ${record.status}`);
    if (record.outputBytes > this.#received) {
      throw brokenReply(`its stream ended at cursor ${this.#received} of ${record.outputBytes}`);
    }
    this.#leave();
    this.input.update(message.input && { ...message.input, closed: true });
    if (!this.#manualAck) this.#acks.cursor = this.#received;
    this.#acks.finish(record.acknowledged);
    this.output.end(record.status === "interrupted" ? errorOfNoExit(record) : undefined);
    this.ending.learn(record);
    this.receipt.streamEnded(record);
  }

  async #failed(error: unknown): Promise<void> {
    const { id } = this.seat.caller;
    // A restarted agent has lost the output but may have kept the record, whose status is the better answer.
    if (hasCode(error, "INTERRUPTED") && this.ending.record) {
      const record = await this.calls.get(id).catch(() => undefined);
      if (record && isFinal(record)) this.ending.learn(record);
    }
    const known = error instanceof VMError && this.ending.record && !error.detail.executionId;
    const detail = known && ({ ...error.detail, executionId: id, started: "yes" } as const);
    // What was acknowledged on the stream is sent no more: the backend is gone, or has another owner.
    this.#acks.cursor = 0;
    if (hasCode(error, "ALREADY_ATTACHED", "ABORTED")) this.receipt.giveUp();
    this.close(detail ? new VMError(error.code, error.message, detail, { cause: error.cause }) : error);
  }

  #identify(message: Execution | undefined): ExecutionRecord {
    const record = toRecord(message);
    const { caller } = this.seat;
    if (record.id !== caller.id) throw brokenReply(`it answered about another execution than ${caller.id}`);
    caller.instanceId ||= record.instanceId;
    return record;
  }

  #regulate(): void {
    const { output } = this;
    if (this.owner && !this.#manualAck && !output.full) this.#acks.advance(this.#received);
    const overfull = output.weight > this.#maxWeight;
    if (!this.#control || overfull === this.#paused) return;
    this.#paused = overfull;
    if (overfull) this.#control.pause();
    else this.#control.resume();
    this.#watchIfBlind();
  }

  #watchIfBlind(): void {
    if (this.#wanted === "nothing" || this.ending.settled || (this.#feed && !this.#paused)) return;
    if (this.seat.channel.has("records")) this.ending.watch(this.calls, () => this.#wanted === "result");
    else if (!this.#feed && !this.output.ended) void this.open();
  }

  #stopFeed(): void {
    this.#feed?.abort();
    this.#leave();
  }

  #leave(): void {
    this.#feed = undefined;
    this.#followers.live.delete(this);
    this.#streamClosed("unary");
  }

  #streamClosed(route: "redialling" | "unary"): void {
    if (this.seat.route !== "unary") this.seat.route = route;
    this.#control = undefined;
    this.#paused = false;
  }
}
