// The routes of TunnelService.
import { TunnelService } from "@guestwire/protocol";
import type { Agent } from "../../agent.ts";
import { endpointOf, waitForPort } from "../../tunnel/endpoint.ts";
import { Tunnel } from "../../tunnel/tunnel.ts";
import { type Route, serverStreaming, streaming, unary } from "../route.ts";

/**
 * A stalled tunnel holds a flow-control window in addition to its message. This is the part that the tunnel itself does
 * not charge for.
 */
const UNCHARGED_TUNNEL_BYTES = 48 * 1024;

export function tunnelRoutes({ engine, listeners }: Agent): Route[] {
  const { method } = TunnelService;
  const dial = streaming(method.dial, (call, send) => new Tunnel(engine, listeners, call, send));
  return [
    { ...dial, borrows: true, heldBytes: UNCHARGED_TUNNEL_BYTES },
    unary(method.waitForPort, async (request, call) => {
      engine.refuseWhileStopping();
      const waitMs = Math.min(request.waitMs, engine.limits.maxWaitMs);
      return { listening: await waitForPort(endpointOf(request, engine.defaults.workspace), waitMs, call) };
    }),
    serverStreaming(method.listen, (request, call, send) => listeners.listen(request, call, send)),
    unary(method.closeListener, async ({ id }) => {
      await listeners.close(id);
      return {};
    }),
  ];
}
