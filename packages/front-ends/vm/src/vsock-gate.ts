// The gate: a proxy between callers and vhost-device-vsock, run as `vsock-gate.js LISTEN DAEMON`.
//
// Without it, one caller could break the daemon for all. The daemon panics if a caller disconnects between its CONNECT
// and the daemon's OK, and spins if a caller disconnects before CONNECT. So the gate connects to the daemon only when
// it has a whole request, and stays connected until the daemon has answered.
//
// The gate is a separate process, so that the guest stays reachable while the process that booted it is blocked.
import { connect, createServer, type Socket } from "node:net";

const REQUEST = /^CONNECT \d{1,10}\r?\n/i;
const MAX_REQUEST_BYTES = 32;
const REQUEST_TIMEOUT_MS = 60_000;
const MAX_CONNECTIONS = 4096;

const [listenPath, daemonPath] = process.argv.slice(2) as [string, string];
const server = createServer({ allowHalfOpen: true }, readRequest);
server.maxConnections = MAX_CONNECTIONS;
server.listen({ path: listenPath, backlog: MAX_CONNECTIONS });

function readRequest(caller: Socket): void {
  let received = Buffer.alloc(0);
  const drop = (): void => void caller.destroy();
  caller.setTimeout(REQUEST_TIMEOUT_MS, drop).on("error", drop).on("end", drop);
  caller.on("data", function collect(chunk) {
    received = Buffer.concat([received, chunk]);
    const [request] = REQUEST.exec(received.toString("latin1", 0, MAX_REQUEST_BYTES)) ?? [];
    if (!request) return received.length >= MAX_REQUEST_BYTES || received.includes("\n") ? drop() : undefined;
    caller.setTimeout(0).pause().off("data", collect).off("end", drop);
    forward(caller, request, received.subarray(request.length));
  });
}

function forward(caller: Socket, request: string, early: Buffer): void {
  const daemon = connect(daemonPath);
  daemon.write(request);
  daemon.on("error", () => {}).on("close", () => caller.destroySoon());
  daemon.once("data", () => {
    // Hybrid vsock has no half-close, so when either direction ends, the whole connection is closed.
    const leave = (): void => daemon.unpipe().resume().destroySoon();
    if (caller.destroyed || caller.readableEnded) return leave();
    daemon.write(early);
    caller.on("end", leave).on("close", leave).pipe(daemon, { end: false });
  });
  daemon.pipe(caller);
}
