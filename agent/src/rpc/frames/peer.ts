import type { Duplex } from "node:stream";
import { create, fromBinary, toBinary } from "@bufbuild/protobuf";
import { widenUnixSocket } from "@guestwire/linux";
import { GreetingSchema, type Open, OpenSchema } from "@guestwire/protocol";
import { FrameConnection, FrameError, REQUEST_WINDOW_BYTES } from "@guestwire/transport/frames";
import type { NamedConnection } from "../../snapshots/connection-table.ts";
import { refuseToken } from "../../system/token.ts";
import { ArrivalConfirmer } from "../arrivals.ts";
import type { Client, Dispatcher } from "../dispatcher.ts";
import { watchLiveness } from "../liveness.ts";
import { Charge } from "../metering/charges.ts";
import { FramesCall } from "./call.ts";
import { Receipts } from "./receipts.ts";

/**
 * A socket's send buffer is enlarged only after this many large writes, because the larger buffer costs kernel memory.
 */
const WRITES_UNTIL_WIDENED = 32;

/** The agent's side of one connection that speaks frames. */
export class FramesPeer {
  readonly frames: FrameConnection;
  readonly confirmer: ArrivalConfirmer;
  readonly receipts: Receipts;
  readonly #named: NamedConnection | undefined;
  #closing = false;
  #lastOpen: { payload: Buffer; open: Open } | undefined;

  constructor(
    connection: Duplex,
    readonly client: Client,
    readonly dispatcher: Dispatcher,
  ) {
    const { charges } = dispatcher.meters;
    const { agent } = dispatcher;
    this.#named = agent.private ? undefined : agent.restores.connections.add();
    connection.once("close", () => this.#named?.close());
    const largeWrite = new Charge();
    let largeWrites = 0;
    this.frames = new FrameConnection(connection, {
      onOpen: (number, payload) => this.#open(number, this.#decode(payload)),
      memory: {
        reserve: (bytes) => {
          if (!charges.raiseIfPlentiful(largeWrite, bytes)) return false;
          // If the socket's buffer is smaller than a write, the two sides wait for each other at every write.
          if (++largeWrites === WRITES_UNTIL_WIDENED) widenUnixSocket(connection, 2 * bytes);
          return true;
        },
        release: () => charges.set(largeWrite, 0),
      },
    });
    this.greet();
    this.receipts = new Receipts(this.frames);
    this.confirmer = new ArrivalConfirmer(this.frames);
    watchLiveness(this.frames, connection, client, dispatcher);
  }

  /** Sends a GREETING. This is done when the connection opens, and again whenever the instance id changes. */
  greet(): void {
    const { agent, limits } = this.dispatcher;
    const greeting = create(GreetingSchema, {
      maxCalls: limits.maxStreams,
      credit: REQUEST_WINDOW_BYTES,
      instanceId: agent.engine.instanceId,
      connectionName: this.#named?.name,
    });
    this.frames.greet(toBinary(GreetingSchema, greeting));
  }

  /** Ends the connection once no call is open. */
  closeWhenIdle(): void {
    this.#closing = true;
    this.noteCallEnded();
  }

  noteCallEnded(): void {
    if (this.#closing && this.frames.openCalls === 0) this.frames.end();
  }

  /** Decodes an OPEN frame. The last result is cached, because most OPEN frames are identical to the one before. */
  #decode(payload: Buffer): Open {
    if (!this.#lastOpen?.payload.equals(payload)) {
      // The payload's buffer will be reused, and the `bytes` fields of the decoded message are views into it, so copy
      // it.
      const copy = Buffer.from(payload);
      this.#lastOpen = { payload: copy, open: decodeOpen(copy) };
    }
    return this.#lastOpen.open;
  }

  #open(number: number, open: Open): void {
    const { management, restores } = this.dispatcher.agent;
    this.#named?.noteCall(number);
    if (open.history && !refuseToken(management.tokenDigest, open.authorization)) restores.checkHistory(open.history);
    if (this.frames.openCalls >= this.dispatcher.limits.maxStreams) this.frames.refuse(number);
    else FramesCall.serve(this, number, open);
  }
}

function decodeOpen(payload: Buffer): Open {
  try {
    return fromBinary(OpenSchema, payload, { readUnknownFields: false });
  } catch {
    throw new FrameError("an OPEN frame holds no Open");
  }
}
