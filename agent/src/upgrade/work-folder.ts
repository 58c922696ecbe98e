import { accessSync, constants, lstatSync, mkdirSync, readdirSync, readFileSync, statSync } from "node:fs";
import { rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { workFolderPrefix } from "@guestwire/protocol/bundle";
import { errnoOf } from "../fault.ts";
import { readStat } from "../os/proc.ts";
import { moveUserFiles } from "./bundle-folder.ts";

/**
 * The folder in which one upgrade or reload keeps the bundle that is not installed. It lies beside the installed
 * bundle, because hard links and renames work only within one file system. Its name holds the boot id and the owner's
 * pid, so that two upgrades can run at once, and an abandoned folder can be recognized.
 */
export class WorkFolder {
  readonly bundle: string;
  /** The file that the agent writes when the switch is over. */
  readonly outcome: string;

  constructor(
    private readonly home: string,
    readonly path: string,
  ) {
    this.bundle = join(path, "bundle");
    this.outcome = join(path, "outcome");
  }

  static for(home: string, ownerPid: number): WorkFolder {
    return new WorkFolder(home, `${prefixInThisBoot(home)}${ownerPid}`);
  }

  static all(home: string): WorkFolder[] {
    // The owner is checked, because in a folder such as /tmp another user could create a folder with a matching name.
    const isOurs = (path: string): boolean => {
      const status = lstatSync(path, { throwIfNoEntry: false });
      return status?.isDirectory() === true && status.uid === process.geteuid?.();
    };
    return readdirSync(dirname(home))
      .map((name) => join(dirname(home), name))
      .filter((path) => path.startsWith(workFolderPrefix(home)) && isOurs(path))
      .map((path) => new WorkFolder(home, path));
  }

  get abandoned(): boolean {
    const prefix = prefixInThisBoot(this.home);
    return !this.path.startsWith(prefix) || (readStat(Number(this.path.slice(prefix.length)))?.dead ?? true);
  }

  /**
   * The file that asks the agent under this keeper to switch to `bundle`. Whoever unlinks it first wins: the agent to
   * take the request, or the sender to withdraw it.
   */
  request(keeperPid: number): string {
    return join(this.path, `request-${keeperPid}`);
  }

  /** Creates the folder. If the installed bundle cannot be replaced, it throws an error that says what to do. */
  async create(): Promise<void> {
    const parent = dirname(this.home);
    const homeStatus = statSync(this.home, { throwIfNoEntry: false });
    for (const folder of homeStatus ? [this.home, parent] : [parent]) demandWritable(folder);
    if (homeStatus && homeStatus.dev !== statSync(parent).dev) {
      throw new Error(
        `${this.home} is a mount point, which cannot be replaced: keep the bundle in a folder below the mount point`,
      );
    }
    await this.remove();
    mkdirSync(this.path, { mode: 0o700 });
    mkdirSync(this.bundle);
  }

  async removeBundle(): Promise<void> {
    // The user's files are still in this bundle only if an exchange was interrupted.
    moveUserFiles(this.bundle, this.home);
    await rm(this.bundle, { recursive: true, force: true });
  }

  async remove(): Promise<void> {
    await this.removeBundle();
    await rm(this.path, { recursive: true, force: true });
  }
}

function prefixInThisBoot(home: string): string {
  return `${workFolderPrefix(home)}${readFileSync("/proc/sys/kernel/random/boot_id", "utf8").slice(0, 8)}-`;
}

function demandWritable(folder: string): void {
  try {
    accessSync(folder, constants.W_OK);
  } catch (error) {
    throw new Error(
      errnoOf(error) === "EROFS"
        ? `${folder} is on a read-only file system: remount it writable and try again, ` +
            "or put the new bundle in the image with guestwire bundle --into and reboot"
        : `the agent's user may not write in ${folder}: give it that right, or run the agent as root`,
    );
  }
}
