import { Socket } from "node:net";
import { Descriptor } from "./descriptor.ts";
import { checked, native } from "./native.ts";
import { wrapSocket } from "./sockets.ts";

const EAGAIN = -11;
const ACCEPT_RETRY_MS = 100;

/**
 * Calls `accept` for each peer whose CID is allowed, and closes other connections without reading from them. If
 * `listening` is given, it is the descriptor of a socket that already listens on the port.
 */
export function listenVsock(
  port: number,
  allow: (cid: number) => boolean,
  accept: (socket: Socket) => void,
  listening?: number,
): { fd: number; close(): void } {
  const listener = new Descriptor(listening ?? checked(`listen on vsock port ${port}`, native().vsockListen(port)));
  const onReadable = (): void => {
    const result = native().vsockAccept(listener.fd);
    if (result === EAGAIN) return;
    let socket: Socket;
    try {
      const [fd, cid] = checked("accept", result);
      const connection = new Descriptor(fd);
      if (!allow(cid)) {
        connection.close();
        return;
      }
      socket = toSocket(connection);
    } catch {
      // Out of descriptors. The listener stays readable, so pause instead of spinning.
      listener.whenReadable(undefined);
      setTimeout(() => listener.whenReadable(onReadable), ACCEPT_RETRY_MS);
      return;
    }
    accept(socket);
  };
  listener.whenReadable(onReadable);
  return listener;
}

/** The kernel gives up on a peer that does not answer after 2 s. */
export async function dialVsock(cid: number, port: number, signal?: AbortSignal): Promise<Socket> {
  signal?.throwIfAborted();
  const syscall = `connect to vsock ${cid}:${port}`;
  const connection = new Descriptor(checked(syscall, native().vsockConnect(cid, port)));
  let wake = (): void => {};
  try {
    await new Promise<void>((resolve) => {
      wake = resolve;
      connection.whenWritable(wake);
      signal?.addEventListener("abort", wake);
    });
    signal?.throwIfAborted();
    checked(syscall, native().socketError(connection.fd));
    return toSocket(connection);
  } finally {
    signal?.removeEventListener("abort", wake);
    connection.close();
  }
}

function toSocket(connection: Descriptor): Socket {
  try {
    return wrapSocket(connection.fd, (options) => new Socket(options));
  } finally {
    connection.close();
  }
}
