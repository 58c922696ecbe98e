import type { Command } from "../../backend/backend.ts";
import type { Context } from "../../case.ts";
import { lookUntil } from "./looking.ts";
import { range, seq } from "./programs.ts";

const LINES = 30_000;

/** A program that prints numbered blocks as fast as it can, and notes each one in a file. */
export interface Writer {
  script: string;
  command: Command;
  /** The program's complete output, which has at least the requested size. */
  output: Buffer;
  /** How many bytes it has written, counting whole blocks. */
  progress(): Promise<number>;
  /** Waits until it makes no more progress, and returns how far it came. */
  stalled(): Promise<number>;
}

/**
 * Builds a Writer. It prints the same block repeatedly, because an emulated guest is too slow to generate that many
 * numbers.
 */
export function writer(t: Context, atLeastBytes: number): Writer {
  const block = seq(LINES);
  const count = Math.ceil(atLeastBytes / block.length);
  // A signal to the process group may kill cat before it reaches the shell. The shell then sleeps, so that it counts no
  // further block.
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
