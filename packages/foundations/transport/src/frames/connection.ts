// One end of a connection that speaks frames, the wire format that proto/guestwire/v1/frames.proto describes. The
// client and the agent both use this class.
//
// Many calls share the connection, and each has a number. Incoming bytes go through a `FrameReader`, and each frame is
// passed to its `FrameCall` at once. The connection is always read, because each call's credit bounds what the peer may
// send. Outgoing frames are pulled: a call only announces that it has something to send, and the `FrameWriter` asks for
// its frames when the socket can take a write.

import type { Duplex } from "node:stream";
import { FrameType } from "@guestwire/protocol";
import { LendingSocket } from "../lending-socket.ts";
import { type CallHandler, FrameCall } from "./call.ts";
import { FrameError, MAX_OPEN_BYTES, MAX_PAYLOAD_BYTES } from "./format.ts";
import { FrameReader } from "./reader.ts";
import { type Batch, FrameWriter, type WriteMemory } from "./writer.ts";

/** The bound on queued RESET frames. A peer that keeps opening calls without reading their resets is disconnected. */
const MAX_UNSENT_RESETS = 65_536;

type PingCallback = (error: Error | null) => void;

export interface FrameConnectionOptions {
  /** On a backend: called when the peer opens a call. It must respond with `add` or `refuse`. */
  onOpen?(number: number, payload: Buffer): void;
  /** On a client: called when the backend sends another GREETING. */
  onGreeting?(payload: Buffer): void;
  /**
   * On a client: called when the backend has shown that it received the OPEN of this call, and so of all earlier calls.
   */
  onArrived?(number: number): void;
  /** On a client: called at the first DATA frame, which shows that the backend has accepted a call. */
  onFirstData?(): void;
  /** Called after each read from the connection. */
  onRead?(bytes: number): void;
  memory?: WriteMemory;
}

/** A connection after both sides have agreed to speak frames. */
export class FrameConnection {
  /** Why the connection has ended. */
  failure: Error | undefined;
  readonly #connection: Duplex;
  readonly #options: FrameConnectionOptions;
  readonly #writer: FrameWriter;
  readonly #reader: FrameReader;
  readonly #calls = new Map<number, FrameCall>();
  #lastNumber = 0;
  #lastArrived = 0;
  #hadData = false;
  #greeting: Uint8Array | undefined;
  readonly #resets: number[] = [];
  #owesPong = false;
  /**
   * Only one PING is outstanding at a time. `#pinged` holds the callbacks that wait for it, and `#unpinged` those that
   * wait for the next.
   */
  #pinged: PingCallback[] | undefined;
  #unpinged: PingCallback[] = [];

  constructor(connection: Duplex, options: FrameConnectionOptions = {}) {
    this.#connection = connection;
    this.#options = options;
    this.#writer = new FrameWriter(connection, this, options.memory);
    this.#reader = new FrameReader(
      {
        data: (number, bytes) => this.#receiveData(number, bytes),
        frame: (type, number, payload) => this.#receive(type, number, payload),
      },
      options.onOpen ? MAX_OPEN_BYTES : MAX_PAYLOAD_BYTES,
    );
    if (connection instanceof LendingSocket) connection.borrower = this.#read;
    connection.on("error", (error) => this.destroy(error));
    connection.on("end", () => this.destroy());
    connection.on("close", () => this.destroy());
    connection.on("data", this.#read).resume();
  }

  get destroyed(): boolean {
    return this.failure !== undefined;
  }

  get openCalls(): number {
    return this.#calls.size;
  }

  get lastOpenCall(): FrameCall | undefined {
    return this.#calls.get(this.#lastNumber) ?? [...this.#calls.values()].at(-1);
  }

  /** On a backend: sends a GREETING, ahead of all frames that have not yet been copied for sending. */
  greet(payload: Uint8Array): void {
    this.#greeting = payload;
    this.#writer.wake();
  }

  /** On a client: opens a call. The connection must not have failed, and it has numbers for only 2^32 - 1 calls. */
  open(payload: Uint8Array, handler: CallHandler, credit: { send: number; receive: number }): FrameCall {
    const call = this.add(++this.#lastNumber, handler, credit);
    call.opening = payload;
    call.wake();
    return call;
  }

  add(number: number, handler: CallHandler, credit: { send: number; receive: number }): FrameCall {
    const call = new FrameCall(number, handler, this.#writer, credit);
    this.#calls.set(number, call);
    return call;
  }

  /** Forgets a call that the backend has ended. Its handler is not called again. */
  remove(call: FrameCall): void {
    call.close();
    this.#calls.delete(call.number);
  }

  /** Forgets a call, and sends a RESET unless the call's OPEN was never sent. Its handler is not called again. */
  reset(call: FrameCall): void {
    if (!this.#calls.has(call.number)) return;
    this.remove(call);
    if (!call.opening) this.refuse(call.number);
  }

  /** Sends a RESET. */
  refuse(number: number): void {
    if (this.#resets.push(number) > MAX_UNSENT_RESETS) this.destroy(new FrameError("the other side does not read"));
    else this.#writer.wake();
  }

  /**
   * Sends a PING. Calls `answered` once the peer has received everything that was copied for sending before, or with an
   * error if the connection ends first.
   */
  ping(answered: PingCallback): void {
    this.#unpinged.push(answered);
    this.#writer.wake();
  }

  /**
   * On a client: sends a PING, whose PONG proves that the calls opened so far have arrived, even if none has been
   * answered yet.
   */
  probe(): void {
    if (this.#pinged || this.#unpinged.length > 0) return;
    let lastSent = 0;
    for (const call of this.#calls.values()) if (!call.opening) lastSent = call.number;
    this.ping((error) => error || this.#noteArrived(lastSent));
  }

  /** Closes the connection once everything that has been copied for sending is written. */
  end(): void {
    // Deferred, because this may be called while the writer is filling a batch.
    setImmediate(() => this.#connection.end(() => this.destroy()));
  }

  destroy(reason = new Error("the connection was closed")): void {
    if (this.failure) return;
    this.failure = reason;
    this.#connection.destroy();
    for (const call of this.#calls.values()) {
      this.remove(call);
      call.handler.lost(reason);
    }
    for (const answered of [...(this.#pinged ?? []), ...this.#unpinged]) answered(reason);
  }

  /** Called by the writer. Adds the frames that belong to no open call. */
  fill(batch: Batch): boolean {
    if (this.#greeting) batch.add(FrameType.GREETING, 0, this.#greeting);
    this.#greeting = undefined;
    if (this.#owesPong) batch.add(FrameType.PONG, 0);
    this.#owesPong = false;
    if (!this.#pinged && this.#unpinged.length > 0) {
      this.#pinged = this.#unpinged;
      this.#unpinged = [];
      batch.add(FrameType.PING, 0);
    }
    while (this.#resets.length > 0 && batch.room > 0) batch.add(FrameType.RESET, this.#resets.pop() as number);
    return this.#resets.length > 0;
  }

  readonly #read = (bytes: Buffer): void => {
    if (this.failure) return;
    this.#options.onRead?.(bytes.length);
    try {
      this.#reader.push(bytes);
    } catch (error) {
      if (!(error instanceof FrameError)) throw error;
      this.destroy(error);
    }
  };

  #noteArrived(number: number): void {
    if (number <= this.#lastArrived) return;
    this.#lastArrived = number;
    this.#options.onArrived?.(number);
  }

  #receiveData(number: number, bytes: Buffer): void {
    const call = this.#calls.get(number);
    if (!call) return;
    this.#noteArrived(number);
    if (!this.#hadData) this.#options.onFirstData?.();
    this.#hadData = true;
    call.receiveData(bytes);
  }

  #receive(type: FrameType, number: number, payload: Buffer): void {
    if (this.failure) return;
    const call = this.#calls.get(number);
    if (call) this.#noteArrived(number);
    if (type === FrameType.GREETING && number === 0) {
      this.#options.onGreeting?.(payload);
    } else if (type === FrameType.OPEN) {
      if (!this.#options.onOpen || number <= this.#lastNumber) throw new FrameError(`call ${number} cannot be opened`);
      this.#lastNumber = number;
      this.#options.onOpen(number, payload);
    } else if (type === FrameType.END) {
      call?.handler.end(payload);
    } else if (type === FrameType.CREDIT) {
      call?.receiveCreditFrame(payload);
    } else if (type === FrameType.RESET && call) {
      this.remove(call);
      call.handler.lost(undefined);
    } else if (type === FrameType.PING) {
      this.#owesPong = true;
      this.#writer.wake();
    } else if (type === FrameType.PONG) {
      const answered = this.#pinged ?? [];
      this.#pinged = undefined;
      if (this.#unpinged.length > 0) this.#writer.wake();
      for (const each of answered) each(null);
    }
  }
}
