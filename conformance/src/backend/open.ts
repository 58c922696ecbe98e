import type { Adapter } from "./adapter.ts";
import { commandPrefixAdapter } from "./command-prefix.ts";
import { type ProtocolOptions, protocolAdapter } from "./protocol.ts";
import { qemuGuestAgentAdapter } from "./qemu-guest-agent.ts";

/** A backend of the protocol, a command prefix, a prefix that takes one shell string, or qemu-guest-agent's socket. */
export type BackendOptions = ProtocolOptions | { via: string } | { viaShell: string } | { qga: string };

/** `signal` fires when the run is over. */
export async function openAdapter(options: BackendOptions, signal: AbortSignal): Promise<Adapter> {
  if ("via" in options) return commandPrefixAdapter(options.via, false);
  if ("viaShell" in options) return commandPrefixAdapter(options.viaShell, true);
  if ("qga" in options) return qemuGuestAgentAdapter(options.qga, signal);
  return protocolAdapter(options, signal);
}
