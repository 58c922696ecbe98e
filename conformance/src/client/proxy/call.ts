import type { Duplex } from "node:stream";
import type { MessageInitShape } from "@bufbuild/protobuf";
import type { ErrorDetailSchema, History } from "@guestwire/protocol";

/** A client's call that the proxy holds, on either wire. */
export interface ProxiedCall {
  /** Such as "Exec". */
  method: string;
  /** Set if it came in frames. */
  frames?: { number: number; history: History | undefined };
  /** The first message of the request. Await it before the call is passed on. */
  firstMessage(): Promise<Uint8Array>;
  /** Passes the call on, and its reply back. Resolves when the reply has ended. */
  forward(): Promise<void>;
  /** As `forward`, with each message of a successful reply replaced by those that `change` makes of it. */
  forwardChanged(change: (message: Uint8Array) => Uint8Array[]): Promise<void>;
  /** Passes the request on, even if its caller has left by now. Resolves at the reply's first byte, and drops it all. */
  forwardAndDropReply(): Promise<void>;
  /** Passes a streaming call on, and ends it with success after the first message that holds `text`. */
  forwardUntil(text: string): Promise<void>;
  /** Gives the call up, with RESET or RST_STREAM, and leaves its connection open. */
  reset(): void;
  /** Answers with these very bytes, and with success. */
  answer(body: Uint8Array): void;
  /** Answers a unary call with an error. `status` is an RPC status, such as "not_found". */
  refuse(status: string, detail: RefusalDetail): void;
  /** Keeps the call away from the backend, so that the case can play the backend's part one message at a time. */
  serve(): ServedCall;
}

export type RefusalDetail = MessageInitShape<typeof ErrorDetailSchema> | undefined;

export interface ServedCall {
  /** The messages of the request, as they arrive. */
  requests: AsyncIterable<Uint8Array>;
  /** Sends one message of the answer. */
  send(message: Uint8Array): Promise<void>;
  /** Sends only the first half of a message. Resolves once the client has read those bytes from its socket. */
  sendHalf(message: Uint8Array): Promise<void>;
  /** Ends the call: with an error if `status` is given, and otherwise with success. */
  end(status?: string, detail?: RefusalDetail): void;
}

/** The half of the proxy that speaks one wire, to the client and to the backend. */
export interface WireProxy {
  accept(socket: Duplex): void;
  close(): Promise<void>;
}
