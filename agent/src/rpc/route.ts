import type { DescMessage, DescMethod, DescMethodUnary, MessageInitShape, MessageShape } from "@bufbuild/protobuf";
import type { Call } from "../engine/call.ts";
import type { Reader } from "../engine/reader.ts";

/** One Stream or Attach call. */
export interface EventCall {
  /** Takes each request message in turn. The first one gives the reader whose events are the answer. */
  receive(message: unknown): Promise<Reader> | undefined;
  /** Adds what is known about the execution to an error. */
  explain(error: unknown): unknown;
}

/** A method's behaviour, apart from any wire protocol, so that the fast path and Connect serve the same thing. */
export type Route =
  | { kind: "unary"; method: DescMethod; handle(request: unknown, call: Call): unknown }
  | { kind: "events"; method: DescMethod; open(call: Call): EventCall };

export function unary<I extends DescMessage, O extends DescMessage>(
  method: DescMethodUnary<I, O>,
  handle: (request: MessageShape<I>, call: Call) => MessageInitShape<O> | Promise<MessageInitShape<O>>,
): Route {
  return { kind: "unary", method, handle: handle as (request: unknown, call: Call) => unknown };
}

export function pathOf(method: DescMethod): string {
  return `/${method.parent.typeName}/${method.name}`;
}
