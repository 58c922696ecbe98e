// `vsock-gate.js LISTEN DAEMON` stands between callers and vhost-device-vsock, which a caller can break for everyone:
// it panics if one leaves between CONNECT and OK, and spins if one leaves before CONNECT. So the daemon hears only a
// whole request, and is not left until it has answered. This is a process of its own, so that the guest stays
// reachable while the process that booted it is blocked.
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
    // Hybrid vsock has no half-close: the end of either side is the end of both.
    const leave = (): void => daemon.unpipe().resume().destroySoon();
    if (caller.destroyed || caller.readableEnded) return leave();
    daemon.write(early);
    caller.on("end", leave).on("close", leave).pipe(daemon, { end: false });
  });
  daemon.pipe(caller);
}
