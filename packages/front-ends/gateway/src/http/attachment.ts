// Answers with bytes that came from a guest.
import { once } from "node:events";
import type { Writable } from "node:stream";
import { closeSignal } from "./event-stream.ts";
import type { Outgoing } from "./server.ts";

/** The content is the guest's. No browser may show or run it, least of all on the origin that has the token. */
export const ATTACHMENT_HEADERS = {
  "content-type": "application/octet-stream",
  "content-disposition": "attachment",
  "content-security-policy": "sandbox; default-src 'none'",
  "x-accel-buffering": "no",
};

/** At the reader's pace. A failure cuts the answer off, so that no caller takes a part of it for the whole. */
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
    // With an error, HTTP/2 resets the stream. Without, it would end as if it were whole.
    response.destroy(error as Error);
  }
}
