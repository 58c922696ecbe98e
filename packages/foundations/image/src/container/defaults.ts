// Makes a container image's ENV, USER and WORKDIR the agent's defaults, by writing them into its settings.

import { posix } from "node:path";
import { DEFAULT_LIMITS, ENV_NAME_PATTERN } from "@guestwire/protocol";
import { IMAGE_SETTINGS } from "@guestwire/protocol/init";
import { provideFolder } from "./add-agent.ts";
import { readSmallFile } from "./content.ts";
import { type Folder, find, MAX_ID, ownedByRoot, put, quoted, resolvePath, toRaw } from "./inodes.ts";
import type { Job } from "./job.ts";
import type { RunSettings } from "./manifests.ts";

const PROFILE_FOLDER = "/etc/profile.d";
/** The name sorts first in the folder, so that the image's own scripts can still add to the PATH. */
const PROFILE_SCRIPT = "00-guestwire-path.sh";
const DEFAULT_WORKSPACE = "/workspace";
/** The agent sets this variable for each command, so an image may not. */
const RESERVED_VARIABLE = "GUESTWIRE_EXECUTION";

/** The part of the agent's settings that matters here. */
interface AgentSettings {
  env?: string | string[];
  user?: string;
  workspace?: string;
  keepWorkspaceOwner?: boolean;
}

/** If the image already has a settings file for the agent, the values in that file take precedence. */
export async function addDefaults(root: Folder, image: RunSettings, job: Job): Promise<void> {
  const own = await readSettings(root);
  const settings: AgentSettings = {};
  const variables = usableVariables(image.Env ?? [], job);
  if (own.user === undefined) {
    const { user, hasHome } = await resolveUser(root, image.User ?? "");
    settings.user = user;
    if (!hasHome && !variables.some((entry) => entry.startsWith("HOME="))) variables.push("HOME=/");
  }
  if (own.workspace === undefined && image.WorkingDir) {
    settings.workspace = posix.resolve("/", image.WorkingDir);
    if (prepareWorkspace(root, settings.workspace, job)) settings.keepWorkspaceOwner = true;
  }
  const ownVariables = typeof own.env === "string" ? own.env.split(",").map((entry) => entry.trim()) : own.env;
  const merged = { ...settings, ...own, env: [...variables, ...(ownVariables ?? [])] };

  provideFolder(root, posix.dirname(IMAGE_SETTINGS));
  // If the settings file is a symbolic link, replace the link itself: its target may be hidden by a mount in the guest.
  const names = [...resolvePath(root, posix.dirname(IMAGE_SETTINGS)), posix.basename(IMAGE_SETTINGS)];
  const earlier = find(root, IMAGE_SETTINGS);
  const content = Buffer.from(`${JSON.stringify(merged, null, 2)}\n`);
  put(root, names, { ...(earlier?.kind === "file" ? earlier : ownedByRoot(0o644)), kind: "file", content });
  const path = merged.env.findLast((entry) => String(entry).startsWith("PATH="))?.slice("PATH=".length);
  if (path) keepPathAtLogin(root, path);
}

/**
 * Adds a profile script that restores the image's PATH, since Debian's and Alpine's /etc/profile replace it. Docker's
 * shells never read that file, but the login shell of `guestwire shell` does.
 */
function keepPathAtLogin(root: Folder, path: string): void {
  if (find(root, PROFILE_FOLDER)?.kind !== "folder") return;
  const word = `'${path.replaceAll("'", "'\\''")}'`;
  const script = `# Written by guestwire image. Puts the image's PATH back where /etc/profile has replaced it.
case ":$PATH:" in *:${word}:*) ;; *) export PATH=${word}":$PATH" ;; esac
`;
  const names = [...resolvePath(root, PROFILE_FOLDER), PROFILE_SCRIPT];
  put(root, names, { ...ownedByRoot(0o644), kind: "file", content: Buffer.from(script) });
}

async function readSettings(root: Folder): Promise<AgentSettings> {
  const bytes = await readSmallFile(root, IMAGE_SETTINGS);
  if (!bytes) return {};
  let settings: AgentSettings | null;
  try {
    settings = JSON.parse(new TextDecoder().decode(bytes));
  } catch (cause) {
    throw new Error(`its ${IMAGE_SETTINGS} is not JSON`, { cause });
  }
  if (typeof settings !== "object" || settings === null || Array.isArray(settings)) {
    throw new Error(`its ${IMAGE_SETTINGS} must hold a JSON object`);
  }
  if (settings.env !== undefined && typeof settings.env !== "string" && !Array.isArray(settings.env)) {
    throw new Error(`"env" in its ${IMAGE_SETTINGS} must be a list of NAME=VALUE`);
  }
  return settings;
}

/**
 * Drops the variables that the agent would refuse, since one would keep it from starting. Warnings never show a value.
 */
function usableVariables(entries: string[], job: Job): string[] {
  const refused: string[] = [];
  const usable = entries.filter((entry) => {
    // In Docker, an entry with no "=" means that the variable is not set.
    if (!entry.includes("=")) return false;
    const name = entry.slice(0, entry.indexOf("="));
    const fits = Buffer.byteLength(entry) <= DEFAULT_LIMITS.maxEnvVarBytes && !entry.includes("\0");
    if (fits && ENV_NAME_PATTERN.test(name) && name !== RESERVED_VARIABLE) return true;
    refused.push(quoted(name));
    return false;
  });
  if (refused.length > 0) {
    const rule = 'a name has letters, digits and "_", and a value no NUL and less than 128 KiB';
    job.warnings.push(`the image's ENV ${refused.slice(0, 20).join(", ")} was left out: ${rule}`);
  }
  const { maxEnvVars, maxEnvTotalBytes } = DEFAULT_LIMITS;
  if (usable.length >= maxEnvVars || Buffer.byteLength(usable.join("")) >= maxEnvTotalBytes) {
    throw new Error(`its ENV is over the limit of ${maxEnvVars} variables and ${maxEnvTotalBytes} bytes`);
  }
  return usable;
}

/**
 * Translates USER into a setting that the agent reads as Docker would. An unknown name is refused here, since it would
 * keep the agent from starting.
 */
async function resolveUser(root: Folder, spelled: string): Promise<{ user: string; hasHome: boolean }> {
  const [givenUser, ...rest] = spelled.split(":");
  const [who, group] = [givenUser || "0", rest.join(":")];
  const account = await lookUp(root, "/etc/passwd", who);
  if (group) await lookUp(root, "/etc/group", group);
  // For a uid with no passwd entry, Docker uses group 0 and the agent would use the uid, so the group is made explicit.
  return { user: group || !account ? `${who}:${group || 0}` : who, hasHome: Boolean(account?.[5]) };
}

/**
 * Returns the fields of the passwd or group entry for a name or an id. A name must have an entry, and an id need not.
 */
async function lookUp(root: Folder, table: string, key: string): Promise<string[] | undefined> {
  const lines = (await readSmallFile(root, table))?.toString().split("\n") ?? [];
  const isId = /^\d+$/.test(key) && Number(key) <= MAX_ID;
  const rows = lines.map((line) => line.trim().split(":")).filter(([name = ""]) => /^[^#]/.test(name));
  const row = rows.find(([name, , id]) => name === key || (isId && id === String(Number(key))));
  if (row || isId) return row;
  throw new Error(`its USER names ${quoted(key)}, which is not in its ${table}`);
}

/**
 * Creates the workspace, since that cannot be done later on a read-only root. Returns true if the agent must be told
 * not to change the folder's owner.
 */
function prepareWorkspace(root: Folder, path: string, job: Job): boolean {
  if (path.includes("\0")) throw new Error("its WORKDIR has a NUL byte");
  const hasContent = provideFolder(root, toRaw(path)).children.size > 0;
  const [top] = resolvePath(root, toRaw(path));
  if (hasContent && (top === "tmp" || top === "run")) {
    job.warnings.push(`the guest mounts a tmpfs on /${top}, which hides the files of the WORKDIR ${quoted(path)}`);
  }
  // The agent changes the owner of a folder that has content only if it is the default workspace.
  return hasContent && path === DEFAULT_WORKSPACE;
}
