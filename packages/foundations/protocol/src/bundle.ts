// A bundle's layout, and how `guestwire upgrade` hands one to `guestwire-agent --receive-bundle` in the guest.
//
// 1. The receiver prints `Installed`.
// 2. The sender writes a `BundleListing`, then the bytes of each of `filesToSend`, and closes the input.
// 3. The receiver prints an `Outcome`, which it may also do at any earlier point.
//
// Each message is one line of JSON. The receiver is the older of the two, so a later sender must go on speaking this.

export const RECEIVE_FLAG = "--receive-bundle";
export const MANIFEST = "guestwire-bundle.json";
export const LAUNCHER = "bin/guestwire-agent";
/** Whatever else lies in a bundle's folder is its user's, and stays there. */
export const BUNDLE_FOLDERS: readonly string[] = ["agent", "bin", "lib", "libexec", "licenses"];
export const MAX_LINE_BYTES = 1 << 20;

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

/** By path in the bundle. */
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
  return `agent/native/linux-${arch}/guestwire-keeper`;
}

/** How the names of the work folders beside a bundle begin. A new bundle is tried in one, as `bundle`. */
export function workFolderPrefix(home: string): string {
  return home.replace(/[^/]*$/, ".$&-upgrade-");
}

/** An agent that came by an upgrade was started in a work folder. This says where that bundle, or a file of it, is now. */
export function homeOf(path: string): string {
  return path.replace(/\/\.([^/]+)-upgrade-\w+-\d+\/bundle(?=\/|$)/, "/$1");
}
