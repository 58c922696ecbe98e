// For tests: stands in for someone who has never used guestwire on this machine.
//
// A new user has an empty home folder, so the caches of npm, Go, pip, uv and guestwire are all empty. Commands get none
// of the caller's variables, apart from those that say how to reach the package registries, and their PATH has nothing
// from the caller's home folder or from this checkout.
//
// When root asks for an unprivileged user, each command runs in a mount namespace of its own, in which /etc/passwd and
// /etc/group have one more account. The machine's own files are never changed. A caller who is not root keeps their uid.
import { execFileSync } from "node:child_process";
import { chmodSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { type Command, findProgram, reportOnStderr, runOnHost } from "@guestwire/image";
import { ROOT } from "./step.mjs";

const NODE_24 = "nodejs=24.16.0";
const ACCOUNT = "newcomer";
/** Also the account's gid. Debian reserves this range, and `adduser` never gives it out. */
const UID = 60_999;
/** Proxies, certificates, registries and mirrors, and how to show output. */
const INHERITED_VARIABLES =
  /^(\w+_proxy|\w*(CERTS?|CA_BUNDLE|CAINFO)(_FILE|_DIR)?|npm_config_registry|GO(PROXY|SUMDB)|PIP_INDEX_URL|GUESTWIRE_DEBIAN_\w+|LANG|TERM)$/i;

export interface NewUserOptions {
  /** Gives up root's rights, if the caller has them. */
  unprivileged: boolean;
  /** Puts Node 24 and its npm on PATH, in place of the caller's Node. */
  node24: boolean;
}

export interface NewUser {
  home: string;
  /** Put this before a command to run it as the user. `NAME=value` words may come between the two, as after `env`. */
  prefix: Command;
  /** Makes the user the owner of a file or a tree that the caller has written. */
  own(path: string): void;
  /** Removes the home folder. */
  remove(): void;
}

export async function createNewUser({ unprivileged, node24 }: NewUserOptions): Promise<NewUser> {
  const folder = mkdtempSync(join(tmpdir(), "guestwire-user-"));
  const home = join(folder, "home");
  const switchesUser = unprivileged && process.getuid?.() === 0;
  const own = (path: string): void => {
    if (switchesUser) execFileSync("chown", ["-hR", `${UID}:${UID}`, path]);
  };
  const remove = (): void => {
    // Go makes the folders of its module cache read-only.
    execFileSync("find", [folder, "-type", "d", "!", "-perm", "-u=rwx", "-exec", "chmod", "u+rwx", "{}", ";"]);
    rmSync(folder, { recursive: true });
  };
  try {
    chmodSync(folder, 0o755);
    mkdirSync(home);
    own(home);
    const path = [await linkNode(folder, node24), ...systemFolders(unprivileged)].join(delimiter);
    const inherited = Object.entries(process.env).filter(([name]) => INHERITED_VARIABLES.test(name));
    const variables = [...inherited.map((pair) => pair.join("=")), `HOME=${home}`, `PATH=${path}`];
    const env: Command = ["/usr/bin/env", "-i", ...variables];
    return { home, prefix: switchesUser ? [...switchToAccount(folder, home), ...env] : env, own, remove };
  } catch (error) {
    remove();
    throw error;
  }
}

/** The folders of the caller's PATH that any user has. Debian puts the sbin folders on root's PATH alone. */
function systemFolders(unprivileged: boolean): string[] {
  const isPersonal = (folder: string): boolean => folder.startsWith(`${homedir()}/`) || folder.startsWith(ROOT);
  return (process.env.PATH ?? "")
    .split(delimiter)
    .filter((folder) => !isPersonal(folder) && !folder.includes("node_modules"))
    .filter((folder) => !(unprivileged && folder.endsWith("/sbin")));
}

/** Returns a new folder with links to node, npm and npx. A conda environment's own has other programs too. */
async function linkNode(folder: string, node24: boolean): Promise<string> {
  const installed = node24 ? await installNode24(join(folder, "conda")) : join(process.execPath, "..");
  const bin = join(folder, "bin");
  mkdirSync(bin);
  for (const name of ["node", "npm", "npx"]) symlinkSync(join(installed, name), join(bin, name));
  return bin;
}

/** A conda environment cannot be moved, and another user cannot read the caller's cache, so it is installed each time. */
async function installNode24(root: string): Promise<string> {
  const micromamba = findProgram("micromamba");
  if (!micromamba) throw new Error("Node 24 is fetched from conda-forge, which needs micromamba on PATH");
  reportOnStderr(`fetching ${NODE_24} from conda-forge`);
  const where = ["--root-prefix", root, "--name", "node", "--override-channels", "--channel", "conda-forge"];
  await runOnHost([micromamba, "create", "--yes", "--quiet", ...where, NODE_24], {
    // With a HOME of its own, micromamba does not add the environment to the caller's list of them.
    env: { CONDA_PKGS_DIRS: join(root, "pkgs"), HOME: root },
  });
  return join(root, "envs/node/bin");
}

/** The account has a home folder and a login shell, as a person's does and `nobody` does not. */
function switchToAccount(folder: string, home: string): Command {
  const entries = { passwd: `${ACCOUNT}:x:${UID}:${UID}::${home}:/bin/bash`, group: `${ACCOUNT}:x:${UID}:` };
  for (const [name, entry] of Object.entries(entries)) {
    writeFileSync(join(folder, name), `${readFileSync(`/etc/${name}`, "utf8")}${entry}\n`);
  }
  const mountBoth = 'mount --bind "$0/passwd" /etc/passwd; mount --bind "$0/group" /etc/group; exec "$@"';
  const setpriv = ["setpriv", `--reuid=${UID}`, `--regid=${UID}`, "--clear-groups"];
  return ["unshare", "--mount", "sh", "-ec", mountBoth, folder, ...setpriv];
}
