import { type ConnectionEvent, connect, type VM } from "@guestwire/client";
import { type Command, Option } from "commander";
import { note } from "./exit.ts";
import { addTargetOptions, type TargetOptions, targetOf, tokenOf } from "./target.ts";
import { parseDuration } from "./values.ts";

export interface ConnectOptions extends TargetOptions {
  reconnect?: number;
}

/** Adds `--target`, `--token-file` and `--reconnect`. */
export function addConnectOptions(command: Command): Command {
  const reconnect = new Option("--reconnect <duration>", "how long to redial a lost connection (default: 2m)");
  return addTargetOptions(command).addOption(reconnect.argParser(parseDuration));
}

/** Connects for the length of `use`. It ends by disconnecting only, so what was left in the background runs on. */
export async function withVM<T>(options: ConnectOptions, use: (vm: VM) => Promise<T>, waitMs = 0): Promise<T> {
  const vm = await connect(targetOf(options), {
    token: await tokenOf(options),
    waitMs,
    reconnectMs: options.reconnect,
    onConnection: reportConnection,
  });
  try {
    return await use(vm);
  } finally {
    await vm.close();
  }
}

function reportConnection(event: ConnectionEvent): void {
  note(event.state === "lost" ? `reconnecting: ${event.error.message}` : "reconnected");
}
