import type { ErrorCodeName } from "@guestwire/protocol";
import { VMError } from "../error.ts";

const CODES: Record<string, ErrorCodeName> = {
  ENOENT: "NOT_FOUND",
  EEXIST: "ALREADY_EXISTS",
  EACCES: "PERMISSION_DENIED",
  EPERM: "PERMISSION_DENIED",
};

/** Gives a failed system call on the host the code that it would have in the guest. Any other error stays as it is. */
export function fromHostError(error: unknown): unknown {
  const { code, syscall, path, dest, message } = error as NodeJS.ErrnoException & { dest?: string };
  if (error instanceof VMError || code === undefined || syscall === undefined) return error;
  const where = dest ?? path;
  return new VMError(
    CODES[code] ?? "IO_FAILED",
    `on the host: ${message}`,
    { errno: code, ...(where && { path: where }) },
    { cause: error },
  );
}

/** Undefined if the call fails with one of these errnos. */
export function unless<T>(errnos: string[], call: () => T): T | undefined {
  try {
    return call();
  } catch (error) {
    if (errnos.includes((error as NodeJS.ErrnoException).code ?? "")) return undefined;
    throw error;
  }
}
