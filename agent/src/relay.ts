import { once } from "node:events";
import { connect } from "node:net";
import { parseListenAddress } from "@guestwire/transport/listen";
import { messageOf } from "./fault.ts";

/** Joins stdin and stdout to a running agent's socket, until either side closes. */
export async function relay(address: string): Promise<void> {
  const parsed = parseListenAddress(address);
  if (parsed.kind !== "unix") throw new Error("--relay takes the running agent's socket, as unix:/path");
  const socket = connect({ path: parsed.path });
  await once(socket, "connect").catch((error) => {
    throw new Error(`cannot reach an agent at ${address}: ${messageOf(error)}`);
  });
  const leave = (): void => void process.stdout.write("", () => process.exit(0));
  process.stdout.on("error", () => process.exit(0));
  process.stdin.on("error", leave).pipe(socket).on("error", leave).on("close", leave).pipe(process.stdout);
}
