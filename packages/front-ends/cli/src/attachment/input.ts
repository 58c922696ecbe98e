import type { Child } from "@guestwire/client";

/**
 * Copies stdin to the program as fast as the program reads it, and then closes the program's input.
 *
 * It rejects only if stdin cannot be read. The program's input then stays open, so that the program does not mistake
 * partial input for all of it. The first `skip` bytes are dropped: an earlier run of the same command line sent them.
 */
export async function forwardInput(child: Child, skip = 0): Promise<void> {
  const writer = child.stdin.getWriter();
  // A write fails if the program closed its input, or if the execution's stream is failing, which reports its own
  // error.
  const refused = (): boolean => true;
  try {
    for await (const chunk of process.stdin) {
      const fresh: Buffer = chunk.subarray(skip);
      skip -= chunk.length - fresh.length;
      if (await writer.write(fresh).catch(refused)) return;
    }
  } catch (cause) {
    throw new Error(`cannot read stdin: ${(cause as Error).message}`, { cause });
  }
  await writer.close().catch(refused);
}
