// Predicts whether `ensureWorkspace` will succeed when the agent starts, without changing anything.

import { accessSync, closeSync, constants, lstatSync, statfsSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { AT_FDCWD, type Credentials, fileCall, makeCalls, O_PATH, SystemError } from "@guestwire/linux";
import { errnoOf, messageOf } from "../fault.ts";
import { toByteString } from "../files/byte-strings.ts";
import { mayWrite, openForChown } from "../workspace.ts";

/** The magic numbers of proc and sysfs. They tell root that it may write, but let it create nothing. */
const KERNEL_FILE_SYSTEMS = [0x9fa0, 0x62656572];

/**
 * Throws unless the default user will be able to write in the workspace. If `user` is undefined, the default user is
 * the agent's own.
 */
export async function checkWorkspace(path: string, user: Credentials | undefined): Promise<void> {
  const existing = nearestExisting(path);
  const who = `uid ${user?.uid ?? process.getuid?.()}`;
  try {
    if (!statSync(existing).isDirectory()) throw new Error(`${existing} is not a folder`);
    if (KERNEL_FILE_SYSTEMS.includes(statfsSync(existing).type)) throw new Error(`${existing} belongs to the kernel`);
    // For root, this fails only where nobody can write, as on a read-only mount.
    accessSync(existing, constants.W_OK | constants.X_OK);
    if (!user) return;
    if (existing !== path) return await demandAccess(user, `${existing}/.`, "reach");
    if (mayWrite(user, statSync(path))) return await demandAccess(user, `${path}/.`, "write");
    // The mode forbids writing, but an access control list may still allow it, so try. If that fails too, check that
    // the agent could give the directory to the user.
    await demandAccess(user, `${path}/.`, "write").catch(() => {
      closeSync(openForChown(path, []));
      return demandAccess(user, path, "reach");
    });
  } catch (error) {
    const lack =
      existing === path ? `${who} cannot write in ${path}` : `${path} is missing, and cannot be made for ${who}`;
    throw new Error(`${lack}: ${messageOf(error)}`);
  }
}

function nearestExisting(path: string): string {
  try {
    lstatSync(path);
    return path;
  } catch (error) {
    if (errnoOf(error) !== "ENOENT" && errnoOf(error) !== "ENOTDIR") throw error;
    return nearestExisting(dirname(path));
  }
}

/** Tests access with the user's own rights. A path that ends in "/." also tests the right to enter that folder. */
async function demandAccess(user: Credentials, path: string, need: "reach" | "write"): Promise<void> {
  const bytes = toByteString(path);
  const call = need === "write" ? fileCall.mayWrite(AT_FDCWD, bytes) : fileCall.open(AT_FDCWD, bytes, O_PATH);
  const [result = 0] = await makeCalls([call], user, "stop");
  if (result < 0) throw new SystemError(result, `${need} ${path.replace(/\/\.$/, "")}`);
  if (need === "reach") closeSync(result);
}
