// Turns the Node process that was started into the keeper, by `execve`. The keeper then runs the same command line
// again as its child, the serving process. So the pid that an init system knows is the keeper's, and stays the same
// when the serving process is replaced.
import { builtFile, execve, setInherited } from "@guestwire/linux";
import { COMMAND_PREFIX, SOCKET_VARIABLE } from "./gen/protocol.ts";

export const KEEPER_NAME = "guestwire-keeper";
/** The name as /proc shows it. The kernel keeps only 15 characters. */
export const KEEPER_PROCESS_NAME = KEEPER_NAME.slice(0, 15);

export function keeperProgram(): string {
  return builtFile(`native/linux-${process.arch}/${KEEPER_NAME}`);
}

/** Returns only in the serving process, or if the arguments ask for something other than serving. */
export function becomeKeeper(): void {
  const args = process.argv.slice(2);
  const servesNothing = args.some((arg) => /^(-h|--help|--version|--check|--relay(=.*)?)$/.test(arg));
  if (servesNothing || process.env[SOCKET_VARIABLE]) return;
  // Node has marked the descriptors that it inherited as close-on-exec. Keep stdio open, and any descriptor that a
  // setting names, as in `--token-file /dev/fd/3`.
  const named = args.flatMap((arg) => /\/(?:dev|proc\/self)\/fd\/(\d{1,6})$/.exec(arg)?.[1] ?? []).map(Number);
  for (const fd of [0, 1, 2, ...named]) setInherited(fd, true);
  const command = [process.execPath, ...process.execArgv, "--", ...process.argv.slice(1)];
  // glibc would give each of V8's threads an arena of its own, and those arenas would retain 2 MiB of free memory.
  process.env.MALLOC_ARENA_MAX = "1";
  execve(
    keeperProgram(),
    [KEEPER_NAME],
    [
      ...Object.entries(process.env).map(([name, value]) => `${name}=${value}`),
      ...command.map((arg, index) => `${COMMAND_PREFIX}${index}=${arg}`),
    ],
  );
}
