import { Socket } from "node:net";
import type { Duplex } from "node:stream";
import { descriptorOf, wrapSocket } from "@guestwire/linux";
import { LendingSocket } from "../lending-socket.ts";

/**
 * Moves an accepted socket into a LendingSocket, which a server of Node's cannot make, and closes the one that was given.
 * A connection that is no plain socket, or that finds no free descriptor, is returned as it is.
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
