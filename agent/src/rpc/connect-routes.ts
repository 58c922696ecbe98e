// Each kind of route as an implementation for Connect, which pulls the messages of an answer.
import type { JsonValue } from "@bufbuild/protobuf";
import { Code, ConnectError } from "@connectrpc/connect";
import { errorFromJson } from "@connectrpc/connect/protocol-connect";
import type { Budget } from "../engine/budget.ts";
import type { Reader } from "../engine/reader.ts";
import { Fault } from "../fault.ts";
import { toWireError } from "./errors.ts";
import type { RequestSink } from "./incoming/request-reader.ts";
import type { Meter } from "./metering/meter.ts";
import { type LargeFields, splitData } from "./pieced-answer.ts";
import { toEvent } from "./responses.ts";
import type { Route } from "./route.ts";
import { answerUnary, type UnaryAnswer } from "./unary-answer.ts";

/** An event of this size is covered by its call's overhead. A larger one is sent only while memory is plentiful. */
const SMALL_EVENT_BYTES = 4 * 1024;
const LARGE_EVENT_BYTES = 64 * 1024;
/** Connect keeps an event as a message, encoded and in its envelope, until it takes the next. */
const EVENT_COPIES = 4;

/** One call on its way through Connect. */
export interface ConnectCall {
  readonly meter: Meter;
  /** Begins to read the request. */
  read(sink: RequestSink): void;
  /** Its deadline has passed. */
  expired: boolean;
  /** Connect has been given the whole of a successful answer. */
  succeeded: boolean;
  /** A unary call's answer. */
  answer?: UnaryAnswer | undefined;
  /** What was left out of the stream's message that Connect is writing. */
  fields?: LargeFields | undefined;
}

export function implement(route: Route, call: ConnectCall, budget: Budget): Promise<object> | AsyncIterable<object> {
  if (route.kind === "unary") return serveUnary(route, call);
  return route.kind === "stream" ? serveStream(route, call) : serveEvents(route, call, budget);
}

async function serveUnary(route: Route & { kind: "unary" }, call: ConnectCall): Promise<object> {
  const { meter } = call;
  try {
    const answer = await new Promise<UnaryAnswer>((resolve, reject) => {
      if (meter.refusal) throw meter.refusal;
      meter.call.onClose(() => reject(ended(call)));
      const receive = (request: unknown): Promise<void> => answerUnary(route, request, meter).then(resolve);
      call.read({ receive, pauses: false, borrows: () => route.borrows === true, fail: reject });
    });
    const { message } = answer;
    call.answer = { ...answer, message: {} };
    call.succeeded = true;
    // The answer has been passed on, and the promise above lives as long as the call.
    answer.message = {};
    return message;
  } catch (error) {
    throw toConnectError(error);
  }
}

async function* serveEvents(
  route: Route & { kind: "events" },
  call: ConnectCall,
  budget: Budget,
): AsyncIterable<object> {
  const { meter } = call;
  if (meter.refusal) throw failure(call, meter.refusal);
  const events = route.open(meter.call);
  try {
    // Reading goes on after the reader is there, so that no acknowledgement waits behind output.
    const reader = await new Promise<Reader>((resolve, reject) => {
      let opening: Promise<Reader> | undefined;
      meter.call.onClose(() => reject(ended(call)));
      call.read({
        receive: (message) => {
          const opened = events.receive(message);
          opening ??= opened;
          return opened?.then(resolve);
        },
        pauses: false,
        borrows: () => opening !== undefined,
        fail: (error) => (opening ? opening.then((each) => each.fail(error), reject) : reject(error)),
      });
    });
    meter.call.onClose(() => reader.onWake());
    while (!reader.ended) {
      if (meter.call.closed) throw ended(call);
      const large = reader.backlog > SMALL_EVENT_BYTES && budget.canGrow(EVENT_COPIES * LARGE_EVENT_BYTES);
      const event = reader.next(large ? LARGE_EVENT_BYTES : SMALL_EVENT_BYTES);
      if (event) {
        meter.holdFrame(large && event.kind === "output" ? EVENT_COPIES * event.bytes : 0);
        if (reader.ended) meter.awaitStreamReading();
        yield toEvent(event);
      } else {
        await new Promise<void>((resolve) => {
          reader.onWake = resolve;
        });
      }
    }
    call.succeeded = true;
  } catch (error) {
    throw failure(call, events.explain(error));
  }
}

async function* serveStream(route: Route & { kind: "stream" }, call: ConnectCall): AsyncIterable<object> {
  const { meter } = call;
  if (meter.refusal) throw failure(call, meter.refusal);
  const left = new Fault("ABORTED", "the caller left");
  const queue: { message: object; resolve(): void; reject(error: Fault): void }[] = [];
  let ending: { error?: unknown } | undefined;
  let wake = (): void => {};
  const end = (error?: unknown): void => {
    ending ??= { error };
    wake();
  };
  const served = route.open(
    meter.call,
    (message) =>
      new Promise((resolve, reject) => {
        if (ending) return reject(left);
        queue.push({ message, resolve, reject });
        wake();
      }),
  );
  served.done.then(() => end(), end);
  meter.call.onClose(() => {
    end(ended(call));
    for (const { reject } of queue.splice(0)) reject(left);
  });
  call.read({
    receive: (message) => {
      if (route.givesWay) meter.awaitStreamReading();
      return served.receive(message);
    },
    ended: () => served.ended?.(),
    pauses: true,
    borrows: () => route.borrows === true,
    fail: end,
  });

  while (queue[0] || !ending) {
    const next = queue[0];
    if (next) {
      const { message, fields } = splitData(next.message);
      call.fields = fields;
      yield message;
      queue.shift()?.resolve();
    } else {
      await new Promise<void>((resolve) => {
        wake = resolve;
      });
    }
  }
  if (ending.error !== undefined) throw failure(call, ending.error);
  call.succeeded = true;
}

/** Why a call has closed before its answer. */
function ended({ expired }: ConnectCall): ConnectError {
  return expired
    ? new ConnectError("the operation timed out", Code.DeadlineExceeded)
    : new ConnectError("the caller left", Code.Canceled);
}

/** The error that ends a stream, after which only the caller's reading is left. */
function failure({ meter }: ConnectCall, error: unknown): ConnectError {
  meter.awaitReading();
  return toConnectError(error);
}

function toConnectError(error: unknown): ConnectError {
  if (error instanceof ConnectError) return error;
  return errorFromJson(
    toWireError(error).json as JsonValue,
    undefined,
    new ConnectError("a fault in the agent", Code.Internal),
  );
}
