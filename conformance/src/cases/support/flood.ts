// A program that prints more output than any buffer holds, and reports how far it got. Cases use it to see where
// backpressure blocks a program, and to check that every byte that it wrote arrives.
import { MIN_WINDOW_BYTES } from "@guestwire/protocol";
import { parseTarget } from "@guestwire/transport";
import type { Command } from "../../backend/backend.ts";
import type { Context } from "../../case.ts";
import { lookUntil } from "./looking.ts";
import { KiB, lineIn, MiB, range, stateOf } from "./programs.ts";

/**
 * An allowance for output that is in the program's pipe: Linux's default maximum of 1 MiB, plus one read of that size.
 */
export const PIPE_BYTES = 2 * MiB;

const LINE_BYTES = 32 * KiB;

/**
 * An allowance for the socket buffers between a backend and a stalled reader. Linux grows a TCP connection's buffers to
 * 36 MiB, and a proxy doubles the number of connections.
 */
export function socketBytes(t: Context): number {
  return (parseTarget(t.target).kind === "http" ? 84 : 12) * MiB;
}

/** The smallest window that the backend may give an execution, however short of memory it is. */
export function leastWindow(t: Context): number {
  return Math.min(t.limits.windowBytes, MIN_WINDOW_BYTES);
}

/**
 * A program that prints long numbered lines. It is a single process, so its count of lines does not depend on the order
 * in which a signal reaches several.
 */
export interface Flood {
  script: string;
  command: Command;
  /** The program's complete output, which has at least the requested size. */
  output: Buffer;
  /** How many bytes it has written, counting whole lines. */
  progress(): Promise<number>;
  /** Waits until it has written `least` bytes and then is blocked or has ended, and returns how far it came. */
  stalled(least?: number): Promise<number>;
}

export function flood(t: Context, atLeastBytes: number, stream: "stdout" | "stderr" = "stdout"): Flood {
  const count = Math.ceil(atLeastBytes / LINE_BYTES);
  const [firstNumber, padding] = [1_000_001, LINE_BYTES - 8];
  const script = `: > lines; echo $$ > flood; pad=$(printf %${padding}s x); i=${firstNumber}
    while [ $i -lt ${firstNumber + count} ]; do echo "$i$pad" >&${stream === "stdout" ? 1 : 2}; echo >> lines; i=$((i + 1)); done`;
  const progress = async (): Promise<number> => Number(await t.run("wc -c < lines")) * LINE_BYTES;
  const pad = "x".padStart(padding);
  return {
    script,
    command: t.sh(script),
    output: Buffer.concat(range(0, count - 1).map((index) => Buffer.from(`${firstNumber + index}${pad}\n`))),
    progress,
    async stalled(least = leastWindow(t)) {
      const pid = await lineIn(t, "flood");
      const describe = (bytes: number): string => `${bytes} bytes written`;
      let before = await lookUntil(t, `the program writing ${least} bytes`, progress, (now) => now >= least, describe);
      for (;;) {
        await t.sleep(t.patience(150));
        const now = await progress();
        if (now === before && !["R", "D"].includes(await stateOf(t, pid))) return now;
        before = now;
      }
    },
  };
}
