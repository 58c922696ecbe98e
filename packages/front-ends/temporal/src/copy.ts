// The activities that copy files. The destination is always a folder to copy into. With `cp`'s rule, which depends on
// whether the destination exists, a retry would copy to another place than the first attempt did.
import { lstat, mkdir } from "node:fs/promises";
import { isAbsolute, join, resolve } from "node:path";
import { type CopyResult, type VM, VMError } from "@guestwire/client";
import { type Attempt, checkInstance, withGuest } from "./attempt.ts";
import type { Copied, CopySettings, PinnedGuest } from "./calls.ts";

const SEPARATOR = process.platform === "win32" ? /[\\/]/ : "/";

export function copyIn(
  attempt: Attempt,
  guest: PinnedGuest,
  hostPath: string,
  guestFolder: string,
  { user }: CopySettings,
): Promise<Copied> {
  return copy(attempt, guest, async (vm, signal) => {
    const source = await pathBelow("copyInFrom", attempt.settings.copyInFrom, hostPath);
    await vm.files.makeDirectory(guestFolder, { createParents: true, user, signal });
    // As for `cp`, a last "." stands for what the folder holds.
    const contentOnly = /(^|\/)\.\/*$/.test(hostPath);
    return vm.files.copyIn(contentOnly ? `${source}/.` : source, guestFolder, { recursive: true, user, signal });
  });
}

export function copyOut(
  attempt: Attempt,
  guest: PinnedGuest,
  guestPath: string,
  hostFolder: string,
  { user }: CopySettings,
): Promise<Copied> {
  return copy(attempt, guest, async (vm, signal) => {
    const folder = await pathBelow("copyOutTo", attempt.settings.copyOutTo, hostFolder);
    return vm.files.copyOut(guestPath, folder, { recursive: true, user, signal });
  });
}

function copy(
  { context, settings }: Attempt,
  guest: PinnedGuest,
  work: (vm: VM, signal: AbortSignal) => Promise<CopyResult>,
): Promise<Copied> {
  return withGuest(settings, guest.guest, context.cancellationSignal, async (vm) => {
    checkInstance(vm, guest);
    const { entries, bytes, skipped } = await work(vm, context.cancellationSignal);
    // A copy takes many calls, and the guest may have been replaced between two of them.
    await vm.refreshInfo();
    checkInstance(vm, guest);
    return { entries, bytes, skipped: skipped.length };
  });
}

/**
 * Resolves a path that a workflow names to a path under `root` on the host. No component may be a symbolic link, since
 * a copy out of a guest can leave links that point anywhere. For a destination, the folders are created here one by
 * one. That is safe against a concurrent copy, because a copy never replaces a folder with a link.
 */
async function pathBelow(
  setting: "copyInFrom" | "copyOutTo",
  root: string | undefined,
  named: string,
): Promise<string> {
  const refuse = (code: VMError["code"], problem: string): VMError =>
    new VMError(code, `the host path ${JSON.stringify(named)} ${problem}`);
  if (root === undefined) throw refuse("PERMISSION_DENIED", `cannot be used: this worker has no ${setting} folder`);
  if (named === "" || named.includes("\0")) throw refuse("INVALID_ARGUMENT", "is empty, or holds a NUL");
  const parts = named.split(SEPARATOR).filter((part) => part !== "" && part !== ".");
  if (isAbsolute(named) || parts.includes(".."))
    throw refuse("PERMISSION_DENIED", `must be relative to the worker's ${setting}, with no ".."`);

  const fail = ({ code }: NodeJS.ErrnoException): never => {
    throw refuse(
      code === "ENOENT" ? "NOT_FOUND" : "IO_FAILED",
      `cannot be used below the worker's ${setting}: ${code}`,
    );
  };
  const isDestination = setting === "copyOutTo";
  let path = resolve(root);
  if (isDestination) await mkdir(path, { recursive: true }).catch(fail);
  for (const part of parts) {
    path = join(path, part);
    if (isDestination) await mkdir(path).catch((error) => error.code === "EEXIST" || fail(error));
    const found = await lstat(path).catch(fail);
    if (found.isSymbolicLink()) throw refuse("PERMISSION_DENIED", `leads through the link ${JSON.stringify(part)}`);
    if (found.isDirectory() || (found.isFile() && !isDestination)) continue;
    throw refuse("INVALID_ARGUMENT", isDestination ? "is not a folder" : "is neither a file nor a folder");
  }
  return path;
}
