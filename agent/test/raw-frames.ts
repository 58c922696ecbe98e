// Makes calls in frames without a client library, so that a test can leave one half sent or unread.
import type { Socket } from "node:net";
import { Writable } from "node:stream";
import { create, fromBinary, toBinary } from "@bufbuild/protobuf";
import { type End, EndSchema, GreetingSchema, OpenSchema } from "@guestwire/protocol";
import { FRAMES_OFFER, type FrameCall, FrameConnection } from "@guestwire/transport/frames";

/** An answer gets this much credit until it is read, as it does by default in HTTP/2. */
const FIRST_CREDIT = 65_535;
const AMPLE_CREDIT = 2 ** 30;

export interface RawFramesCall {
  request: Writable;
  /** Resolves once any of the answer has come, or the call is over. */
  begun: Promise<unknown>;
  /** Reads the whole answer. If the result has no `end`, the call was cut off. */
  read(): Promise<{ body: Buffer; end?: End }>;
  reset(): void;
}

export class RawFrames {
  readonly #greeted: Promise<{ frames: FrameConnection; credit: number; maxCalls: number } | undefined>;
  readonly #heldBack: (() => void)[] = [];
  #answerCredit = FIRST_CREDIT;

  constructor(private readonly socket: Socket) {
    socket.write(FRAMES_OFFER);
    this.#greeted = new Promise((resolve) => {
      socket.on("close", () => resolve(undefined));
      socket.once("data", (bytes: Buffer) => {
        const { credit, maxCalls } = fromBinary(GreetingSchema, bytes.subarray(9, 9 + bytes.readUIntBE(0, 3)));
        resolve({ frames: new FrameConnection(socket), credit, maxCalls });
      });
    });
  }

  get closed(): boolean {
    return this.socket.destroyed;
  }

  /** Gives the agent unlimited flow-control credit, and then stops reading the connection. */
  async suspend(): Promise<void> {
    await this.#greeted;
    this.#answerCredit = AMPLE_CREDIT;
    this.socket.pause();
  }

  open(open: object): RawFramesCall {
    let call: FrameCall | undefined;
    let reset = (): void => {};
    let reading = false;
    let over = false;
    const received: Buffer[] = [];
    const [begun, begin] = signal<void>();
    const [ended, end] = signal<End | undefined>();
    /** The request's next piece, with its callback. `sending` is the callback of the piece that is being sent now. */
    let waiting: [bytes: Buffer | undefined, done: () => void] | undefined;
    let sending: (() => void) | undefined;
    const send = (bytes: Buffer | undefined, done: () => void): void => {
      if (over) done();
      else waiting = [bytes, done];
      call?.wake();
    };
    const finish = (how?: End): void => {
      over = true;
      sending?.();
      waiting?.[1]();
      begin();
      end(how);
      this.#heldBack.shift()?.();
    };
    const start = async (): Promise<void> => {
      const greeted = await this.#greeted;
      if (!greeted || greeted.frames.destroyed) return finish();
      const { frames, credit, maxCalls } = greeted;
      if (frames.openCalls >= maxCalls) return void this.#heldBack.push(start);
      const receive = reading ? AMPLE_CREDIT : this.#answerCredit;
      const handler = {
        data: (bytes) => begin(void received.push(Buffer.from(bytes))),
        end: (payload) => {
          frames.remove(opened);
          finish(fromBinary(EndSchema, Buffer.from(payload)));
        },
        lost: () => finish(),
        next: () => {
          const sent = sending;
          sending = undefined;
          sent?.();
          if (!waiting) return undefined;
          const [bytes, done] = waiting;
          [waiting, sending] = [undefined, done];
          return bytes ? { data: [bytes] } : { end: Buffer.alloc(0) };
        },
      };
      const payload = toBinary(OpenSchema, create(OpenSchema, { credit: receive, ...open }));
      const opened = frames.open(payload, handler, { send: credit, receive });
      call = opened;
      reset = () => frames.reset(opened);
    };
    void start();
    return {
      request: new Writable({ write: (bytes, _, done) => send(bytes, done), final: (done) => send(undefined, done) }),
      begun,
      read: async () => {
        reading = true;
        call?.grant(AMPLE_CREDIT);
        const how = await ended;
        return { body: Buffer.concat(received), end: how };
      },
      reset: () => reset(),
    };
  }
}

function signal<T>(): [Promise<T>, (value: T) => void] {
  let resolve!: (value: T) => void;
  return [new Promise<T>((settle) => (resolve = settle)), resolve];
}
