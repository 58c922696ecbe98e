// The adapter for `--via` and `--via-shell`: it runs each command by appending it to a host command, such as `ssh
// host`.
import type { ChildProcessWithoutNullStreams } from "node:child_process";
import { once } from "node:events";
import { startHostProcess } from "../host-process.ts";
import { shellQuote } from "../shell-quote.ts";
import { type Adapter, lacking, requireFields } from "./adapter.ts";
import {
  type Backend,
  BackendError,
  type Chunk,
  type Ending,
  type Need,
  type Running,
  type SpawnCommand,
  Unsupported,
} from "./backend.ts";
import { execBySpawn, running } from "./running.ts";

// A prefix command gives only pipes and an exit code. A signal or a failed start looks like any other code, so neither
// can be checked.
const OFFERS: ReadonlySet<string> = new Set<Need>(["stream", "live-input"]);

/** With `quote`, the command is passed as a single argument for a remote shell to parse, as ssh expects. */
export function commandPrefixAdapter(prefix: string, quote: boolean): Adapter {
  const words = ({ command, args = [] }: SpawnCommand): string[] =>
    quote ? [`exec ${[command, ...args].map(shellQuote).join(" ")}`] : [command, ...args];
  return {
    name: prefix,
    offers: OFFERS,
    async open(signal) {
      const spawn: Backend["spawn"] = async (command) => {
        requireFields(command, OFFERS);
        const child = start(prefix, words(command), signal);
        if (!command.openStdin) child.stdin.end();
        await once(child, "spawn");
        return watch(child);
      };
      return { backend: { spawn, exec: (command) => execBySpawn(spawn, command) } };
    },
    async close() {},
  };
}

function start(prefix: string, words: string[], signal: AbortSignal): ChildProcessWithoutNullStreams {
  try {
    return startHostProcess(prefix, words, signal);
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code !== "E2BIG" && code !== "ERR_INVALID_ARG_VALUE") throw error;
    throw new Unsupported("cannot express these arguments on this machine's command line");
  }
}

function watch(child: ChildProcessWithoutNullStreams): Running {
  const refuse = (need: Need) => (): Promise<never> => Promise.reject(lacking(need));
  let wake = (): void => {};
  const events = (): Promise<void> =>
    new Promise((resolve) => {
      wake = resolve;
    });
  // With a "readable" listener, Node leaves unread output in place when the child exits.
  for (const stream of [child.stdout, child.stderr]) stream.on("readable", () => wake()).on("close", () => wake());
  child.on("exit", () => wake());

  async function* output(): AsyncGenerator<Chunk, Ending> {
    for (;;) {
      let idle = true;
      for (const stream of ["stdout", "stderr"] as const) {
        const data: Buffer | null = child[stream].read();
        if (!data) continue;
        idle = false;
        yield { stream, data };
      }
      if (!idle) continue;
      if (child.stdout.closed && child.stderr.closed) {
        if (child.signalCode) throw new BackendError(`the prefix command died of ${child.signalCode}`, undefined);
        if (child.exitCode !== null) return { status: "exited", exit: { code: child.exitCode } };
      }
      await events();
    }
  }

  return running(output(), {
    id: "",
    write: (data) => new Promise((resolve) => child.stdin.write(data, () => resolve())),
    endInput: async () => void child.stdin.end(),
    signal: refuse("signal"),
    cancel: refuse("cancel"),
    resize: refuse("terminal"),
    hangUp: refuse("terminal"),
  });
}
