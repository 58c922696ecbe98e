// Opens a connection to a backend in exactly the wire format that the run asks for.
import * as http from "node:http";
import * as https from "node:https";
import { Socket } from "node:net";
import type { Transport } from "@connectrpc/connect";
import { createConnectTransport, createGrpcTransport, createGrpcWebTransport } from "@connectrpc/connect-node";
import { dial, parseTarget, SessionManager, type Target, TargetTransport } from "@guestwire/transport";
import { SetupError } from "./adapter.ts";
import type { Wire } from "./connection.ts";

// Large enough for the largest Exec result, even as base64 in JSON.
const READ_MAX_BYTES = 256 << 20;
// Disables the detection of silent connections. Each case has its own time limit, and some stall a stream on purpose.
const NEVER_MS = 2 ** 30;

/** A transport together with the connections under it. */
export interface Channel {
  transport: Transport;
  /** Disables reconnecting. Use it when a second connection would reach a different backend. */
  neverRedial(): void;
  close(): Promise<void>;
}

/** Opens frames or one of Connect's transports over any kind of target. It never falls back to another wire format. */
export function openChannel(address: string, wire: Wire): Channel {
  const target = parseTarget(address);
  if (wire.protocol === "frames") return framesChannel(target, wire);
  const sessionManager = new SessionManager(target, { silenceMs: NEVER_MS });
  const { baseUrl } = sessionManager;
  const common = { baseUrl, useBinaryFormat: wire.encoding === "binary", readMaxBytes: READ_MAX_BYTES };
  const create = wire.protocol === "grpc-web" ? createGrpcWebTransport : createConnectTransport;
  if (wire.http === "1.1") {
    if (wire.protocol === "grpc") throw new SetupError("gRPC needs HTTP/2: choose connect or grpc-web for HTTP/1.1");
    const agent = http1Agent(target);
    return {
      transport: create({ ...common, httpVersion: "1.1", nodeOptions: { agent } }),
      neverRedial() {},
      close: async () => agent.destroy(),
    };
  }
  const options = { ...common, httpVersion: "2", sessionManager } as unknown as Parameters<typeof create>[0];
  return {
    transport: wire.protocol === "grpc" ? createGrpcTransport(options as typeof common) : create(options),
    neverRedial() {
      sessionManager.redial = false;
    },
    close: () => sessionManager.close(),
  };
}

function framesChannel(target: Target, { encoding, http }: Wire): Channel {
  if (encoding !== "binary" || http !== "2") {
    throw new SetupError("frames are binary and use no HTTP: leave out the encoding and the HTTP version");
  }
  const transport = new TargetTransport(target, { wire: "frames", silenceMs: NEVER_MS });
  return {
    transport,
    neverRedial() {
      transport.redial = false;
    },
    close: () => transport.close(),
  };
}

function http1Agent(target: Target): http.Agent {
  const options = { keepAlive: true };
  if (target.kind === "http") return target.tls ? new https.Agent(options) : new http.Agent(options);
  // node:http and connect-node expect these members of a socket, and a pipe to a program lacks them.
  const socketLike = { readyState: "open", setKeepAlive() {}, setNoDelay() {}, setTimeout() {} };
  return Object.assign(new http.Agent(options), {
    createConnection(_options: unknown, done: (error: unknown, connection?: unknown) => void): void {
      dial(target).then((made) => done(null, made instanceof Socket ? made : Object.assign(made, socketLike)), done);
    },
  });
}

/** Wraps a transport so that every call carries `token` and is aborted when `life` fires. */
export function bindTransport(transport: Transport, token: string | undefined, life: AbortSignal): Transport {
  const either = (signal?: AbortSignal): AbortSignal => (signal ? AbortSignal.any([life, signal]) : life);
  const withToken = (given: ConstructorParameters<typeof Headers>[0]): Headers => {
    const headers = new Headers(given);
    if (token !== undefined && !headers.has("authorization")) headers.set("authorization", `Bearer ${token}`);
    return headers;
  };
  return {
    unary: (method, signal, timeoutMs, headers, ...rest) =>
      transport.unary(method, either(signal), timeoutMs, withToken(headers), ...rest),
    stream: (method, signal, timeoutMs, headers, ...rest) =>
      transport.stream(method, either(signal), timeoutMs, withToken(headers), ...rest),
  };
}
