// `guestwire/proto`: the generated schema, for callers that want the bare protocol.
import type { Interceptor, Transport } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-node";
import { SessionManager } from "@guestwire/transport";
import type { ConnectOptions } from "./api/options.ts";
import * as check from "./arguments/checks.ts";
import { checkedTarget } from "./node/connect.ts";

export { ConnectError, createClient } from "@connectrpc/connect";
export * from "@guestwire/protocol/schema";

export interface TargetTransport extends Transport {
  close(): Promise<void>;
}

type TransportOptions = Pick<ConnectOptions, "token" | "ca" | "silenceMs">;
const checkOptions = check.options<TransportOptions>({
  token: check.text,
  ca: check.textOrBytes,
  silenceMs: check.number,
});

/** A Connect transport to any target, for `createClient`. It dials at the first call, and repeats no call. */
export function createTransport(target: string, options: TransportOptions = {}): TargetTransport {
  checkOptions(options, "options");
  const sessions = new SessionManager(checkedTarget(target), options);
  const authorize: Interceptor = (next) => (request) => {
    if (options.token) request.header.set("authorization", `Bearer ${options.token}`);
    return next(request);
  };
  const transport = createConnectTransport({
    httpVersion: "2",
    baseUrl: sessions.baseUrl,
    sessionManager: sessions,
    interceptors: [authorize],
    acceptCompression: [],
    // The largest Exec result, and its record.
    readMaxBytes: 72 * 1024 * 1024,
  });
  return { ...transport, close: () => sessions.close() };
}
