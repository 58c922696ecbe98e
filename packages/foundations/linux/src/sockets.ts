// Converts between Node's sockets and file descriptors.
import type { Socket, SocketConstructorOpts } from "node:net";
import { checked, native } from "./native.ts";

/** Returns a socket's file descriptor, or undefined if it has closed. Node has no public API for this. */
export function descriptorOf(socket: object): number | undefined {
  const fd = (socket as { _handle?: { fd: number } })._handle?.fd ?? -1;
  return fd < 0 ? undefined : fd;
}

/**
 * Wraps a duplicate of any stream socket's descriptor in a Node socket. Node refuses to wrap a vsock descriptor, so the
 * socket is created around a Unix socket, whose descriptor is replaced with dup3 before the event loop first polls it.
 */
export function wrapSocket<S extends Socket>(fd: number, make: (options: SocketConstructorOpts) => S): S {
  const own = checked("socket", native().unixSocket());
  const socket = make({ fd: own, readable: true, writable: true });
  checked("dup3", native().moveDescriptor(fd, own));
  hangUpIfReset(socket);
  return socket;
}

/**
 * A snapshot can reset only the guest's end of a vsock connection, as Firecracker's does. Closing that socket sends
 * nothing, so the host would not notice until its next write. `shutdown` still sends its packet, so it is called before
 * the close.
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
 * Enlarges a Unix socket's send buffer to about twice `bytes`, as far as `net.core.wmem_max` allows. Any other
 * connection is left alone: TCP tunes its buffer by itself, and on vsock the reader decides the size.
 */
export function widenUnixSocket(connection: object, bytes: number): void {
  const fd = descriptorOf(connection);
  if (fd !== undefined) native().widenUnixSocket(fd, bytes);
}
