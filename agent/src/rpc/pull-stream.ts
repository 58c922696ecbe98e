import type { Call } from "../engine/call.ts";
import { Fault } from "../fault.ts";
import type { Route } from "./route.ts";

/** Serves a route that pushes its messages to Connect, which pulls them. */
export async function* pullStream(
  route: Route & { kind: "stream" },
  request: unknown,
  call: Call,
): AsyncIterable<object> {
  const left = new Fault("ABORTED", "the caller left");
  const queue: { message: object; resolve(): void; reject(error: Fault): void }[] = [];
  let ending: { error?: unknown } | undefined;
  let wake = (): void => {};
  const end = (error?: unknown): void => {
    ending ??= { error };
    wake();
  };
  const served = route.open(
    call,
    (message) =>
      new Promise((resolve, reject) => {
        if (ending) return reject(left);
        queue.push({ message, resolve, reject });
        wake();
      }),
  );
  const receiveAll = async (): Promise<void> => {
    let opened = false;
    for await (const message of route.method.methodKind === "bidi_streaming"
      ? (request as AsyncIterable<unknown>)
      : [request]) {
      opened = true;
      await served.receive(message);
    }
    if (!opened) throw new Fault("PROTOCOL_ERROR", "the request ended before a whole message");
  };
  served.done.then(() => end(), end);
  receiveAll().catch(end);
  call.onClose(() => {
    end(left);
    for (const { reject } of queue.splice(0)) reject(left);
  });

  while (queue[0] || !ending) {
    const next = queue[0];
    if (next) {
      yield next.message;
      queue.shift()?.resolve();
    } else {
      await new Promise<void>((resolve) => {
        wake = resolve;
      });
    }
  }
  if (ending.error !== undefined) throw ending.error;
}
