import { ConnectError } from "@connectrpc/connect";
import { encodeEnvelope } from "@connectrpc/connect/protocol";
import {
  codeFromString,
  codeToHttpStatus,
  endStreamFlag,
  endStreamToJson,
  errorToJsonBytes,
} from "@connectrpc/connect/protocol-connect";
import { setTrailerStatus } from "@connectrpc/connect/protocol-grpc";
import type { VMError } from "@guestwire/client";
import { ErrorDetailSchema, RPC_STATUS, toErrorDetail } from "@guestwire/protocol";
import { protocolCode } from "../execs/record.ts";
import type { Incoming, Outgoing } from "../http/server.ts";
import { wireOf } from "./wire.ts";

/**
 * Answers a pass-through call with an error of the gateway's own, in the form that an agent would use. If the answer
 * has already begun, it aborts the response instead.
 */
export function refuseCall(failure: VMError, request: Incoming, response: Outgoing): void {
  const { message, detail } = failure;
  const code = protocolCode(failure.code);
  // Given an error, HTTP/2 resets the stream. Without one, the caller would take the partial answer for a complete one.
  if (response.headersSent) return void response.destroy(new Error(message));
  const details = [{ desc: ErrorDetailSchema, value: toErrorDetail(code, detail) }];
  const error = new ConnectError(message, codeFromString(RPC_STATUS[code]), undefined, details);
  const contentType = request.headers["content-type"] ?? "";
  const { protocol = "connect" } = wireOf(contentType) ?? {};
  request.resume();
  response.setHeader("content-type", protocol === "connect" ? "application/json" : contentType);
  if (protocol === "connect") {
    response.statusCode = codeToHttpStatus(error.code);
    response.end(errorToJsonBytes(error, {}));
  } else if (protocol === "connect-stream") {
    const end = JSON.stringify(endStreamToJson(new Headers(), error, {}));
    response.end(encodeEnvelope(endStreamFlag, Buffer.from(end)));
  } else {
    for (const [name, value] of setTrailerStatus(new Headers(), error)) response.setHeader(name, value);
    response.end();
  }
}
