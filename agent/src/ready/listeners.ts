// Which sockets listen at an address, by the kernel's tables in /proc/net. A socket is known by its inode number.
import { createReadStream } from "node:fs";
import { realpath } from "node:fs/promises";
import { BlockList, isIPv4 } from "node:net";
import { basename } from "node:path";
import { createInterface } from "node:readline";

const TCP_LISTEN = "0A";
const UNIX_LISTENER = /^\S+ \S+ \S+ 00010000 \S+ \S+ +(\d+) (.+)$/;

/** The address at which a connection succeeded. */
export type Reached = { address: string; port: number } | { path: string };

export function listenersAt(reached: Reached): Promise<string[]> {
  return "path" in reached ? unixListeners(reached.path) : tcpListeners(reached.address, reached.port);
}

/**
 * Picks listeners as the kernel does: it prefers one on the exact address to a wildcard, and then one of the same
 * address family.
 */
async function tcpListeners(address: string, port: number): Promise<string[]> {
  const [four, six] = await Promise.all([tcpTable("tcp", port), tcpTable("tcp6", port)]);
  const wanted = new BlockList();
  wanted.addAddress(address.replace(/%.*/, ""), isIPv4(address) ? "ipv4" : "ipv6");
  const isWildcard = ({ bytes }: { bytes: Buffer }): boolean => bytes.every((byte) => byte === 0);
  const choices = [
    four.filter(({ bytes }) => wanted.check(bytes.join("."), "ipv4")),
    six.filter(({ bytes }) => wanted.check(bytes.toString("hex").replace(/.{4}(?!$)/g, "$&:"), "ipv6")),
    isIPv4(address) ? four.filter(isWildcard) : [],
    six.filter(isWildcard),
  ];
  return choices.find((choice) => choice.length > 0)?.map(({ inode }) => inode) ?? [];
}

async function tcpTable(table: string, port: number): Promise<{ bytes: Buffer; inode: string }[]> {
  const found = [];
  for await (const row of rowsOf(table)) {
    const [slot, local = "", , state, , , , , , inode = ""] = row.trim().split(/\s+/);
    if (slot === "sl") continue;
    // The table lists listeners first, and a busy guest has very many connections after them.
    if (state !== TCP_LISTEN) break;
    const [address = "", localPort = ""] = local.split(":");
    // An address is printed as 32-bit words in host byte order, which is little-endian wherever the agent runs.
    if (Number.parseInt(localPort, 16) === port) found.push({ bytes: Buffer.from(address, "hex").swap32(), inode });
  }
  return found;
}

/** The table shows each path as it was passed to bind. For a relative path, only the last component can be compared. */
async function unixListeners(path: string): Promise<string[]> {
  const resolved = (name: string): Promise<string> => realpath(name).catch(() => name);
  const wanted = await resolved(path);
  const found = [];
  for await (const row of rowsOf("unix")) {
    const [, inode, bound] = UNIX_LISTENER.exec(row) ?? [];
    if (!inode || !bound || basename(bound) !== basename(wanted)) continue;
    if (!bound.startsWith("/") || (await resolved(bound)) === wanted) found.push(inode);
  }
  return found;
}

async function* rowsOf(table: string): AsyncIterable<string> {
  const input = createReadStream(`/proc/net/${table}`, { highWaterMark: 16 * 1024 });
  try {
    yield* createInterface({ input });
  } catch {
    // A kernel without IPv6 has no tcp6.
  } finally {
    input.destroy();
  }
}
