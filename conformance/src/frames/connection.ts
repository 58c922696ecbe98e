// A low-level connection in frames, for cases that must control every frame. It serves as either end. It answers PING
// and checks the other side against the rules, but sends whatever it is told to, valid or not.
import type { Duplex } from "node:stream";
import type { Tap } from "../journal/frames.ts";
import { Failure, ProtocolViolation } from "../run/assertions.ts";
import { CREDIT, DATA, END, frame, HEADER_BYTES, MAX_PAYLOAD_BYTES, PING, PONG, RESET } from "./bytes.ts";
import { type CallConnection, RawCall } from "./call.ts";

const OF_A_CALL: number[] = [DATA, END, RESET, CREDIT];

export class RawConnection implements CallConnection {
  /** Gets the frames that are not about an open call: GREETING, OPEN and unknown ones. */
  onFrame: (type: number, number: number, payload: Buffer) => void = () => {};
  /** The rule that the other side has broken, which ends the connection. */
  violation: ProtocolViolation | undefined;
  closed = false;
  /** Receives a copy of every byte in both directions, for the journal. */
  tap: Tap | undefined;
  /** How many PING frames the other side has sent. */
  pings = 0;
  readonly #socket: Duplex;
  readonly #calls = new Map<number, RawCall>();
  readonly #waiters = new Set<() => void>();
  #unparsed: Buffer = Buffer.alloc(0);
  #heldBack: Uint8Array[] | undefined;
  #pongs = 0;

  constructor(socket: Duplex) {
    this.#socket = socket;
    for (const event of ["error", "end", "close"]) socket.on(event, () => this.close());
    socket.on("data", (chunk: Buffer) => this.#read(chunk)).resume();
  }

  /** Sends all of `bytes` in a single write. */
  send(...bytes: Uint8Array[]): void {
    if (this.#heldBack) this.#heldBack.push(...bytes);
    else if (!this.closed) this.#write(Buffer.concat(bytes));
  }

  /**
   * Sends `bytes` one at a time, with `pause` after each. Other frames, such as a PONG, are held back until the end, so
   * that they do not land in the middle.
   */
  async trickle(bytes: Buffer, pause: () => Promise<void>): Promise<void> {
    const heldBack: Uint8Array[] = [];
    this.#heldBack = heldBack;
    for (const byte of bytes) {
      if (!this.closed) this.#write(Buffer.of(byte));
      await pause();
    }
    this.#heldBack = undefined;
    this.send(...heldBack);
  }

  /** Begins to keep track of a call, with the credit that each side has for it. This sends nothing. */
  track(number: number, credit: { send: number; receive: number }): RawCall {
    const call = new RawCall(this, number, credit);
    this.#calls.set(number, call);
    return call;
  }

  /** Later frames for the call are ignored. */
  forget(call: RawCall): void {
    this.#calls.delete(call.number);
    this.#changed();
  }

  get openCalls(): number {
    return this.#calls.size;
  }

  /** Resolves once `holds` returns a truthy value. Rejects if the connection ends first. */
  until(holds: () => unknown): Promise<void> {
    return new Promise((resolve, reject) => {
      const check = (): void => {
        if (this.violation) reject(this.violation);
        else if (holds()) resolve();
        else if (this.closed) reject(new Failure("the connection", "it to stay open", "its end"));
        else return;
        this.#waiters.delete(check);
      };
      this.#waiters.add(check);
      check();
    });
  }

  /** Sends a PING and waits for the PONG, which proves that the other side has read every earlier frame. */
  ping(bytes = frame(PING, 0)): Promise<void> {
    const earlier = this.#pongs;
    this.send(bytes);
    return this.until(() => this.#pongs > earlier);
  }

  violate(what: string, wanted: string, actual: string): void {
    this.violation ??= new ProtocolViolation(what, wanted, actual);
    this.close();
  }

  close(): void {
    this.closed = true;
    this.#socket.destroy();
    this.tap?.closed();
    this.#changed();
  }

  #changed(): void {
    for (const check of this.#waiters) check();
  }

  #write(bytes: Buffer): void {
    this.tap?.sent(bytes);
    this.#socket.write(bytes);
  }

  #read(chunk: Buffer): void {
    this.tap?.received(chunk);
    let bytes = Buffer.concat([this.#unparsed, chunk]);
    while (bytes.length >= HEADER_BYTES && !this.closed) {
      const length = bytes.readUIntBE(0, 3);
      if (length > MAX_PAYLOAD_BYTES) this.violate("a payload", `at most ${MAX_PAYLOAD_BYTES} bytes`, String(length));
      if (bytes.length < HEADER_BYTES + length) break;
      this.#receive(bytes.readUInt8(3), bytes.readUInt32BE(5), bytes.subarray(HEADER_BYTES, HEADER_BYTES + length));
      bytes = bytes.subarray(HEADER_BYTES + length);
    }
    this.#unparsed = bytes;
    this.#changed();
  }

  #receive(type: number, number: number, payload: Buffer): void {
    try {
      if (type === PING) this.pings++;
      if (type === PING) this.send(frame(PONG, 0));
      else if (type === PONG) this.#pongs++;
      else if (number !== 0 && OF_A_CALL.includes(type)) this.#calls.get(number)?.receive(type, payload);
      else this.onFrame(type, number, payload);
    } catch (error) {
      this.violate(`the payload of a frame of type ${type}`, "a message of frames.proto", String(error));
    }
  }
}
