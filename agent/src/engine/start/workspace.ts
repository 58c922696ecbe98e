import { chownSync, mkdirSync } from "node:fs";
import { credentialsFor, type StartDefaults } from "./plan.ts";
import { findAccount } from "./users.ts";

/** Creates the workspace for the default user. One that exists is left as it is, and false is returned. */
export function createWorkspace({ workspace, user }: Pick<StartDefaults, "workspace" | "user">): boolean {
  const owner = user === "" ? undefined : credentialsFor(findAccount(user));
  if (mkdirSync(workspace, { recursive: true, mode: 0o755 }) === undefined) return false;
  if (owner) chownSync(workspace, owner.uid, owner.gid);
  return true;
}
