// The call proxy sits between the client under test and the backend. Unlike the relay (../../relay), which sees only
// bytes, it decodes calls, so a case can delay, refuse, rewrite or drop one call and let the others pass.
import { once } from "node:events";
import type { Duplex } from "node:stream";
import { OFFER } from "../../frames/bytes.ts";
import type { RawConnection } from "../../frames/connection.ts";
import { listenFor } from "../../relay/listen.ts";
import type { ProxiedCall } from "./call.ts";
import { type FrameSettings, proxyFrames } from "./frames.ts";
import { proxyHttp2 } from "./http2.ts";

export type { FrameSettings, ProxiedCall };

export interface CallProxy {
  target: string;
  /** Decides what becomes of each call. Default: `forward`. */
  onCall(call: ProxiedCall): unknown;
  /** Every connection, open or closed, on which the client has used frames. */
  framed: RawConnection[];
  /** Sends GOAWAY on the connections that speak HTTP/2. */
  goAway(): void;
  /** Closes the client's connections. */
  cut(): void;
  close(): Promise<void>;
}

/**
 * With `frames`, the proxy accepts a client's offer of frames, and `upstream` must too. Without, it speaks only HTTP/2.
 */
export async function startCallProxy(upstream: string, frames: FrameSettings | undefined): Promise<CallProxy> {
  const onCall = (call: ProxiedCall): unknown => proxy.onCall(call);
  const http2 = proxyHttp2(upstream, onCall, !frames);
  const framing = frames && proxyFrames(upstream, onCall, frames);
  const sockets = new Set<Duplex>();
  const accept = async (socket: Duplex): Promise<void> => {
    sockets.add(socket.once("close", () => sockets.delete(socket)).on("error", () => {}));
    if (framing && (await takeOffer(socket))) framing.accept(socket);
    else http2.accept(socket);
  };
  const listener = await listenFor(upstream, (socket) => void accept(socket).catch(() => socket.destroy()));
  const proxy: CallProxy = {
    target: listener.target,
    onCall: (call) => call.forward(),
    framed: framing?.connections ?? [],
    goAway: http2.goAway,
    cut() {
      for (const socket of sockets) socket.destroy();
    },
    async close() {
      proxy.cut();
      await Promise.all([listener.close(), http2.close(), framing?.close()]);
    },
  };
  return proxy;
}

/** Consumes the offer of frames and returns true if the connection begins with it. All other bytes are put back. */
async function takeOffer(socket: Duplex): Promise<boolean> {
  let seen = Buffer.alloc(0);
  while (seen.length < OFFER.length && seen.equals(OFFER.subarray(0, seen.length))) {
    const chunk: Buffer | null = socket.read();
    if (chunk) seen = Buffer.concat([seen, chunk]);
    else await once(socket, "readable");
  }
  const offered = seen.subarray(0, OFFER.length).equals(OFFER);
  socket.unshift(seen.subarray(offered ? OFFER.length : 0));
  return offered;
}
