// Between Node's sockets and their descriptors.
import type { Socket, SocketConstructorOpts } from "node:net";
import { checked, native } from "./native.ts";

/** Node has no public way to ask for it. A socket that has closed has none. */
export function descriptorOf(socket: object): number | undefined {
  const fd = (socket as { _handle?: { fd: number } })._handle?.fd ?? -1;
  return fd < 0 ? undefined : fd;
}

/**
 * Makes a socket of Node's for a copy of any stream socket's descriptor. Node refuses to wrap a vsock one, so the socket
 * is built on a Unix one, which is replaced before the event loop first polls it.
 */
export function wrapSocket<S extends Socket>(fd: number, make: (options: SocketConstructorOpts) => S): S {
  const own = checked("socket", native().unixSocket());
  const socket = make({ fd: own, readable: true, writable: true });
  checked("dup3", native().moveDescriptor(fd, own));
  hangUpIfReset(socket);
  return socket;
}

/**
 * A snapshot can reset a vsock connection in the guest alone, as Firecracker's does. Closing it then sends nothing, and
 * the host would wait until it next wrote. `shutdown` still sends its packet, so it is called before the close.
 */
function hangUpIfReset(socket: Socket): void {
  const close = socket._destroy;
  socket._destroy = (error, done) => {
    const fd = descriptorOf(socket);
    if (fd !== undefined) native().hangUpResetVsock(fd);
    close.call(socket, error, done);
  };
}

/**
 * Lets a Unix socket hold about twice `bytes` of what is written to it, as far as `net.core.wmem_max` allows. TCP finds
 * such a size by itself, and on vsock the reader decides, so any other connection is left alone.
 */
export function widenUnixSocket(connection: object, bytes: number): void {
  const fd = descriptorOf(connection);
  if (fd !== undefined) native().widenUnixSocket(fd, bytes);
}
