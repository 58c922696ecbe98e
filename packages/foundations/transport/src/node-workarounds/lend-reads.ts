import { Socket } from "node:net";
import type { Duplex } from "node:stream";
import { descriptorOf, wrapSocket } from "@guestwire/linux";
import { LendingSocket } from "../lending-socket.ts";

/**
 * Moves an accepted socket into a LendingSocket, which Node's servers cannot create, and destroys the original. The
 * connection is returned unchanged if it is not a plain socket, or if no descriptor is free.
 */
export function lendReads(connection: Duplex): Duplex {
  const fd = connection instanceof Socket && !("encrypted" in connection) ? descriptorOf(connection) : undefined;
  if (fd === undefined) return connection;
  let lending: LendingSocket;
  try {
    lending = wrapSocket(fd, (options) => new LendingSocket(options));
  } catch {
    return connection;
  }
  const unread: Buffer | null = connection.read();
  if (unread) lending.unshift(unread);
  connection.destroy();
  return lending;
}
