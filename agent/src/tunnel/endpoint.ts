// Where a tunnel may lead, and connecting to it.

import { connect, type OnReadOpts, type Socket } from "node:net";
import { setTimeout } from "node:timers/promises";
import type { DialRequest } from "@guestwire/protocol";
import { MAX_SOCKET_PATH_BYTES } from "@guestwire/transport/listen";
import type { Call } from "../call.ts";
import { Fault, invalid } from "../fault.ts";
import { systemFault } from "../files/path-access.ts";
import { ownAddress } from "./own-address.ts";

const POLL_MS = 25;
/** The errors of a connection that mean that the server is not listening yet. */
const NOT_YET = ["ECONNREFUSED", "ENOENT", "EAGAIN", "ECONNRESET"];

/** A port with no host is on the loopback. */
export type Endpoint = { port: number; host?: string } | { path: string };

export function endpointOf(
  { port, socketPath, address }: Pick<DialRequest, "port" | "socketPath" | "address">,
  workspace: string,
): Endpoint {
  if (address) {
    if (port !== 0 || socketPath !== "") throw invalid("address", "excludes port and socket_path: give one of them");
    if (address.port < 1 || address.port > 65535) throw invalid("address.port", `is ${address.port}: give 1 to 65535`);
    return { port: address.port, host: ownAddress(address.host) };
  }
  if (socketPath === "") {
    if (port < 1 || port > 65535) throw invalid("port", `is ${port}: give 1 to 65535, or a socket_path`);
    return { port };
  }
  if (port !== 0) throw invalid("socket_path", "excludes port: give one of them");
  return { path: socketPathOf(socketPath, workspace) };
}

/** The absolute form of a request's `socket_path`. */
export function socketPathOf(socketPath: string, workspace: string): string {
  if (socketPath === "") throw invalid("socket_path", "is empty: give a path");
  if (socketPath.includes("\0")) throw invalid("socket_path", "holds a NUL byte");
  const path = socketPath.startsWith("/") ? socketPath : `${workspace}/${socketPath.replace(/^(\.\/)+/, "")}`;
  const bytes = Buffer.byteLength(path);
  if (bytes > MAX_SOCKET_PATH_BYTES)
    throw invalid("socket_path", `has ${bytes} bytes in full: give at most ${MAX_SOCKET_PATH_BYTES}`);
  return path;
}

/**
 * Connects to an endpoint. For the loopback it tries 127.0.0.1 and then ::1, because many servers that are told
 * "localhost" listen only on ::1.
 */
export async function connectTo(endpoint: Endpoint, signal: AbortSignal, onread?: OnReadOpts): Promise<Socket> {
  const attempt = (host?: string): Promise<Socket> =>
    new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const socket = connect({ ...endpoint, host, onread, allowHalfOpen: true, noDelay: true });
      const giveUp = (): void => void socket.destroy(signal.reason);
      signal.addEventListener("abort", giveUp);
      socket.on("error", reject);
      socket.once("close", () => signal.removeEventListener("abort", giveUp));
      socket.once("connect", () => {
        signal.removeEventListener("abort", giveUp);
        // If nothing listens and the kernel picks the target port as the source port, a TCP socket connects to itself.
        if (host && socket.localPort === socket.remotePort && socket.localAddress === socket.remoteAddress)
          socket.destroy(Object.assign(new Error(), { errno: -111, code: "ECONNREFUSED" }));
        else resolve(socket);
      });
    });
  try {
    if ("path" in endpoint) return await attempt();
    if (endpoint.host) return await attempt(endpoint.host);
    return await attempt("127.0.0.1").catch((error) => attempt("::1").catch(() => Promise.reject(error)));
  } catch (error) {
    throw connectionFault("connect to", endpoint, error);
  }
}

export async function waitForPort(endpoint: Endpoint, waitMs: number, call: Call): Promise<boolean> {
  const signal = signalOf(call);
  for (const deadline = performance.now() + waitMs; !signal.aborted; ) {
    try {
      (await connectTo(endpoint, signal)).destroy();
      return true;
    } catch (error) {
      if (!isNotListeningYet(error)) throw error;
    }
    const leftMs = deadline - performance.now();
    if (leftMs <= 0) break;
    await setTimeout(Math.min(POLL_MS, leftMs));
  }
  return false;
}

export function isNotListeningYet(error: unknown): boolean {
  return error instanceof Fault && NOT_YET.includes(error.facts.errno ?? "");
}

export function signalOf(call: Call): AbortSignal {
  const controller = new AbortController();
  call.onClose(() => controller.abort(new Fault("ABORTED", "the caller left")));
  return controller.signal;
}

export function connectionFault(action: string, endpoint: Endpoint, error: unknown): unknown {
  const { errno, code } = error as NodeJS.ErrnoException;
  if (typeof errno !== "number") return error;
  if ("path" in endpoint) return systemFault(action, endpoint.path, errno);
  const { port, host } = endpoint;
  const refused = host
    ? "nothing listens there"
    : "nothing listens there on 127.0.0.1 or ::1; if the server has another address, name it";
  const reasons: Record<string, string> = {
    ECONNREFUSED: refused,
    EADDRINUSE: "it is in use; give another port, or 0 for a free one",
  };
  const { message, ...fault } = systemFault(action, "", errno, reasons[code ?? ""]);
  const where = host ? `port ${port} of the guest's ${host}` : `port ${port} of the guest`;
  return new Fault(fault.code, message.replace('""', where), { errno: code });
}
