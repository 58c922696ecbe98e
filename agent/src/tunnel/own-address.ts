import { BlockList, isIP } from "node:net";
import { networkInterfaces } from "node:os";
import { invalid, quote } from "../fault.ts";

const FIELD = "address.host";

/**
 * Validates that `host` is an address of the guest itself, and returns the address to connect to, or undefined for a
 * general name of the loopback. Any other host is refused, because a tunnel must not be a way into the guest's network.
 */
export function ownAddress(host: string, interfaces: typeof networkInterfaces = networkInterfaces): string | undefined {
  // Servers print these names as the address that they listen on, so they are taken to mean the loopback.
  if (host === "localhost" || host === "0.0.0.0" || host === "::") return undefined;
  if (isIP(host) === 0)
    throw invalid(FIELD, `${quote(host)} is not an IP address: give one of the guest's own, such as 127.0.1.1`);
  const [address = "", zone] = host.split("%");
  const family = familyOf(address);
  const loopback = new BlockList();
  loopback.addSubnet("127.0.0.0", 8);
  loopback.addAddress("::1", "ipv6");
  if (loopback.check(address, family)) return address;

  const assigned = Object.entries(interfaces()).flatMap(([name, addresses = []]) =>
    addresses.map((each) => ({ ...each, name })),
  );
  for (const each of assigned) {
    // BlockList is used because it compares addresses by value, however they are spelled.
    const own = new BlockList();
    own.addAddress(each.address, familyOf(each.address));
    // The zone must match too, because on another interface the same link-local address belongs to another machine.
    if (own.check(address, family) && (zone === undefined || zone === each.name))
      return each.scopeid ? `${each.address}%${each.name}` : each.address;
  }
  const others = assigned.filter(({ address }) => !loopback.check(address, familyOf(address)));
  const choices = ["a loopback address", ...others.slice(0, 8).map(({ address }) => address)];
  throw invalid(FIELD, `${quote(host)} is not an address of the guest: give ${choices.join(" or ")}`);
}

function familyOf(address: string): "ipv4" | "ipv6" {
  return address.includes(":") ? "ipv6" : "ipv4";
}
