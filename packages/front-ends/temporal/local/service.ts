import type { Command } from "@guestwire/image";
import { type Supervised, startSupervised } from "../../vm/src/supervised.ts";

const KEPT_CHARS = 64 * 1024;
const READY_LIMIT_MS = 5 * 60_000;

export interface Service extends Supervised {
  /** Returns the last part of the program's output. */
  printed(): string;
}

/** Starts a program that cannot outlive this process, and waits until its output matches `ready`. */
export async function startService(
  command: Command,
  ready: RegExp,
  env: Record<string, string> = {},
): Promise<Service> {
  const service = startSupervised(command, env);
  let printed = "";
  const limit = setTimeout(service.stop, READY_LIMIT_MS);
  await new Promise<void>((resolve, reject) => {
    for (const stream of [service.child.stdout, service.child.stderr]) {
      stream?.setEncoding("utf8").on("data", (text) => {
        printed = (printed + text).slice(-KEPT_CHARS);
        if (ready.test(printed)) resolve();
      });
    }
    service.closed.then(() => reject(new Error(`${command.join(" ")} did not become ready:\n${printed}`)));
  }).finally(() => clearTimeout(limit));
  return { ...service, printed: () => printed };
}
