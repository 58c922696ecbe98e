import { isUtf8 } from "node:buffer";
import { VMError } from "@guestwire/client";
import type { MiddlewareHandler } from "hono";

const MiB = 1024 * 1024;
/**
 * The limits on one body's size, on the total size of the bodies that are still arriving, and on one body's time. The
 * time equals Node's own limit for an HTTP/1.1 request. Node has none for HTTP/2.
 */
const BOUNDS = { bodyBytes: 16 * MiB, arrivingBytes: 256 * MiB, bodyMs: 300_000 };
/** A body this small is exempt from the limit on the total, so that a cancel always gets through. */
const ALWAYS_TAKEN_BYTES = 4096;

/** Middleware that reads each request's whole body before its route runs, and enforces the limits above. */
export function boundBodies({ bodyBytes, arrivingBytes, bodyMs } = BOUNDS): MiddlewareHandler {
  let arriving = 0;
  const checkSize = (bytes: number): void => {
    if (bytes <= bodyBytes) return;
    const message = `the body is over the limit of ${bodyBytes} bytes: use an SDK on /guests/NAME for more`;
    throw new VMError("QUOTA_EXCEEDED", message, { limit: "body_bytes", limitValue: bodyBytes });
  };
  const read = async (body: ReadableStream<Uint8Array>): Promise<Buffer> => {
    const parts: Uint8Array[] = [];
    let size = 0;
    const write = (part: Uint8Array): void => {
      parts.push(part);
      size += part.length;
      arriving += part.length;
      checkSize(size);
      if (size <= ALWAYS_TAKEN_BYTES || arriving <= arrivingBytes) return;
      const message = `bodies that are still arriving hold ${arrivingBytes} bytes: send fewer large ones at once`;
      throw new VMError("QUOTA_EXCEEDED", message, { limit: "arriving_bytes", limitValue: arrivingBytes });
    };
    const late = new AbortController();
    const timer = setTimeout(() => late.abort(), bodyMs);
    try {
      // Cancelling the body would close the connection before the refusal is sent.
      await body.pipeTo(new WritableStream({ write }), { preventCancel: true, signal: late.signal });
      const whole = Buffer.concat(parts);
      // The JSON parser would replace invalid bytes with U+FFFD, and the altered command would run.
      if (!isUtf8(whole)) throw new VMError("INVALID_ARGUMENT", "the body is not UTF-8, which JSON must be");
      return whole;
    } catch (error) {
      if (error instanceof VMError) throw error;
      const message = late.signal.aborted ? `had not come whole after ${bodyMs} ms` : "was cut short";
      throw new VMError("INVALID_ARGUMENT", `the body ${message}`);
    } finally {
      clearTimeout(timer);
      arriving -= size;
    }
  };
  return async ({ req }, next) => {
    checkSize(Number(req.header("content-length") ?? 0));
    const { url, method, headers, body } = req.raw;
    if (body) req.raw = new Request(url, { method, headers, body: await read(body) });
    await next();
  };
}
