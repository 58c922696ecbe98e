import { journalBackend } from "../journal/backend.ts";
import type { Adapter } from "./adapter.ts";
import { commandPrefixAdapter } from "./command-prefix.ts";
import { type ProtocolOptions, protocolAdapter } from "./protocol.ts";
import { qemuGuestAgentAdapter } from "./qemu-guest-agent.ts";
import { type SandboxdOptions, sandboxdAdapter } from "./sandboxd.ts";

/**
 * A backend of the protocol, a command prefix, a prefix that takes one shell string, qemu-guest-agent's socket, or
 * sandboxd's address.
 */
export type BackendOptions =
  ProtocolOptions | { via: string } | { viaShell: string } | { qga: string } | SandboxdOptions;

/** `scratch` is where in the guest the cases will work. `signal` fires when the run is over. */
export async function openAdapter(options: BackendOptions, scratch: string, signal: AbortSignal): Promise<Adapter> {
  if ("via" in options) return withJournal(commandPrefixAdapter(options.via, false));
  if ("viaShell" in options) return withJournal(commandPrefixAdapter(options.viaShell, true));
  if ("qga" in options) return withJournal(await qemuGuestAgentAdapter(options.qga, signal));
  if ("sandboxd" in options) return withJournal(await sandboxdAdapter(options, scratch, signal));
  return protocolAdapter(options, signal);
}

/** Another tool's journal has the commands and their results, and not the tool's own messages. */
function withJournal(adapter: Adapter): Adapter {
  return {
    ...adapter,
    async open(signal, journal) {
      const { backend } = await adapter.open(signal);
      return { backend: journal ? journalBackend(backend, journal) : backend };
    },
  };
}
