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

/**
 * Opens the adapter that `options` selects. `scratch` is the guest folder in which cases work. `signal` fires when the
 * run ends.
 */
export async function openAdapter(options: BackendOptions, scratch: string, signal: AbortSignal): Promise<Adapter> {
  if ("via" in options) return withJournal(commandPrefixAdapter(options.via, false));
  if ("viaShell" in options) return withJournal(commandPrefixAdapter(options.viaShell, true));
  if ("qga" in options) return withJournal(await qemuGuestAgentAdapter(options.qga, signal));
  if ("sandboxd" in options) return withJournal(await sandboxdAdapter(options, scratch, signal));
  return protocolAdapter(options, signal);
}

/** Records commands and their results for a tool whose own messages the suite cannot see. */
function withJournal(adapter: Adapter): Adapter {
  return {
    ...adapter,
    async open(signal, journal) {
      const { backend } = await adapter.open(signal);
      return { backend: journal ? journalBackend(backend, journal) : backend };
    },
  };
}
