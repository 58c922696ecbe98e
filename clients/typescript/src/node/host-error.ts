import { errorCodeOfErrno } from "@guestwire/protocol";
import { VMError } from "../error.ts";

/** Converts a failed system call on the host to the VMError that the guest would give. Other errors are unchanged. */
export function fromHostError(error: unknown): unknown {
  const { code, syscall, path, dest, message } = error as NodeJS.ErrnoException & { dest?: string };
  if (error instanceof VMError || code === undefined || syscall === undefined) return error;
  const where = dest ?? path;
  return new VMError(
    errorCodeOfErrno(code),
    `on the host: ${message}`,
    { errno: code, ...(where && { path: where }) },
    { cause: error },
  );
}

/** Returns the result of `call`, or undefined if it fails with one of these errnos. */
export function ignoringErrnos<T>(errnos: string[], call: () => T): T | undefined {
  try {
    return call();
  } catch (error) {
    if (errnos.includes((error as NodeJS.ErrnoException).code ?? "")) return undefined;
    throw error;
  }
}
