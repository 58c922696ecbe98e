import type { Socket } from "node:net";
import { DialError } from "./connection.ts";

const MAX_REPLY_BYTES = 64;
const ABANDONED_REPLY_MS = 60_000;

/** Asks a VMM's hybrid vsock socket for a guest port. Bytes after its "OK" line stay in the stream. */
export function greetVmm(socket: Socket, port: number, signal: AbortSignal): Promise<Socket> {
  return new Promise((resolve, reject) => {
    let reply = "";
    const finish = (problem?: string): void => {
      socket.off("readable", read).off("close", closed);
      signal.removeEventListener("abort", abandon);
      if (problem || signal.aborted) socket.destroy();
      if (problem) reject(new DialError(problem));
      else resolve(socket);
    };
    const closed = (): void => finish(`nothing in the guest is listening on vsock port ${port}; it may be booting`);
    const read = (): void => {
      for (let byte: Buffer | null = socket.read(1); byte; byte = socket.read(1)) {
        reply += byte.toString("latin1");
        if (reply.endsWith("\n") || reply.length >= MAX_REPLY_BYTES) {
          const accepted = /^OK \d+\n$/.test(reply);
          finish(accepted ? undefined : `the VMM answered ${JSON.stringify(reply)}; is this a hybrid vsock socket?`);
          return;
        }
      }
    };
    // vhost-device-vsock stops serving if a client disconnects before the reply, so an aborted dial keeps the socket
    // open until then.
    const abandon = (): void => {
      socket.unref();
      setTimeout(() => socket.destroy(), ABANDONED_REPLY_MS).unref();
      reject(signal.reason);
    };
    signal.addEventListener("abort", abandon, { once: true });
    // The error is ignored, because a "close" event always follows it.
    socket.on("error", () => {});
    socket.on("readable", read).on("close", closed);
    socket.write(`CONNECT ${port}\n`);
  });
}
