import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import type { Forward, ForwardOptions, GuestPort } from "../api/ports.ts";
import { whole } from "../convert/numbers.ts";
import { hasCode, invalid, VMError } from "../error.ts";
import { GuestConnection } from "../ports/connection.ts";
import { endpointRequest } from "../ports/endpoint.ts";
import { waitForPort } from "../ports/ports.ts";
import { onAbort, throwIfAborted } from "../waiting.ts";
import type { Channel } from "../wire/channel.ts";
import { fromHostError } from "./host-error.ts";

/** How long a broken tunnel's last bytes may take to leave for the local peer. */
const FLUSH_MS = 2000;
/** Node reads 64 KiB at a time. With several reads waiting, they leave in one write. */
const MAX_UNSENT_BYTES = 512 * 1024;

export async function forward(
  channel: Channel,
  port: GuestPort,
  options: ForwardOptions,
  closing: AbortSignal,
): Promise<Forward> {
  const { localPort = 0, localHost = "127.0.0.1", signal, onError } = options;
  endpointRequest(channel, port);
  // Node takes an empty host for every interface.
  if (!localHost) throw invalid("localHost", 'is empty: give an address, or "0.0.0.0" for all of them');
  // The backend's own refusal says why, and what to do.
  if (!channel.has("tunnel")) await waitForPort(channel, port, { timeoutMs: 0, signal });

  const sockets = new Set<Socket>();
  const server = createServer({ allowHalfOpen: true, noDelay: true, pauseOnConnect: true }, (socket) => {
    sockets.add(socket);
    socket.once("close", () => sockets.delete(socket));
    carry(channel, port, socket, (error) => hasCode(error, "ABORTED") || onError?.(error));
  });
  server.maxConnections = 2 * channel.limit("maxTunnels");
  await once(server.listen(whole("localPort", localPort, 65535), localHost), "listening").catch((error) => {
    throw fromHostError(error);
  });
  server.on("error", (cause) => onError?.(new VMError("IO_FAILED", `on the host: ${cause.message}`, {}, { cause })));

  const closed = new Promise<void>((resolve) => server.once("close", resolve));
  const close = (): Promise<void> => {
    for (const stop of stops) stop();
    if (server.listening) server.close();
    for (const socket of sockets) reset(socket);
    return closed;
  };
  const stops = [onAbort(signal, close), onAbort(closing, close)];
  if (signal?.aborted || closing.aborted) await close();
  throwIfAborted(signal);
  throwIfAborted(closing);
  const { address, family, port: bound } = server.address() as AddressInfo;
  const url = `http://${family === "IPv6" ? `[${address}]` : address}:${bound}`;
  return { localHost: address, localPort: bound, url, close, [Symbol.asyncDispose]: close };
}

function carry(channel: Channel, port: GuestPort, socket: Socket, report: (error: VMError) => void): void {
  let outputEnded = false;
  let inputEnded = false;
  const fail = (error: VMError): void => {
    if (socket.destroyed) return;
    report(error);
    const timer = setTimeout(() => reset(socket), FLUSH_MS);
    socket.once("close", () => clearTimeout(timer));
    if (outputEnded) socket.destroySoon();
    else socket.write("", () => reset(socket));
  };
  const connection = new GuestConnection({
    data: (bytes) => socket.write(bytes),
    eof: () => {
      outputEnded = true;
      socket.end();
    },
    fail,
  });
  socket.on("drain", () => connection.resume());
  socket.on("error", () => {});
  // After an orderly end in both directions, the call ends by itself.
  socket.once("close", (failed) => (inputEnded && outputEnded && !failed) || connection.close());
  // A failed write is reported to the sink.
  const ignore = (): void => {};
  connection.open(channel, port).then(() => {
    let unsentBytes = 0;
    const end = (): void => {
      inputEnded = true;
      connection.end().catch(ignore);
    };
    socket.on("data", (bytes: Buffer) => {
      unsentBytes += bytes.length;
      if (unsentBytes >= MAX_UNSENT_BYTES) socket.pause();
      connection.write(bytes).then(() => {
        unsentBytes -= bytes.length;
        if (unsentBytes <= MAX_UNSENT_BYTES / 2) socket.resume();
      }, ignore);
    });
    socket.once("end", end).resume();
  }, fail);
}

/** So that the peer cannot take what it got for the whole. libuv refuses a reset during a shutdown. */
function reset(socket: Socket): void {
  if (socket.destroyed || (socket.writableEnded && socket.writableLength === 0)) socket.destroy();
  else socket.resetAndDestroy();
}
