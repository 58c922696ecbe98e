// Unmodified connect-node: the client of a caller who has only the schema. sandboxd's TypeScript SDK uses it too.
import { connect } from "node:net";
import type { Interceptor, Transport } from "@connectrpc/connect";
import { createConnectTransport, createGrpcTransport, Http2SessionManager } from "@connectrpc/connect-node";
import type { Testbed } from "./testbed.ts";

export type Protocol = "Connect" | "gRPC";

/** One HTTP/2 connection to `target`, which is a URL or `unix:PATH`. */
export function stockTransport(testbed: Testbed, protocol: Protocol, target: string, token?: string): Transport {
  const path = /^unix:(.*)/.exec(target)?.[1];
  const baseUrl = path ? "http://guest" : target;
  const sessionManager = new Http2SessionManager(baseUrl, {}, path ? { createConnection: () => connect(path) } : {});
  testbed.defer(() => sessionManager.abort());
  const authorize: Interceptor = (next) => (request) => {
    request.header.set("authorization", `Bearer ${token}`);
    return next(request);
  };
  const options = { baseUrl, sessionManager, interceptors: token ? [authorize] : [] };
  return protocol === "gRPC" ? createGrpcTransport(options) : createConnectTransport({ ...options, httpVersion: "2" });
}
