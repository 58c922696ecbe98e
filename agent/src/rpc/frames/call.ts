import { create, type DescMessage, type MessageInitShape, toBinary } from "@bufbuild/protobuf";
import { EndSchema, type Open } from "@guestwire/protocol";
import {
  type CallHandler,
  type FrameCall,
  type FrameConnection,
  lengthOf,
  messageHeader,
  type Outgoing,
  REQUEST_WINDOW_BYTES,
} from "@guestwire/transport/frames";
import type { Reply } from "../answers/answer.ts";
import type { OutputPiece } from "../answers/pieces.ts";
import { binaryPieces, OUTPUT_OVERHEAD_BYTES, outputEventPieces } from "../answers/pieces.ts";
import type { ArrivalConfirmer } from "../arrivals.ts";
import type { Client, Dispatcher } from "../dispatcher.ts";
import { RpcStatus } from "../errors.ts";
import { binaryDecoder } from "../incoming/binary.ts";
import type { RequestReader, RequestSource } from "../incoming/request-reader.ts";
import type { ServedCall } from "../served-call.ts";
import type { Receipts } from "./receipts.ts";

/** The memory charged for one call's objects and a small answer. */
const CALL_BYTES = 10 * 1024;
/**
 * The least output that is taken for an event. A call without credit keeps a copy of this much, so that it can continue
 * as soon as any credit arrives.
 */
const MIN_OUTPUT_BYTES = 1024;
const FORM = { decoder: binaryDecoder, enveloped: true, lent: true };
const SUCCESS: Outgoing = { end: new Uint8Array(0) };

/** The parts of a connection that its calls use. */
export interface CallConnection {
  readonly client: Client;
  readonly dispatcher: Dispatcher;
  readonly frames: FrameConnection;
  readonly confirmer: ArrivalConfirmer;
  readonly receipts: Receipts;
  noteCallEnded(): void;
}

/** The agent's side of one call in frames. It connects the transport's `FrameCall` to a `ServedCall`. */
export class FramesCall implements CallHandler, RequestSource {
  #call!: FrameCall;
  #request: RequestReader | undefined;
  #paused = false;
  #requestEnded = false;

  static serve(peer: CallConnection, number: number, open: Open): void {
    const { dispatcher, frames } = peer;
    const served = dispatcher.begin(peer.client, {
      route: dispatcher.routeAt(open.path),
      authorization: open.authorization,
      wireBytes: CALL_BYTES,
      hangUp: () => frames.reset(handler.#call),
    });
    if (!served) return void frames.refuse(number);
    const handler: FramesCall = new FramesCall(peer, served);
    const call = frames.add(number, handler, { send: open.credit, receive: REQUEST_WINDOW_BYTES });
    handler.#call = call;
    peer.receipts.callOpened();
    served.onWake = () => call.wake();
    served.onExpire = () => call.dropData();
    served.meter.onClose(() => peer.noteCallEnded());
    if (open.timeoutMs !== undefined) served.setDeadline(Number(open.timeoutMs));
    handler.#request = served.read(handler, FORM);
    if (!handler.#request) call.wake();
  }

  private constructor(
    private readonly peer: CallConnection,
    private readonly served: ServedCall,
  ) {}

  data(bytes: Buffer): void {
    if (this.#requestEnded) return;
    this.#request?.push(bytes);
    this.#renewCredit();
  }

  end(): void {
    if (this.#requestEnded) return;
    this.#requestEnded = true;
    this.#request?.end();
  }

  lost(): void {
    this.served.meter.close();
  }

  pause(): void {
    this.#paused = true;
  }

  resume(): void {
    this.#paused = false;
    this.#renewCredit();
  }

  next(roomBytes: number): Outgoing | undefined {
    const reply = this.served.next(Math.max(roomBytes - OUTPUT_OVERHEAD_BYTES, MIN_OUTPUT_BYTES));
    if (reply === undefined) return undefined;
    if (reply === "end") return SUCCESS;
    if (reply instanceof RpcStatus) return { end: encodeEnd(reply) };
    return { data: "output" in reply ? encodeOutput(reply.output, roomBytes) : this.#encode(reply) };
  }

  sent(bytes: number): void {
    this.served.meter.written(bytes);
  }

  endSent(): void {
    const { meter, succeeded } = this.served;
    if (succeeded && meter.call.onArrived) this.peer.confirmer.add(meter.call.onArrived);
    this.peer.frames.remove(this.#call);
    meter.close();
  }

  #encode({ message, fields }: Exclude<Reply, { output: OutputPiece }>): Uint8Array[] {
    const schema = this.served.route?.method.output as DescMessage;
    const head = toBinary(schema, create(schema, message as MessageInitShape<DescMessage>));
    this.served.encoded(head.length);
    const pieces = binaryPieces(schema, head, fields);
    return [messageHeader(lengthOf(pieces)), ...pieces];
  }

  /**
   * Grants credit for the rest of the message that is being read, whose memory is already reserved. A bidirectional
   * stream also gets one window beyond that.
   */
  #renewCredit(): void {
    const request = this.#request;
    if (!request || request.stopped || this.#paused || this.#requestEnded) return;
    const { receiveCredit } = this.#call;
    const { route, meter } = this.served;
    if (route?.method.methodKind !== "bidi_streaming") {
      if (request.missingBytes > receiveCredit) this.#call.grant(request.missingBytes - receiveCredit);
      return;
    }
    const windowBytes = Math.max(REQUEST_WINDOW_BYTES, meter.call.prepaidBytes?.() ?? 0);
    const lackingBytes = request.missingBytes + windowBytes - receiveCredit;
    // Each CREDIT frame wakes the caller, so credit is granted only in large steps.
    if (lackingBytes >= windowBytes / 2) this.#call.grant(lackingBytes);
  }
}

function encodeOutput(output: OutputPiece, roomBytes: number): Uint8Array[] {
  const event = outputEventPieces(output);
  const pieces = [messageHeader(lengthOf(event)), ...event];
  // An event that cannot be sent at once is copied, because the log may reuse the memory behind its views.
  return output.bytes + OUTPUT_OVERHEAD_BYTES <= roomBytes ? pieces : [Buffer.concat(pieces)];
}

function encodeEnd({ code, message, detail }: RpcStatus): Uint8Array {
  return toBinary(EndSchema, create(EndSchema, { status: code, message, detail }));
}
