import { fail, show } from "../run/assertions.ts";
import type { Backend, Chunk, Ending, ExecCommand, Result, Running } from "./backend.ts";

/**
 * The most output that the runner keeps of one program. No case expects as much, and endless output cannot exhaust
 * memory.
 */
export const MAX_KEPT_BYTES = 512 << 20;

export type Controls = Omit<Running, "read" | "onOutput" | "readUntil" | "finish">;

/** Builds a Running from a source that yields the output and returns the ending. */
export function running(source: AsyncIterator<Chunk, Ending>, controls: Controls): Running {
  const kept = { stdout: [] as Uint8Array[], stderr: [] as Uint8Array[] };
  let keptBytes = 0;
  let listener: ((chunk: Chunk) => void) | undefined;
  let ending: Ending | undefined;
  let failure: { error: unknown } | undefined;

  async function read(): Promise<Chunk | undefined> {
    const next = await source.next().catch((error: unknown) => {
      failure = { error };
    });
    if (failure || !next) throw failure?.error;
    if (next.done) {
      ending ??= next.value;
      return undefined;
    }
    keptBytes += next.value.data.length;
    if (keptBytes > MAX_KEPT_BYTES) fail("the output", "an end", `more than ${MAX_KEPT_BYTES} bytes`);
    kept[next.value.stream].push(next.value.data);
    listener?.(next.value);
    return next.value;
  }

  return {
    ...controls,
    read,
    onOutput(given) {
      listener = given;
    },
    async readUntil(text: string): Promise<string> {
      for (;;) {
        const stdout = Buffer.concat(kept.stdout);
        if (stdout.includes(text)) return stdout.toString();
        if (await read()) continue;
        const stderr = Buffer.concat(kept.stderr);
        fail("stdout", `it to hold ${show(text)}`, `its end after ${show(stdout)}, and stderr ${show(stderr)}`);
      }
    },
    async finish(): Promise<Result> {
      while (await read());
      return { ...(ending as Ending), stdout: Buffer.concat(kept.stdout), stderr: Buffer.concat(kept.stderr) };
    },
  };
}

/** Implements `exec` for a tool that can only spawn. It writes the input while it reads the output, so neither blocks. */
export async function execBySpawn(spawn: Backend["spawn"], { stdin = "", ...command }: ExecCommand): Promise<Result> {
  const child = await spawn({ ...command, openStdin: true });
  const [result] = await Promise.all([child.finish(), child.write(stdin).then(child.endInput)]);
  return result;
}
