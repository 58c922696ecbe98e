import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import type { Forward, ForwardOptions, GuestPort } from "../api/ports.ts";
import { whole } from "../convert/numbers.ts";
import { hasCode, invalid, VMError } from "../error.ts";
import { endpointRequest } from "../ports/endpoint.ts";
import { waitForPort } from "../ports/ports.ts";
import { onAbort, throwIfAborted } from "../waiting.ts";
import type { Channel } from "../wire/channel.ts";
import { fromHostError } from "./host-error.ts";
import { SocketTunnel } from "./socket-tunnel.ts";

export async function forward(
  channel: Channel,
  port: GuestPort,
  options: ForwardOptions,
  closing: AbortSignal,
): Promise<Forward> {
  const { localPort = 0, localHost = "127.0.0.1", signal, onError } = options;
  const endpoint = endpointRequest(channel, port);
  // Node would take an empty host to mean every interface.
  if (!localHost) throw invalid("localHost", 'is empty: give an address, or "0.0.0.0" for all of them');
  // Tunnels are turned off. Make a call anyway, because the backend's refusal explains why and what to do.
  if (!channel.has("tunnel")) await waitForPort(channel, port, { timeoutMs: 0, signal });

  const tunnels = new Set<SocketTunnel>();
  const server = createServer({ allowHalfOpen: true, noDelay: true, pauseOnConnect: true }, (socket) => {
    const tunnel = new SocketTunnel((error) => hasCode(error, "ABORTED") || onError?.(error));
    tunnels.add(tunnel);
    tunnel.relayAccepted(socket, channel, endpoint).then(() => tunnels.delete(tunnel));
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
    for (const tunnel of tunnels) tunnel.close();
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
