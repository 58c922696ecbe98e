// The objects that the application gets from `spawn`, `attach` and `terminal`. They adapt a `RemoteExecution` to the
// public API.
import { ProcessService } from "@guestwire/protocol";
import type { Child, ExecutionHandle, Signal, Terminal } from "../api/handles.ts";
import type {
  CancelOptions,
  KillOptions,
  LinesOptions,
  ReadSettings,
  ReadyOptions,
  WaitForOutputOptions,
} from "../api/options.ts";
import type { GuestPort } from "../api/ports.ts";
import type { ExecutionRecord, OutputEvent, OutputGap, ProcessExit } from "../api/records.ts";
import { checkedMethods } from "../arguments/checks.ts";
import { checkedExecutions, linesOptions, READY_METHODS } from "../arguments/vm.ts";
import { whole } from "../convert/numbers.ts";
import { isFinal } from "../convert/records.ts";
import { choice, toBytes } from "../convert/requests.ts";
import { VMError } from "../error.ts";
import { listening, printing, waitUntilReady } from "../ready.ts";
import { ignoreIfGone } from "../starts.ts";
import { optional } from "../waiting.ts";
import { LineBuffer, readLines } from "./lines.ts";
import { type StreamName, skippedGaps } from "./output.ts";
import type { RemoteExecution } from "./remote-execution.ts";

const STREAMS = { stdout: "stdout", stderr: "stderr" } as const;
const MAX_LINE_LENGTH = 16 * 1024 * 1024;

type Waits = Pick<ExecutionHandle, "waitForPort" | "waitForOutput">;

export interface HandleSettings extends Pick<ReadSettings, "onGap"> {
  readOnly?: boolean;
  /**
   * The application asked for whatever history is kept, so output that was dropped before that is not reported as a
   * gap.
   */
  fromHistory?: boolean;
}

class Handle implements ExecutionHandle {
  readonly id: string;
  protected readonly remote: RemoteExecution;
  protected readonly settings: HandleSettings;
  readonly #toldGaps = new WeakSet<OutputGap>();

  constructor(remote: RemoteExecution, settings: HandleSettings) {
    this.id = remote.context.caller.id;
    this.remote = remote;
    this.settings = settings;
  }

  get pid(): number | null {
    return this.record.pid;
  }

  get ownerKey(): string | null {
    return this.remote.context.caller.ownerKey || null;
  }

  get record(): ExecutionRecord {
    return this.remote.ending.record;
  }

  get exit(): Promise<ProcessExit> {
    this.remote.want("exit");
    return this.remote.ending.exit.promise;
  }

  get result(): Promise<ExecutionRecord> {
    this.remote.want("result");
    return this.remote.ending.result.promise;
  }

  events(): AsyncIterableIterator<OutputEvent> {
    return this.iterate(undefined, (event) => event);
  }

  waitForPort(port: GuestPort, options?: ReadyOptions): Promise<void> {
    return this.#waits().waitForPort(port, options);
  }

  waitForOutput(pattern: string | RegExp, options?: WaitForOutputOptions): Promise<string> {
    return this.#waits().waitForOutput(pattern, options);
  }

  ack(cursor: number): void {
    this.remote.acknowledge(cursor);
  }

  kill(signal?: Signal, options?: KillOptions): Promise<boolean> {
    return checkedExecutions(this.remote.calls).kill(this.id, signal, options);
  }

  async cancel(options?: CancelOptions): Promise<ExecutionRecord> {
    const record = await checkedExecutions(this.remote.calls).cancel(this.id, options);
    this.remote.ending.updateRecord(record);
    if (isFinal(record)) this.remote.confirmation.resultAsked();
    return record;
  }

  detach(): Promise<void> {
    return this.remote.detach();
  }

  async [Symbol.asyncDispose](): Promise<void> {
    const { remote, record } = this;
    if (!remote.startedAndOwned) return this.detach().catch(ignoreIfGone);
    remote.discardOutput();
    if (!isFinal(record) || record.hasSurvivors) await this.cancel().catch(ignoreIfGone);
  }

  #waits(): Waits {
    const { context } = this.remote;
    const waits: Waits = {
      waitForPort: async (port, options) =>
        void (await waitUntilReady(context, listening(context.channel, port), options)),
      waitForOutput: async (pattern, options) => waitUntilReady(context, printing(pattern), options),
    };
    return checkedMethods(waits, READY_METHODS);
  }

  /**
   * This is not a generator, because the `return` of a generator would wait behind a `next` that no output ever
   * answers.
   */
  protected iterate<T>(
    stream: StreamName | undefined,
    pick: (event: OutputEvent) => T | undefined,
    { bypassesOther = false } = {},
  ): Required<Pick<AsyncIterator<T, undefined>, "next" | "return">> & AsyncIterableIterator<T> {
    const { remote } = this;
    let left = false;
    let removeReader: (() => void) | undefined;
    const iterator = {
      next: async (): Promise<IteratorResult<T, undefined>> => {
        while (!left) {
          removeReader ??= remote.output.addReader(stream, bypassesOther);
          const event = remote.output.take(stream);
          if (event === null) break;
          const value = event && pick(event);
          if (value) return { value, done: false };
          if (event) continue;
          remote.wantOutput();
          await remote.output.changed();
        }
        return { value: undefined, done: true };
      },
      return: async (): Promise<IteratorResult<T, undefined>> => {
        if (!left) removeReader?.();
        left = true;
        remote.idle();
        remote.output.wake();
        return { value: undefined, done: true };
      },
      [Symbol.asyncIterator]: () => iterator,
    };
    return iterator;
  }

  /** The bytes of an event. A gap is passed to `onGap` if there is one, and is otherwise thrown as an error. */
  protected bytesOf(event: OutputEvent): Uint8Array | undefined {
    if (event.stream !== "gap") return event.bytes;
    const { missingBytes, cursor, sizeUnknown } = event;
    const { onGap, fromHistory } = this.settings;
    if (onGap && !this.#toldGaps.has(event)) onGap(event);
    this.#toldGaps.add(event);
    if (onGap || (fromHistory && cursor === missingBytes && !sizeUnknown)) return undefined;
    const detail = { executionId: this.id, started: "yes", missingBytes, cursor } as const;
    if (sizeUnknown) {
      const message = `the agent ended while ${this.id} was running, and an unknown amount of its output is lost`;
      throw new VMError("INTERRUPTED", message, detail);
    }
    if (skippedGaps.has(event)) {
      const message = `${missingBytes} bytes of a stream of ${this.id} were dropped while only the other was read by line: read both at once, or pass onGap`;
      throw new VMError("EXPIRED", message, detail);
    }
    const message =
      `${missingBytes} bytes of the output of ${this.id}, before cursor ${cursor}, are no longer kept: ` +
      "pass onGap or use events() to read on past a gap, or raise retainBytes";
    throw new VMError("EXPIRED", message, detail);
  }

  protected checkWritable(): void {
    if (!this.settings.readOnly) return;
    throw new VMError("INVALID_STATE", `${this.id} was attached read-only`, { executionId: this.id });
  }

  protected send(data: Uint8Array | string): Promise<void> {
    this.checkWritable();
    return this.remote.input.write(toBytes("input", data));
  }
}

/** The web streams are made at their first use, since they cost more than all the rest of a start. */
export class ChildHandle extends Handle implements Child {
  #stdin: WritableStream<Uint8Array | string> | undefined;
  #stdout: ReadableStream<Uint8Array> | undefined;
  #stderr: ReadableStream<Uint8Array> | undefined;
  #lineBuffers: Record<StreamName, LineBuffer> | undefined;

  get stdin(): WritableStream<Uint8Array | string> {
    const close = async (): Promise<void> => {
      this.checkWritable();
      await this.remote.input.end();
    };
    // An abort ends the input too, as when the writer of a pipe dies.
    this.#stdin ??= new WritableStream({
      write: (data) => this.send(data),
      close,
      abort: () => void optional(close()),
    });
    return this.#stdin;
  }

  get stdout(): ReadableStream<Uint8Array> {
    this.#stdout ??= this.#readable("stdout");
    return this.#stdout;
  }

  get stderr(): ReadableStream<Uint8Array> {
    this.#stderr ??= this.#readable("stderr");
    return this.#stderr;
  }

  lines(options: LinesOptions = {}): AsyncIterableIterator<string> {
    linesOptions(options, "options");
    const stream = choice("stream", options.stream, STREAMS);
    const maxLength = whole("maxLineLength", options.maxLineLength ?? MAX_LINE_LENGTH);
    this.#lineBuffers ??= { stdout: new LineBuffer(), stderr: new LineBuffer() };
    const buffers = this.#lineBuffers;
    const read = stream ? [buffers[stream]] : Object.values(buffers);
    // An event is stored in the same step that takes it from the queue, so leaving the loop in between loses nothing.
    const store = (event: OutputEvent): true => {
      if (event.stream === "gap") for (const buffer of read) buffer.breakOff();
      else buffers[event.stream].add(event.bytes);
      this.bytesOf(event);
      return true;
    };
    return readLines(read, this.iterate(stream, store, { bypassesOther: true }), maxLength);
  }

  #readable(stream: StreamName): ReadableStream<Uint8Array> {
    const { remote } = this;
    const chunks = this.iterate(stream, (event) => this.bytesOf(event));
    let dropped = false;
    const drop = (): void => {
      dropped = true;
      remote.output.drop(stream);
      if (remote.output.unwanted) remote.idle();
    };
    const pull = (controller: ReadableStreamDefaultController<Uint8Array>): Promise<void> =>
      chunks.next().then(
        ({ done, value }) => {
          if (!done) controller.enqueue(value);
          else if (!dropped) controller.close();
        },
        (error) => {
          // A failed stream can no longer be read or cancelled, and must not block the other.
          drop();
          throw error;
        },
      );
    return new ReadableStream({ pull, cancel: drop }, { highWaterMark: 0 });
  }
}

export class TerminalHandle extends Handle implements Terminal {
  #resized: Promise<unknown> = Promise.resolve();
  #size: { cols: number; rows: number } | undefined;

  constructor(remote: RemoteExecution, settings: HandleSettings) {
    super(remote, settings);
    remote.output.drop("stderr");
  }

  [Symbol.asyncIterator](): AsyncIterator<Uint8Array> {
    return this.iterate("stdout", (event) => this.bytesOf(event));
  }

  write(data: Uint8Array | string): Promise<void> {
    return optional((async () => this.send(data))());
  }

  resize(cols: number, rows: number): Promise<void> {
    return optional(this.#resize(cols, rows));
  }

  close(): Promise<void> {
    return optional(this.settings.readOnly ? this.detach() : this.#hangUp());
  }

  // Resizes are sent one at a time, so that the last size wins. Later input waits for them, since that input may make
  // the program ask for its size.
  async #resize(cols: number, rows: number): Promise<void> {
    this.checkWritable();
    const { channel, caller } = this.remote.context;
    const size = { cols: whole("cols", cols ?? Number.NaN), rows: whole("rows", rows ?? Number.NaN) };
    this.#size = size;
    const send = (): unknown =>
      this.#size === size && channel.call(ProcessService.method.resize, { ...caller, ...size });
    this.#resized = this.#resized.then(send, send);
    this.remote.input.holdFor(this.#resized);
    await this.#resized;
  }

  async #hangUp(): Promise<void> {
    const { context, input } = this.remote;
    if (isFinal(this.record)) return;
    await input.flush();
    await context.channel.call(ProcessService.method.writeInput, { ...context.caller, hangUp: true, waitMs: 0 });
  }
}
