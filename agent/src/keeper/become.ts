// The process that was started turns into the keeper, which then starts the same command again as the serving process.
import { builtFile, execve, setInherited } from "@guestwire/linux";
import { COMMAND_PREFIX, SOCKET_VARIABLE } from "./gen/protocol.ts";

export const KEEPER_NAME = "guestwire-keeper";

export function keeperProgram(): string {
  return builtFile(`native/linux-${process.arch}/${KEEPER_NAME}`);
}

/** Returns only in the serving process, or if the arguments ask for something other than serving. */
export function becomeKeeper(): void {
  const args = process.argv.slice(2);
  const servesNothing = args.some((arg) => /^(-h|--help|--version|--check|--relay(=.*)?)$/.test(arg));
  if (servesNothing || process.env[SOCKET_VARIABLE]) return;
  // Node has marked the descriptors that it inherited to be closed. A setting may name one, as `--token-file /dev/fd/3`.
  const named = args.flatMap((arg) => /\/(?:dev|proc\/self)\/fd\/(\d{1,6})$/.exec(arg)?.[1] ?? []).map(Number);
  for (const fd of [0, 1, 2, ...named]) setInherited(fd, true);
  const command = [process.execPath, ...process.execArgv, "--", ...process.argv.slice(1)];
  // glibc would give each of V8's threads a heap of its own, and those keep 2 MiB that is free.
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
