import { Descriptor, listenOnLoopback } from "@guestwire/linux";
import { errnoOf } from "../fault.ts";
import { connectionFault } from "./endpoint.ts";

const NO_IPV6 = ["EAFNOSUPPORT", "EADDRNOTAVAIL"];
/** How many free ports are tried, because a port that is free on 127.0.0.1 may be in use on ::1. */
const FREE_PORT_TRIES = 16;

/** Listens on 127.0.0.1 and, if the guest has it, on ::1, since "localhost" may mean either. Port 0 takes a free one. */
export function listenOnPort(wanted: number): { port: number; sockets: Descriptor[] } {
  for (let tries = 1; ; tries++) {
    try {
      return listenOnBoth(wanted);
    } catch (error) {
      if (wanted !== 0 || tries === FREE_PORT_TRIES) throw connectionFault("listen on", { port: wanted }, error);
    }
  }
}

function listenOnBoth(wanted: number): { port: number; sockets: Descriptor[] } {
  const { fd, port } = listenOnLoopback("ipv4", wanted);
  const ipv4 = new Descriptor(fd);
  try {
    return { port, sockets: [ipv4, new Descriptor(listenOnLoopback("ipv6", port).fd)] };
  } catch (error) {
    if (NO_IPV6.includes(errnoOf(error) ?? "")) return { port, sockets: [ipv4] };
    ipv4.close();
    throw error;
  }
}
