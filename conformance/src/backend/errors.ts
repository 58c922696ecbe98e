import { ConnectError } from "@connectrpc/connect";
import { codeToString } from "@connectrpc/connect/protocol-connect";
import { ErrorDetailSchema, errorCodes, fromErrorDetail } from "@guestwire/protocol";
import { BackendError } from "./backend.ts";

/** Turns an RPC error into a BackendError, and leaves any other as it is. */
export function fromRpcError(error: unknown): unknown {
  if (!(error instanceof ConnectError)) return error;
  const [detail] = error.findDetails(ErrorDetailSchema);
  const converted = new BackendError(
    error.rawMessage,
    detail && errorCodes.name(detail.code),
    detail && fromErrorDetail(detail),
    codeToString(error.code),
  );
  return Object.assign(converted, { cause: error });
}

/** For a proxy: rethrows an upstream error without its response headers, which the proxy must not send as its own. */
export function rethrowToCaller(error: unknown): never {
  const { rawMessage, code, details } = ConnectError.from(error);
  throw Object.assign(new ConnectError(rawMessage, code), { details });
}
