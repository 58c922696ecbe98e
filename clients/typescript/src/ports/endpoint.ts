import type { GuestPort } from "../api/ports.ts";
import { invalid, VMError } from "../error.ts";
import type { Channel } from "../wire/channel.ts";

/** The first revision of the protocol that has `address`. */
const ADDRESS_REVISION = 2;

export type EndpointFields = { port: number } | { socketPath: string } | { address: { host: string; port: number } };

/** The fields of a request that say where to connect. */
export function endpointRequest(channel: Channel, to: GuestPort): EndpointFields {
  if (typeof to === "number" && isPort(to)) return { port: to };
  if (typeof to === "string" && !/^\d*$/.test(to)) return { socketPath: to };
  if (typeof to !== "object" || !to.host || !isPort(to.port)) {
    const forms = "a number from 1 to 65535, the path of a socket, or { host, port }";
    throw invalid("port", `is ${JSON.stringify(to)}: give ${forms}`);
  }
  if (channel.info.protocolRevision < ADDRESS_REVISION)
    throw new VMError("UNSUPPORTED", "this agent can reach only 127.0.0.1 and ::1: give a port alone, or upgrade it");
  return { address: { host: to.host, port: to.port } };
}

export function describeEndpoint(to: GuestPort): string {
  if (typeof to === "string") return JSON.stringify(to);
  return typeof to === "number" ? `port ${to}` : `port ${to.port} at ${to.host}`;
}

export function isPort(port: number): boolean {
  return Number.isInteger(port) && port >= 1 && port <= 65535;
}
