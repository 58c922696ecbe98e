// The pass-through: a reverse proxy that carries one call to a guest's agent and its answer back, with backpressure in
// both directions. The caller may speak HTTP/1.1 or HTTP/2; the connection to the guest is always HTTP/2.
//
// Bodies are copied as bytes, with two exceptions that concern the capabilities in withheld.ts. A request that starts a
// program is read first, and refused if it requires one of them. The answer to Info is edited to leave them out.
//
// A body that is cut short on one side must never end normally on the other, where it would be taken as complete.
import { once } from "node:events";
import type { ServerResponse } from "node:http";
import type { ClientHttp2Stream, IncomingHttpHeaders, OutgoingHttpHeaders } from "node:http2";
import type { Readable, Writable } from "node:stream";
import { VMError } from "@guestwire/client";
import { SystemService } from "@guestwire/protocol";
import type { Guest } from "../guests/guest.ts";
import { closeSignal } from "../http/event-stream.ts";
import type { Incoming, Outgoing } from "../http/server.ts";
import { methodAt, namesCapabilities, pathOf } from "./methods.ts";
import { type Wire, wireOf } from "./wire.ts";
import { checkMethod, checkStart, editInfo, withheldOver } from "./withheld.ts";

const INFO = pathOf(SystemService.method.info);
const METHOD = /^\/[\w.]+\/\w+$/;
/**
 * The only headers that are forwarded, in either direction. This keeps the caller's token and cookies from the guest,
 * and keeps the guest from sending a browser a redirect, a cookie or a CORS header.
 */
const FORWARDED_HEADERS = /^(content-(type|length|encoding)|accept-encoding|(connect|grpc|trailer)-[\w-]+)$/;
/** The most that is buffered of a start request, or of an answer to Info. A larger start is forwarded unchecked. */
const MAX_READ_BYTES = 1024 * 1024;
/** How long a guest has to close a call that it has answered. */
const FINISH_WAIT_MS = 5000;

export async function relayCall(guest: Guest, method: string, request: Incoming, response: Outgoing): Promise<void> {
  const wire = wireOf(request.headers["content-type"]);
  if (request.method !== "POST" || !METHOD.test(method) || !wire) {
    const message = "this is a guest's Connect API: POST application/json or application/proto to /SERVICE/METHOD";
    throw new VMError("INVALID_ARGUMENT", message);
  }
  const callerGone = closeSignal(response);
  const withheld = withheldOver(request.httpVersionMajor);
  checkMethod(withheld, method, wire);
  const described = methodAt(method);
  const isStart = described !== undefined && namesCapabilities(described);
  const early = isStart ? await readUpTo(request, callerGone) : { bytes: Buffer.alloc(0), whole: false };
  if (callerGone.aborted) return;
  if (isStart && early.whole) checkStart(withheld, described, wire, early.bytes);

  const call = new GuestCall(
    guest,
    await open(guest, method, requestHeaders(guest, method, wire, request), callerGone),
  );
  callerGone.addEventListener("abort", () => call.drop(request));
  if (callerGone.aborted) return call.drop(request);
  call.send(early.bytes, request);

  const head = await call.head();
  guest.scheduleFollowUp();
  const answerWire = wireOf(head["content-type"]);
  const headers: OutgoingHttpHeaders = { ...forwardedHeaders(head), "x-accel-buffering": "no" };
  if (!answerWire) headers["content-type"] = "text/plain";
  const body: Writable = response;
  const begin = (): void => {
    response.statusCode = Number(head[":status"]);
    for (const [name, value] of Object.entries(headers)) if (value !== undefined) response.setHeader(name, value);
    // If the headers are not sent until `end`, they close the stream and no trailers can follow. That is right only for
    // gRPC's trailers-only answer, whose status is in the headers.
    if (!head["grpc-status"]) (response as ServerResponse).writeHead(response.statusCode);
  };
  if (method === INFO && Number(head[":status"]) === 200 && answerWire) {
    const { bytes, whole } = await readUpTo(call.stream, call.closed);
    if (!whole) throw call.failure("its answer to Info was too long, or cut short");
    const edited = editInfo(withheld, answerWire, bytes);
    delete headers["content-length"];
    begin();
    if (edited.length > 0) body.write(edited);
  } else {
    begin();
    call.stream.pipe(body, { end: false });
  }
  await call.ended();
  response.addTrailers(call.trailers);
  body.end();
}

/** One call on a guest's connection. */
class GuestCall {
  readonly closed: AbortSignal;
  trailers: OutgoingHttpHeaders = {};
  #whole = false;

  constructor(
    private readonly guest: Guest,
    readonly stream: ClientHttp2Stream,
  ) {
    const closed = new AbortController();
    this.closed = closed.signal;
    stream.on("error", () => {}).once("close", () => closed.abort());
    // The stream may have closed already, while the caller was awaiting it.
    if (stream.destroyed) closed.abort();
    stream.once("trailers", (trailers) => {
      this.trailers = forwardedHeaders(trailers);
    });
    // Node emits "end" for a stream that was reset, too.
    stream.once("end", () => {
      this.#whole = !stream.rstCode && !stream.destroyed;
    });
  }

  send(early: Buffer, request: Incoming): void {
    // An aborted request also emits "end", and must not reach the guest as a complete one.
    const end = (): unknown => request.aborted || this.stream.end(() => this.guest.scheduleFollowUp());
    if (early.length > 0) this.stream.write(early);
    if (request.readableEnded) end();
    else request.once("end", end).pipe(this.stream, { end: false });
  }

  async head(): Promise<IncomingHttpHeaders> {
    const [head] = await once(this.stream, "response", { signal: this.closed }).catch(() => {
      throw this.failure("it did not answer");
    });
    // Pausing first keeps this listener from starting the flow before the body has somewhere to go.
    this.stream.pause().on("data", () => this.guest.passThrough.notifyResponseByteRead(this.stream));
    return head;
  }

  async ended(): Promise<void> {
    if (!this.stream.readableEnded) await once(this.stream, "end", { signal: this.closed }).catch(() => {});
    if (!this.#whole) throw this.failure("its answer was cut short");
  }

  /**
   * Ends the call once the caller has disconnected or has its whole answer. An answered call gets time to close
   * normally, because an agent counts stream resets against the connection.
   */
  drop(request: Readable): void {
    const cancel = (): void => this.guest.passThrough.cancel(this.stream);
    request.unpipe(this.stream).resume();
    if (this.closed.aborted) return;
    if (this.#whole) {
      const timer = setTimeout(cancel, FINISH_WAIT_MS);
      this.stream.once("close", () => clearTimeout(timer)).end();
    } else cancel();
  }

  failure(otherwise: string): VMError {
    const reason = this.guest.passThrough.failureOf(this.stream)?.message ?? otherwise;
    return new VMError("UNAVAILABLE", `the gateway lost its call to guest ${this.guest.entry.name}: ${reason}`);
  }
}

function requestHeaders({ entry }: Guest, method: string, wire: Wire, request: Incoming): OutgoingHttpHeaders {
  // The answer to Info is edited, so it must not be compressed.
  const wanted = ([name]: [string, unknown]): boolean => method !== INFO || !name.endsWith("accept-encoding");
  return {
    ...Object.fromEntries(Object.entries(forwardedHeaders(request.headers)).filter(wanted)),
    ...(entry.token && { authorization: `Bearer ${entry.token}` }),
    ...(wire.protocol === "grpc" && { te: "trailers" }),
  };
}

function forwardedHeaders(headers: IncomingHttpHeaders): OutgoingHttpHeaders {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => FORWARDED_HEADERS.test(name)));
}

function open(guest: Guest, method: string, headers: OutgoingHttpHeaders, signal: AbortSignal) {
  const { authority, baseUrl } = guest.passThrough;
  // The signal cancels only the dial. A call that is under way is cancelled through `passThrough.cancel`.
  return guest.passThrough
    .request("POST", baseUrl.slice(authority.length) + method, headers, { signal })
    .catch((cause) => {
      const message = `guest ${guest.entry.name} is down: ${cause?.message}`;
      throw new VMError("UNAVAILABLE", message, { started: "no" }, { cause });
    });
}

/** Reads until the stream ends, the signal fires or MAX_READ_BYTES is exceeded, and leaves the stream paused. */
function readUpTo(source: Readable, signal: AbortSignal): Promise<{ bytes: Buffer; whole: boolean }> {
  return new Promise((resolve) => {
    const parts: Buffer[] = [];
    let size = 0;
    const stop = (): void => {
      source.off("data", take).off("end", stop).pause();
      signal.removeEventListener("abort", stop);
      resolve({ bytes: Buffer.concat(parts.splice(0)), whole: source.readableEnded });
    };
    const take = (part: Buffer): void => {
      parts.push(part);
      size += part.length;
      if (size > MAX_READ_BYTES) stop();
    };
    signal.addEventListener("abort", stop);
    source.on("data", take).once("end", stop).resume();
    if (signal.aborted || source.readableEnded) stop();
  });
}
