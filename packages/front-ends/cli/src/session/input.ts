import type { Child } from "@guestwire/client";

/**
 * Copies stdin to the program, at its pace, and then ends its input. It rejects only if stdin cannot be read, and then
 * leaves the input open: the program must not take a part for the whole. The first `skip` bytes are those that an
 * earlier run of the same command line delivered.
 */
export async function forwardInput(child: Child, skip = 0): Promise<void> {
  const writer = child.stdin.getWriter();
  // The program closed its input, or the session is failing and will say why.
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
