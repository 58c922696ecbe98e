// The layout of a bundle, and the protocol by which `guestwire upgrade` sends one to `guestwire-agent --receive-bundle`
// in the guest.
//
// 1. The receiver prints an `Installed`, which describes the bundle that it has.
// 2. The sender writes a `BundleListing`, then the bytes of each file in `filesToSend`, and closes the input.
// 3. The receiver prints an `Outcome`. It may also do so at any earlier point.
//
// Each message is one line of JSON. The receiver is the agent that is being replaced, so the senders of all later
// releases must keep speaking this protocol.

import { KEEPER_AFTER_ARCH, KEEPER_BEFORE_ARCH } from "./init/gen/shared.ts";

export { LAUNCHER } from "./init/gen/shared.ts";

export const RECEIVE_FLAG = "--receive-bundle";
export const MANIFEST = "guestwire-bundle.json";
/**
 * The folders that guestwire owns in a bundle. Anything else in the bundle's directory belongs to the user, and an
 * upgrade keeps it.
 */
export const BUNDLE_FOLDERS: readonly string[] = ["agent", "bin", "lib", "libexec", "licenses"];
export const MAX_LINE_BYTES = 1 << 20;

/**
 * How an init's reload command talks to the agent, through files in the state directory. The command creates the
 * `request` file and signals the keeper. The agent then writes one line to the `outcome` file, which begins with the
 * word `switched` if the new bundle is serving. Installed service files hold these names, so they must not change.
 */
export const RELOAD = { request: "reload-request", outcome: "reload-outcome", switched: "switched" } as const;

export interface Manifest {
  version: string;
  arch: string;
  node: string;
}

export interface ListedFile {
  size: number;
  sha256: string;
  executable: boolean;
}

/** The files of a bundle, keyed by their path within it. */
export type BundleListing = Record<string, ListedFile>;

export interface Installed {
  manifest: Manifest;
  files: BundleListing;
}

export interface Outcome {
  switched: boolean;
  message: string;
}

export function filesToSend(wanted: BundleListing, installed: BundleListing): string[] {
  return Object.entries(wanted)
    .filter(([path, file]) => installed[path]?.sha256 !== file.sha256 || installed[path].executable !== file.executable)
    .map(([path]) => path);
}

export function keeperPath(arch: string): string {
  return KEEPER_BEFORE_ARCH + arch + KEEPER_AFTER_ARCH;
}

/**
 * Returns the path prefix of the work folders, which lie beside the installed bundle at `home`. During an upgrade, the
 * new bundle is tried out in the subfolder `bundle` of a work folder.
 */
export function workFolderPrefix(home: string): string {
  return home.replace(/[^/]*$/, ".$&-upgrade-");
}

/**
 * An agent that was installed by an upgrade was started from a work folder, and its bundle was then moved into place.
 * This maps a path in that work folder to its present location.
 */
export function homeOf(path: string): string {
  return path.replace(/\/\.([^/]+)-upgrade-\w+-\d+\/bundle(?=\/|$)/, "/$1");
}
