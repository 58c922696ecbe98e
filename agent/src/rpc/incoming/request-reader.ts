// Turns the bytes of a request into messages, on every wire. It buffers no byte of a message before the call's meter
// has reserved memory for it.
//
// Each message goes through these steps: read its header, reserve its encoded size, collect its body, decompress it,
// measure it, reserve its decoded size, decode it, and hand it to the sink. A step that has to wait returns a promise,
// and the source is paused until that settles. This is how a shortage of memory becomes backpressure on the caller.
import type { DescMessage } from "@bufbuild/protobuf";
import type { LimitValues } from "@guestwire/protocol";
import { MESSAGE_HEADER_BYTES } from "@guestwire/transport/frames";
import { Fault } from "../../fault.ts";
import { type Meter, SMALL_BYTES } from "../metering/meter.ts";
import type { Decompress } from "./compression.ts";
import type { Decoder } from "./decoding.ts";
import { MessageBody } from "./message-body.ts";
import { UnreadBytes } from "./unread-bytes.ts";

/** Memory for a message of unknown length is reserved in steps of this size. */
const STEP_BYTES = 256 * 1024;
/**
 * Decoding may briefly use this much memory without reserving it. That is bounded, because only one message is decoded
 * at a time.
 */
const DECODING_BYTES = 1024 * 1024;
const COMPRESSED = 1;

export interface RequestForm {
  schema: DescMessage;
  decoder: Decoder;
  /** Whether each message has a header with its flags and length. Otherwise the whole request is one message. */
  enveloped: boolean;
  /** Whether the request must be exactly one message, which is then handed over only after the request has ended. */
  single: boolean;
  /**
   * True for frames, whose chunks arrive in a buffer that is reused, and whose source is paused by withholding credit.
   */
  lent: boolean;
  /** The length of a request that is not enveloped, if its headers give one. */
  announcedBytes?: number | undefined;
  decompress?: Decompress | undefined;
}

export interface RequestSink {
  /** Handles one message. If it returns a promise, the message stays charged until that settles. */
  receive(message: unknown): Promise<unknown> | undefined;
  /** If true, reading pauses until each promise from `receive` has settled. */
  pauses: boolean;
  /** Whether the handler only borrows the next message: it keeps none of its bytes after `receive` has finished. */
  borrows(): boolean;
  /** The request has ended after a whole message. */
  ended?(): void;
}

/** The wire that supplies the bytes, by calling the reader's `push` and `end`. */
export interface RequestSource {
  pause(): unknown;
  resume(): unknown;
}

type Step = Promise<unknown> | undefined;

export class RequestReader {
  readonly #unread = new UnreadBytes();
  readonly #header = Buffer.allocUnsafe(MESSAGE_HEADER_BYTES);
  #headerBytes = 0;
  #body: MessageBody | undefined;
  /** The length of the message being read, if it is known. */
  #length: number | undefined;
  #reservedBytes = 0;
  #messages = 0;
  #ended = false;
  #blocked = false;
  #stopped = false;

  /** `onFailure` is called once, for the first error of the request or of `receive`. */
  constructor(
    private readonly source: RequestSource,
    private readonly meter: Meter,
    private readonly limits: LimitValues,
    private readonly form: RequestForm,
    private readonly sink: RequestSink,
    private readonly onFailure: (error: unknown) => void,
  ) {}

  get stopped(): boolean {
    return this.#stopped;
  }

  /** How much of the message that is being read has yet to come. */
  get missingBytes(): number {
    return this.#body && this.#length ? this.#length - this.#body.length - this.#unread.length : 0;
  }

  start(): void {
    this.meter.onStall = (fault) => this.#fail(fault);
    this.meter.call.onClose(() => this.stop());
    this.meter.beginMessage();
    this.#run();
  }

  push(chunk: Buffer): void {
    if (this.#stopped || chunk.length === 0) return;
    this.meter.received(chunk.length, this.form.lent);
    this.#unread.add(chunk);
    this.#run();
    this.#unread.keep();
  }

  /**
   * Call this only when the caller has ended the request normally, and never for a lost connection, because a truncated
   * request must not run.
   */
  end(): void {
    this.#ended = true;
    this.#run();
  }

  /** Drops what has been read of a message, and ignores the rest. */
  stop(): void {
    if (this.#stopped) return;
    this.#stopped = true;
    this.#unread.take(Infinity);
    this.#body = undefined;
    this.meter.dropMessage();
  }

  #fail(error: unknown): void {
    if (this.#stopped) return;
    this.stop();
    this.onFailure(error);
  }

  #run(): void {
    try {
      while (!this.#blocked && !this.#stopped) {
        const step = this.#next();
        if (step === "idle") return;
        if (step) this.#block(step);
      }
      if (this.form.lent) this.meter.checkUnread(this.#unread.length);
    } catch (error) {
      this.#fail(error);
    }
  }

  #block(step: Promise<unknown>): void {
    this.#blocked = true;
    this.source.pause();
    step.then(
      () => {
        this.#blocked = false;
        if (this.#stopped) return;
        this.#run();
        if (!this.#blocked && !this.#stopped) this.source.resume();
      },
      (error) => this.#fail(error),
    );
  }

  /** Takes one step. Returns a promise if that step has to wait, or "idle" if more bytes are needed. */
  #next(): Step | "idle" {
    const { enveloped, single } = this.form;
    const body = this.#body;
    const hasBytes = this.#unread.length > 0;
    if (!body) {
      if (enveloped && hasBytes) return this.#readHeader();
      if (!enveloped && this.#messages === 0) return this.#begin(this.form.announcedBytes);
      if (this.#ended && (this.#messages === 0 || this.#headerBytes > 0)) throw cutShort();
      if (this.#ended) this.sink.ended?.();
      return "idle";
    }
    const whole = body.length === this.#length;
    if (whole && !single) return this.#deliver(body);
    if (whole && hasBytes) throw new Fault("PROTOCOL_ERROR", "the request goes on after its one message");
    if (hasBytes) return this.#readBody(body);
    if (!this.#ended) return "idle";
    if (!whole && this.#length !== undefined) throw cutShort();
    return this.#deliver(body);
  }

  #readHeader(): Step {
    this.meter.beginMessage();
    this.#headerBytes += this.#unread
      .take(MESSAGE_HEADER_BYTES - this.#headerBytes)
      .copy(this.#header, this.#headerBytes);
    if (this.#headerBytes < MESSAGE_HEADER_BYTES) return undefined;
    this.#headerBytes = 0;
    const flags = this.#header[0];
    if (flags !== 0 && !(flags === COMPRESSED && this.form.decompress))
      throw new Fault("PROTOCOL_ERROR", `a request message has the flags ${flags}, and no compression was named`);
    return this.#begin(this.#header.readUInt32BE(1));
  }

  #begin(length: number | undefined): Step {
    this.#length = length;
    this.#reservedBytes = length ?? 0;
    this.meter.checkSize(this.#reservedBytes);
    this.#body = new MessageBody(length, this.limits.maxMessageBytes, this.sink.borrows());
    return this.meter.reserveMessage(this.#reservedBytes, this.form.single ? this.#reservedBytes : Infinity);
  }

  #readBody(body: MessageBody): Step {
    const length = body.length + this.#unread.length;
    if (this.#length === undefined && length > this.#reservedBytes) {
      this.meter.checkSize(length);
      this.#reservedBytes = length <= SMALL_BYTES ? length : Math.min(length + STEP_BYTES, this.limits.maxMessageBytes);
      return this.meter.reserveMessage(this.#reservedBytes, Infinity);
    }
    body.append(this.#unread.take((this.#length ?? Infinity) - body.length));
    return undefined;
  }

  #deliver(body: MessageBody): Step {
    const { decompress, enveloped } = this.form;
    const { bytes } = body;
    const recycle = body.detach();
    this.#body = undefined;
    this.#messages++;
    if (!decompress || bytes.length === 0 || (enveloped && this.#header[0] !== COMPRESSED))
      return this.#decode(bytes, recycle);
    return decompress(bytes, this.meter, this.limits.maxMessageBytes).then((plain) => this.#decode(plain, recycle));
  }

  #decode(bytes: Buffer, recycle: () => void): Step {
    if (this.#stopped) return undefined;
    const { schema, decoder, single } = this.form;
    const { peakBytes, keptBytes, decode } = decoder(schema, bytes, this.limits, this.sink.borrows());
    const needed = peakBytes > bytes.length + DECODING_BYTES ? peakBytes : keptBytes;
    this.meter.shrinkMessage(Math.max(needed, bytes.length));
    const waiting = this.meter.reserveMessage(needed, single ? 0 : Infinity);
    if (!waiting) return this.#handOver(decode(), keptBytes, recycle);
    return waiting.then(() => (this.#stopped ? undefined : this.#handOver(decode(), keptBytes, recycle)));
  }

  /**
   * This is separate from `#decode`, so that the closures that wait for the handler do not keep the encoded bytes
   * alive.
   */
  #handOver(message: unknown, keptBytes: number, recycle: () => void): Step {
    this.meter.shrinkMessage(keptBytes);
    const release = this.meter.handOver();
    const done = (): void => {
      release();
      recycle();
    };
    let handling: Step;
    try {
      handling = this.sink.receive(message);
    } finally {
      if (!handling) done();
    }
    handling?.then(done, (error) => {
      release();
      this.#fail(error);
    });
    return this.sink.pauses ? handling : undefined;
  }
}

function cutShort(): Fault {
  return new Fault("PROTOCOL_ERROR", "the request ended before a whole message");
}
