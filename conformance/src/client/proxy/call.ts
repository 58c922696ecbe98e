import type { Duplex } from "node:stream";
import type { MessageInitShape } from "@bufbuild/protobuf";
import type { ErrorDetailSchema, History } from "@guestwire/protocol";

/**
 * A client's call, intercepted by the proxy on either wire. The case decides its fate by calling one of these methods.
 */
export interface ProxiedCall {
  /** The method's name, such as "Exec". */
  method: string;
  /** Set if the call came in frames. */
  frames?: { number: number; history: History | undefined };
  /** The first message of the request. Await it before the call is passed on. */
  firstMessage(): Promise<Uint8Array>;
  /** Passes the call on, and its reply back. Resolves when the reply has ended. */
  forward(): Promise<void>;
  /** Like `forward`, but replaces each message of a successful reply with the messages that `change` returns for it. */
  forwardChanged(change: (message: Uint8Array) => Uint8Array[]): Promise<void>;
  /**
   * Simulates a lost reply. It forwards the request, even if the client has left by now, and discards the whole reply.
   * Resolves when the reply's first byte arrives.
   */
  forwardAndDropReply(): Promise<void>;
  /** Passes a streaming call on, and ends it with success after the first message that holds `text`. */
  forwardUntil(text: string): Promise<void>;
  /** Aborts the call with RESET or RST_STREAM, and leaves its connection open. */
  reset(): void;
  /** Answers successfully with exactly these bytes, which need not be a valid message. */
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

/** The part of the proxy that handles one wire format, towards both the client and the backend. */
export interface WireProxy {
  accept(socket: Duplex): void;
  close(): Promise<void>;
}
