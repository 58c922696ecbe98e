import { once } from "node:events";
import { isIP, type Socket } from "node:net";
import { type Connection, DialError } from "./connection.ts";
import { greetVmm } from "./hvsock.ts";
import { LendingSocket } from "./lending-socket.ts";
import type { Target } from "./target.ts";

export interface DialOptions {
  /** Aborts the dial. It has no effect once the connection is established. */
  signal?: AbortSignal;
  /** For `https:`, the PEM certificates to trust in place of the system's. */
  ca?: string | Uint8Array;
}

const HINTS: Record<string, string> = {
  ENOENT: "there is no such socket; check the path, and that the agent or VM is running",
  ECONNREFUSED: "nothing is listening there; check that the agent or VM is running",
  ECONNRESET: "the connection was reset; check that the agent is running",
  EACCES: "permission denied; check the socket's owner and mode",
  ENOTFOUND: "the host name is unknown",
};

/** Makes one attempt to reach a target. Rejects with a DialError, or with the signal's reason. */
export async function dial(target: Target, options: DialOptions = {}): Promise<Connection> {
  const signal = options.signal ?? new AbortController().signal;
  signal.throwIfAborted();
  try {
    return await open(target, signal, options.ca);
  } catch (cause) {
    signal.throwIfAborted();
    if (cause instanceof DialError) throw cause;
    const { code = "", message } = cause as NodeJS.ErrnoException;
    throw new DialError(HINTS[code] ? `${HINTS[code]} (${code})` : message, { cause });
  }
}

async function open(target: Target, signal: AbortSignal, ca: DialOptions["ca"]): Promise<Connection> {
  switch (target.kind) {
    case "unix":
      return dialUnix(target.path, signal);
    case "hvsock":
      return greetVmm(await dialUnix(target.path, signal), target.port, signal);
    case "vsock":
      return (await import("@guestwire/linux")).dialVsock(target.cid, target.port, signal);
    case "http":
      if (target.tls) return dialTls(target.host, target.port, ca, signal);
      return ready(new LendingSocket().setNoDelay().connect(target.port, target.host), "connect", signal);
    case "command":
      return (await import("./pipe.ts")).runCommand(target.command);
    case "local":
      return (await import("./pipe.ts")).runLocalAgent();
  }
}

function dialUnix(path: string, signal: AbortSignal): Promise<Socket> {
  // Node silently truncates a longer path, and would then connect to a different socket.
  const max = process.platform === "darwin" ? 103 : 107;
  const bytes = Buffer.byteLength(path);
  if (process.platform !== "win32" && bytes > max) {
    throw new DialError(`the socket path has ${bytes} bytes and the limit is ${max}: use a shorter or relative path`, {
      permanent: true,
    });
  }
  return ready(new LendingSocket().connect({ path }), "connect", signal);
}

async function dialTls(host: string, port: number, ca: DialOptions["ca"], signal: AbortSignal): Promise<Socket> {
  const socket = (await import("node:tls")).connect({
    host,
    port,
    servername: isIP(host) ? undefined : host,
    ca: ca === undefined ? undefined : Buffer.from(ca),
    ALPNProtocols: ["h2"],
  });
  try {
    return (await ready(socket, "secureConnect", signal)).setNoDelay();
  } catch (cause) {
    const { code, message } = cause as NodeJS.ErrnoException;
    if (socket.authorizationError) {
      throw new DialError(`its certificate is not trusted (${message}): give the CA that signed it`, {
        permanent: true,
        cause,
      });
    }
    if (String(code).startsWith("ERR_SSL_")) {
      throw new DialError(`it does not speak HTTP/2 over TLS (${code}): try http://`, { permanent: true, cause });
    }
    throw cause;
  }
}

async function ready(socket: Socket, event: string, signal: AbortSignal): Promise<Socket> {
  try {
    await once(socket, event, { signal });
    return socket;
  } catch (error) {
    socket.destroy();
    throw error;
  }
}
