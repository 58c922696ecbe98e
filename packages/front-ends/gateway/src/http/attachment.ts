// Sends bytes that came from a guest as a download.
import { once } from "node:events";
import type { Writable } from "node:stream";
import { closeSignal } from "./event-stream.ts";
import type { Outgoing } from "./server.ts";

/**
 * The guest chooses the content, so a browser must never render or run it on the gateway's origin, which has the token.
 */
export const ATTACHMENT_HEADERS = {
  "content-type": "application/octet-stream",
  "content-disposition": "attachment",
  "content-security-policy": "sandbox; default-src 'none'",
  "x-accel-buffering": "no",
};

/**
 * Sends `start` and then `rest`, with backpressure. A failure aborts the response, so that a caller cannot mistake a
 * partial body for a complete one.
 */
export async function sendAttachment(
  response: Outgoing,
  rest: AsyncIterator<Uint8Array>,
  { start = new Uint8Array(), headers = ATTACHMENT_HEADERS }: { start?: Uint8Array; headers?: Record<string, string> },
): Promise<void> {
  const signal = closeSignal(response);
  const body: Writable = response;
  for (const [name, value] of Object.entries(headers)) response.setHeader(name, value);
  try {
    for (let piece: IteratorResult<Uint8Array> = { value: start }; !piece.done; piece = await rest.next())
      if (!body.write(piece.value)) await once(body, "drain", { signal });
    body.end();
  } catch (error) {
    // Given an error, HTTP/2 resets the stream. Without one, the stream would end as if the body were complete.
    response.destroy(error as Error);
  }
}
