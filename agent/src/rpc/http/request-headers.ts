import { messageHeader } from "@guestwire/transport/frames";
import { binaryDecoder } from "../incoming/binary.ts";
import { decompressorFor } from "../incoming/compression.ts";
import { jsonDecoder } from "../incoming/json.ts";
import type { RequestForm } from "../incoming/request-reader.ts";

const GRPC_UNITS_MS: Readonly<Record<string, number>> = { H: 3_600_000, M: 60_000, S: 1000, m: 1, u: 1e-3, n: 1e-6 };

export interface RequestHeaders {
  form: Omit<RequestForm, "schema" | "single">;
  isJson: boolean;
  timeoutMs: number | undefined;
}

/**
 * Reads the request's encoding and timeout from its headers. Removes the headers that do not apply to the empty request
 * that Connect is given.
 */
export function takeRequestHeaders(header: Headers): RequestHeaders {
  const type = header.get("content-type")?.toLowerCase() ?? "";
  const isGrpc = type.startsWith("application/grpc");
  const isJson = /^application\/([\w-]+\+)?json/.test(type);
  const enveloped = isGrpc || type.startsWith("application/connect+");
  const encodingName = isGrpc ? "grpc-encoding" : enveloped ? "connect-content-encoding" : "content-encoding";
  const decompress = decompressorFor(header.get(encodingName) ?? "");
  if (decompress) header.delete(encodingName);
  const announced = enveloped ? null : header.get("content-length");
  header.delete("content-length");
  const form = {
    decoder: isJson ? jsonDecoder : binaryDecoder,
    enveloped,
    lent: false,
    announcedBytes: announced === null ? undefined : Number(announced),
    decompress,
  };
  return { form, isJson, timeoutMs: takeTimeoutMs(header, isGrpc) };
}

export function emptyRequest(enveloped: boolean, isJson: boolean): Uint8Array {
  const message = Buffer.from(isJson ? "{}" : "");
  return enveloped ? Buffer.concat([messageHeader(message.length), message]) : message;
}

/** An invalid header is left in place, so that Connect refuses the call. */
function takeTimeoutMs(header: Headers, isGrpc: boolean): number | undefined {
  const name = isGrpc ? "grpc-timeout" : "connect-timeout-ms";
  const [, count, unit = "m"] = (isGrpc ? /^(\d{1,8})([HMSmun])$/ : /^(\d{1,10})$/).exec(header.get(name) ?? "") ?? [];
  if (count === undefined) return undefined;
  header.delete(name);
  return Number(count) * (GRPC_UNITS_MS[unit] as number);
}
