import { once } from "node:events";
import type { Writable } from "node:stream";
import { DEFAULT_LIMITS } from "@guestwire/protocol";
import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import { errorAnswer } from "./errors.ts";
import type { Outgoing } from "./server.ts";

/** Sends one event. It resolves when the response can take more, and rejects if the reader has disconnected. */
export type Send = (event: string, data: { sequence?: number; [field: string]: unknown }) => Promise<void>;

/** Fires when the response has ended, or its reader has left. */
export function closeSignal(response: Outgoing): AbortSignal {
  const closed = new AbortController();
  if ("stream" in response ? response.stream.destroyed : response.destroyed) closed.abort();
  response.once("close", () => closed.abort());
  return closed.signal;
}

/**
 * Answers with server-sent events. They are written straight to the response: hono's own helper sets headers that
 * HTTP/2 forbids.
 */
export async function sendEvents(
  response: Outgoing,
  produce: (send: Send, closed: AbortSignal) => Promise<void>,
): Promise<Response> {
  const signal = closeSignal(response);
  const body: Writable = response;
  response.setHeader("content-type", "text/event-stream");
  response.setHeader("x-accel-buffering", "no");
  let stalled = false;
  const beat = (): unknown => stalled || signal.aborted || body.write(":\n\n");
  const heartbeat = setInterval(beat, DEFAULT_LIMITS.heartbeatMs);
  const send: Send = async (event, data) => {
    signal.throwIfAborted();
    const id = data.sequence === undefined ? "" : `id: ${data.sequence}\n`;
    stalled = !body.write(`event: ${event}\n${id}data: ${JSON.stringify(data)}\n\n`);
    if (stalled) await once(body, "drain", { signal });
    stalled = false;
  };
  try {
    beat();
    await produce(send, signal);
  } catch (error) {
    if (!signal.aborted) await send("error", errorAnswer(error).body).catch(() => {});
  } finally {
    clearInterval(heartbeat);
    body.end();
  }
  return RESPONSE_ALREADY_SENT;
}
