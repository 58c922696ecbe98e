import { connect, type VM, type VMError } from "@guestwire/client";
import type { Command } from "commander";
import { reportConnection } from "./connection-notice.ts";
import { note } from "./exit.ts";
import { addTargetOptions, type TargetOptions, targetOf, tokenOf } from "./target.ts";
import { parseTimeLimit } from "./values.ts";

const DEFAULT_BOOT_TIMEOUT_MS = 30_000;
/**
 * After this long the user is told that we are waiting: a VMM may leave a dial unanswered until its guest has booted.
 */
const SLOW_DIAL_MS = 3000;
/** Matches the targets that a VMM serves, which can exist before the guest's agent is listening. */
const VM_TARGET = /^(hv|v)sock:/;
/** The errors of a vsock dial while the guest has no listener yet, or has not loaded its vsock driver. */
const BOOTING_ERRNOS = ["ECONNRESET", "ETIMEDOUT", "EPIPE"];

export interface ConnectOptions extends TargetOptions {
  reconnect?: number;
  bootTimeout?: number;
}

/** Adds `--target`, `--token-file`, `--boot-timeout` and `--reconnect`. */
export function addConnectOptions(command: Command): Command {
  return addTargetOptions(command)
    .option("--boot-timeout <duration>", "how long to wait for a guest that is booting (default: 30s)", parseTimeLimit)
    .option("--reconnect <duration>", "how long to redial a lost connection (default: 2m)", parseTimeLimit);
}

/**
 * Connects, runs `use`, and disconnects. It does not dispose of the VM, so executions left in the background run on.
 *
 * With `waitMs`, the first connection is retried for that long whatever the error. Without `waitMs`, it is retried only
 * if the guest appears to be booting.
 */
export async function withVM<T>(options: ConnectOptions, use: (vm: VM) => Promise<T>, waitMs?: number): Promise<T> {
  const target = targetOf(options);
  const settings = { token: await tokenOf(options), reconnectMs: options.reconnect, onConnection: reportConnection };
  const dial = (limitMs: number): Promise<VM> => connect(target, { ...settings, waitMs: limitMs });
  const bootTimeoutMs = options.bootTimeout ?? DEFAULT_BOOT_TIMEOUT_MS;
  const mayBeBooting = waitMs === undefined && bootTimeoutMs > 0 && VM_TARGET.test(target);
  const vm = await (mayBeBooting ? waitForBoot(target, dial, bootTimeoutMs) : dial(waitMs ?? 0));
  try {
    return await use(vm);
  } finally {
    await vm.close();
  }
}

async function waitForBoot(target: string, dial: (limitMs: number) => Promise<VM>, limitMs: number): Promise<VM> {
  let said = false;
  const sayWaiting = (): void => {
    if (!said) note(`waiting for the agent at ${target}, whose guest may still be booting`);
    said = true;
  };
  const slow = setTimeout(sayWaiting, SLOW_DIAL_MS);
  try {
    return await dial(0);
  } catch (error) {
    if (!looksLikeBooting(error)) throw error;
    sayWaiting();
    return await dial(limitMs);
  } finally {
    clearTimeout(slow);
  }
}

/**
 * Whether the error could come from a guest that is still booting. It is false if the VMM itself is not there: its
 * socket is missing, dead or forbidden, or no guest has that CID.
 */
function looksLikeBooting(error: unknown): boolean {
  if ((error as VMError).code !== "UNAVAILABLE") return false;
  for (let cause = error; cause instanceof Error; cause = cause.cause) {
    const { code = "", syscall, permanent } = cause as NodeJS.ErrnoException & { permanent?: boolean };
    if (permanent || (syscall !== undefined && !BOOTING_ERRNOS.includes(code))) return false;
  }
  return true;
}
