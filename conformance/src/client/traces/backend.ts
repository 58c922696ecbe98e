// The backend that a client meets in a trace. It runs no program and knows no rule: it queues the client's requests for
// the trace to check, and sends what the trace tells it to. It answers only Info, Ack and Confirm by itself.
import { EventEmitter, once } from "node:events";
import { fromBinary, toBinary } from "@bufbuild/protobuf";
import {
  AttachRequestSchema,
  ErrorDetailSchema,
  errorCodes,
  InfoResponseSchema,
  RPC_STATUS,
} from "@guestwire/protocol";
import type { ServedCall } from "../proxy/call.ts";
import type { CallProxy, ProxiedCall } from "../proxy/index.ts";
import { BACKGROUND_METHODS, METHODS, methodOf } from "./format.ts";
import { type Fields, fromMessage, toMessage } from "./values.ts";

const DEFAULT_INFO = {
  protocolRevision: 3,
  instanceId: "A",
  firstInstanceId: "A",
  capabilities: ["exec", "attach", "confirm", "detach", "records", "resume"],
  limits: {},
};
/** The request that each kind of message in an Attach call stands for. */
const METHOD_IN_ATTACH = { open: "Stream", input: "WriteInput", ack: "Ack", resize: "Resize" } as const;

export interface Request {
  method: string;
  fields: Fields;
  call: ServedCall;
  /** The request is a message of an Attach call, and not a call of its own. */
  inAttach: boolean;
}

export class ScriptedBackend {
  /** Every request so far, but for Info. */
  readonly received: Request[] = [];
  /** A call of one of these methods makes the backend cut the connection. */
  cutEvery: string[] = [];
  readonly #proxy: CallProxy;
  readonly #arrivals = new EventEmitter();
  /** The requests that no step has taken yet, oldest first. */
  #queue: Request[] = [];
  #info: Fields = DEFAULT_INFO;

  constructor(proxy: CallProxy) {
    this.#proxy = proxy;
    proxy.onCall = (call) => this.#serve(call);
  }

  /** The requests that no step has taken, and that a client may not send unasked. */
  get unexpected(): Request[] {
    return this.#queue.filter(({ method }) => !BACKGROUND_METHODS.includes(method));
  }

  changeInfo(fields: Fields): void {
    this.#info = { ...this.#info, ...fields };
  }

  /** Removes the oldest request of `method` from the queue, and waits for one if there is none. */
  async take(method: string, signal: AbortSignal): Promise<Request> {
    for (;;) {
      const [request] = this.#queue.filter((each) => each.method === method);
      this.#queue = this.#queue.filter((each) => each !== request);
      if (request) return request;
      await once(this.#arrivals, "request", { signal });
    }
  }

  /** Sends one message. A unary call ends with it, and a stream ends with its `end` event. */
  async answer({ method, call, inAttach }: Request, fields: Fields, half: boolean): Promise<void> {
    // In an Attach call a write is answered by an `input` event, which has the same JSON as a WriteInputResponse.
    const { output, methodKind } = methodOf(inAttach ? "Stream" : method);
    const message = toBinary(output, toMessage(output, fields));
    if (half) return call.sendHalf(message);
    await call.send(message);
    if (methodKind === "unary" || "end" in fields) call.end();
  }

  /** Without a `status`, an error has the one that rule 2.1 gives its code. With neither, the call ends with success. */
  end({ call }: Request, status: string | undefined, error: Fields | undefined): void {
    const detail = error && toMessage(ErrorDetailSchema, error);
    call.end(status ?? (detail && RPC_STATUS[errorCodes.name(detail.code) ?? "INTERNAL"]), detail);
  }

  /** Acknowledgements and confirmations that no step has taken count as lost with the connection. */
  cut(): void {
    this.#queue = this.unexpected;
    this.#proxy.cut();
  }

  async #serve(proxied: ProxiedCall): Promise<void> {
    const call = proxied.serve();
    const inAttach = proxied.method === "Attach";
    for await (const bytes of call.requests) {
      const request = { ...decode(proxied.method, bytes), call, inAttach };
      if (this.cutEvery.includes(request.method)) return this.cut();
      if (request.method === "Info") {
        await call.send(toBinary(InfoResponseSchema, toMessage(InfoResponseSchema, this.#info)));
        return call.end();
      }
      if (BACKGROUND_METHODS.includes(proxied.method)) await this.answer(request, {}, false);
      this.received.push(request);
      this.#queue.push(request);
      this.#arrivals.emit("request");
    }
  }
}

function decode(method: string, bytes: Uint8Array): Pick<Request, "method" | "fields"> {
  if (method === "Attach") {
    const { kind } = fromBinary(AttachRequestSchema, bytes);
    if (!kind.case) return { method, fields: {} };
    const name = METHOD_IN_ATTACH[kind.case];
    return { method: name, fields: fromMessage(methodOf(name).input, kind.value) };
  }
  const input = METHODS.get(method)?.input;
  return { method, fields: input ? fromMessage(input, fromBinary(input, bytes)) : {} };
}
