import type { Command } from "../../backend/backend.ts";
import type { Context } from "../../case.ts";
import { lookUntil } from "./looking.ts";
import { range, seq } from "./programs.ts";

const LINES = 30_000;

/** A program that prints numbered blocks as fast as it can, and notes each one in a file. */
export interface Writer {
  script: string;
  command: Command;
  /** All that it prints: at least the bytes asked for. */
  output: Buffer;
  /** How many bytes it has written, counting whole blocks. */
  progress(): Promise<number>;
  /** Waits until it makes no more progress, and returns how far it came. */
  stalled(): Promise<number>;
}

/** Copies one block again and again, since an emulated guest takes too long to print that many numbers. */
export function writer(t: Context, atLeastBytes: number): Writer {
  const block = seq(LINES);
  const count = Math.ceil(atLeastBytes / block.length);
  // If a signal to the group reaches cat first, the shell must count no further block while it waits for its own.
  const script = `seq 1 ${LINES} > block; : > progress; i=0
    while [ $i -lt ${count} ]; do i=$((i + 1)); echo "block $i"; cat block || exec sleep 5; echo >> progress; done`;
  const progress = async (): Promise<number> => Number(await t.run("cat progress 2>/dev/null | wc -l")) * block.length;
  return {
    script,
    command: t.sh(script),
    output: Buffer.concat(range(1, count).flatMap((number) => [Buffer.from(`block ${number}\n`), block])),
    progress,
    async stalled() {
      const started = (): Promise<string> => t.run("ls progress 2>/dev/null || :");
      await lookUntil(t, "the writer's start", started, Boolean, () => 'no file named "progress"');
      for (let before = -1; ; await t.sleep(t.patience(400))) {
        const now = await progress();
        if (now === before) return now;
        before = now;
      }
    },
  };
}
