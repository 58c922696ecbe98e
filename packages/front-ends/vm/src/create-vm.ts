import { connect, type VM, VMError } from "@guestwire/client";
import { kernelCommandLine } from "./kernel-command-line.ts";
import { type GuestEnding, Machine } from "./machine.ts";
import { resolveOptions, type Settings, type VMOptions } from "./options.ts";

/** A guest that this process booted. It lives until `dispose`, or until this process ends. */
export interface QemuVM extends VM {
  /** Resolves once QEMU has ended and nothing of it is left. Calls that were still waiting then fail. */
  readonly ended: Promise<GuestEnding>;
  /** Freezes the guest. Connections survive, and its clocks catch up when it resumes. */
  pause(): Promise<void>;
  resume(): Promise<void>;
  /** The last lines of the console, up to 64 KiB, without control characters. */
  consoleTail(lines?: number): string;
}

const LINES_IN_ERRORS = 40;
/** After the guest has ended, how long the connection stays open to read answers that it had already sent. */
const LAST_ANSWERS_MS = 1000;
const BOOT_ENDINGS: Record<GuestEnding, string> = {
  "powered-off": "it powered off",
  reset: "its kernel panicked or rebooted",
  stopped: "it was stopped",
  crashed: "QEMU or its vsock daemon failed",
};

/** Boots a QEMU guest with the agent in it, and connects. What that needs is fetched on first use. */
export async function createVM(options: VMOptions = {}): Promise<QemuVM> {
  const settings = resolveOptions(options);
  const commandLine = kernelCommandLine(settings);
  const machine = new Machine(settings);
  const giveUp = new AbortController();
  const onAbort = (): void =>
    giveUp.abort(new VMError("ABORTED", "the boot was aborted by its signal", {}, { cause: options.signal?.reason }));
  options.signal?.addEventListener("abort", onAbort);
  if (options.signal?.aborted) onAbort();
  try {
    const vm = await boot(machine, settings, commandLine, giveUp);
    // Without this, calls would go on redialling a guest that is gone.
    machine.ended.then(() => setTimeout(() => vm.close().catch(() => {}), LAST_ANSWERS_MS).unref());
    return Object.assign(vm, {
      ended: machine.ended,
      pause: () => machine.signal("SIGSTOP"),
      resume: () => machine.signal("SIGCONT"),
      consoleTail: (lines?: number) => machine.console.lastLines(lines),
    });
  } catch (error) {
    await machine.stop();
    throw explain(giveUp.signal.reason ?? error, machine.console.lastLines(LINES_IN_ERRORS));
  } finally {
    options.signal?.removeEventListener("abort", onAbort);
  }
}

async function boot(machine: Machine, settings: Settings, commandLine: string, giveUp: AbortController): Promise<VM> {
  const { token, reconnectMs, silenceMs, onConnection, bootTimeoutMs } = settings;
  const { signal } = giveUp;
  signal.throwIfAborted();
  const givenUp = new Promise<never>((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)));
  let booting = true;
  machine.ended.then((ending) => booting && giveUp.abort(new Error(BOOT_ENDINGS[ending])));
  let timer: NodeJS.Timeout | undefined;
  try {
    const target = await Promise.race([machine.start(commandLine), givenUp]);
    const late = new VMError("TIMED_OUT", `the agent did not answer within ${bootTimeoutMs} ms of the start`);
    timer = setTimeout(() => giveUp.abort(late), bootTimeoutMs);
    await Promise.race([machine.untilAgentIsReady(), givenUp]);
    const onDispose = (): Promise<void> => machine.stop();
    return await connect(target, {
      token,
      reconnectMs,
      silenceMs,
      onConnection,
      onDispose,
      signal,
      waitMs: bootTimeoutMs,
    });
  } finally {
    booting = false;
    clearTimeout(timer);
  }
}

function explain(error: Error, tail: string): VMError {
  if (error instanceof VMError && error.code === "ABORTED") return error;
  const message = `the guest did not boot: ${error.message}${tail && `\nThe end of its console:\n${tail}`}`;
  return new VMError(error instanceof VMError ? error.code : "UNAVAILABLE", message, {}, { cause: error });
}
