// Listening sockets as plain descriptors. Each function here that fails throws a SystemError.
import { type ByteString, call, type FileCall, text } from "./file-calls.ts";
import { checked, native } from "./native.ts";

const AF_UNIX = 1;
/** The kernel lowers this to `net.core.somaxconn`. */
const BACKLOG = 65_535;

/** Port 0 takes a free one. Closing an accepted connection resets it, until `setResetOnClose` says otherwise. */
export function listenOnLoopback(family: "ipv4" | "ipv6", port: number): { fd: number; port: number } {
  const [fd, bound] = checked("listen", native().listenOnLoopback(family === "ipv6" ? 1 : 0, port, BACKLOG));
  return { fd, port: bound };
}

export function acceptConnection(listener: number): number {
  return checked("accept", native().acceptConnection(listener));
}

/**
 * Makes a listener refuse new connections and free its TCP port, even while another process holds a copy of the
 * descriptor.
 */
export function stopListening(listener: number): void {
  native().stopListening(listener);
}

export function openUnixSocket(kind: "stream" | "datagram"): number {
  return checked("socket", kind === "stream" ? native().unixSocket() : native().unixDatagramSocket());
}

/** Calls on a Unix socket's path, for `makeCalls`. The path has at most 107 bytes. */
export const socketCall = {
  listen: (fd: number, path: ByteString): FileCall[] => [
    call("bind", fd, ...unixAddress(path)),
    call("listen", fd, BACKLOG),
  ],
  connect: (fd: number, path: ByteString): FileCall => call("connect", fd, ...unixAddress(path)),
};

/** A `sockaddr_un`, and its length. */
function unixAddress(path: ByteString): [Buffer, number] {
  const address = Buffer.concat([Buffer.from(Uint16Array.of(AF_UNIX).buffer), text(path)]);
  return [address, address.length];
}
