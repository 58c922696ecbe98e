import { MIN_WINDOW_BYTES } from "@guestwire/protocol";
import { parseTarget } from "@guestwire/transport";
import type { Command } from "../../backend/backend.ts";
import type { Context } from "../../case.ts";
import { lookUntil } from "./looking.ts";
import { KiB, lineIn, MiB, range, stateOf } from "./programs.ts";

/** The most that Linux lets a pipe hold by default, and a last read of that size. */
export const PIPE_BYTES = 2 * MiB;

const LINE_BYTES = 32 * KiB;

/**
 * Room for the buffers between a backend and a reader that has stalled. Linux grows those of a TCP connection to 36 MiB,
 * and a proxy makes two connections of one.
 */
export function socketBytes(t: Context): number {
  return (parseTarget(t.target).kind === "http" ? 84 : 12) * MiB;
}

/** How much unacknowledged output every backend takes, however short of memory it is. */
export function leastWindow(t: Context): number {
  return Math.min(t.limits.windowBytes, MIN_WINDOW_BYTES);
}

/** A single process that prints long numbered lines, so that no order of signals can blur how far it came. */
export interface Flood {
  script: string;
  command: Command;
  /** All that it prints: at least the bytes asked for. */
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
