// `guestwire/proto`: the generated schema, for callers that want the bare protocol.
import type { Transport } from "@connectrpc/connect";
import { TargetTransport as AnyWireTransport } from "@guestwire/transport";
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

/** Creates a Connect transport to any target, for `createClient`. It connects at the first call, and never retries. */
export function createTransport(target: string, options: TransportOptions = {}): TargetTransport {
  checkOptions(options, "options");
  const { token, ca, silenceMs } = options;
  const transport = new AnyWireTransport(checkedTarget(target), { ca, silenceMs });
  const authorized = (given: Parameters<Transport["unary"]>[3]): typeof given => {
    if (!token) return given;
    const headers = new Headers(given);
    headers.set("authorization", `Bearer ${token}`);
    return headers;
  };
  return {
    unary: (method, signal, timeoutMs, header, ...rest) =>
      transport.unary(method, signal, timeoutMs, authorized(header), ...rest),
    stream: (method, signal, timeoutMs, header, ...rest) =>
      transport.stream(method, signal, timeoutMs, authorized(header), ...rest),
    close: () => transport.close(),
  };
}
