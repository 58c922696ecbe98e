import { fstatSync, openSync, readFileSync, type Stats } from "node:fs";
import { chmod, copyFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { AT_FDCWD, fileCall, makeCalls } from "@guestwire/linux";
import { LAUNCHER, MANIFEST } from "@guestwire/protocol/bundle";
import { toByteString } from "../files/byte-strings.ts";
import { bundleFiles, prepareFile } from "./bundle-folder.ts";

interface HeldFile {
  path: string;
  fd: number;
  status: Stats;
  content: Buffer | undefined;
}

/**
 * Holds on to the bundle that this process runs, so that a reload can roll back to it after its files have been
 * replaced. An open descriptor preserves a file that is deleted or renamed over, and costs nothing until then. It does
 * not preserve a file that is written in place, so the few files that are most likely to be edited are also kept in
 * memory.
 */
export class RunningBundle {
  readonly #files: HeldFile[];

  constructor(folder: string) {
    this.#files = bundleFiles(folder).map((path) => {
      const fd = openSync(join(folder, path), "r");
      const inMemory = path === MANIFEST || path === LAUNCHER || path.endsWith(".cjs");
      return { path, fd, status: fstatSync(fd), content: inMemory ? readFileSync(fd) : undefined };
    });
  }

  /** The files whose old content is lost, because they were overwritten in place and no copy is in memory. */
  get overwritten(): string[] {
    const changed = ({ fd, status }: HeldFile): boolean => {
      const { size, mtimeMs } = fstatSync(fd);
      return size !== status.size || mtimeMs !== status.mtimeMs;
    };
    return this.#files.filter((file) => !file.content && changed(file)).map(({ path }) => path);
  }

  async writeTo(folder: string): Promise<void> {
    for (const { path, fd, status, content } of this.#files) {
      const copy = await prepareFile(folder, path);
      if (content) await writeFile(copy, content);
      else if (!(await linkOpenFile(fd, copy))) await copyFile(`/proc/self/fd/${fd}`, copy);
      await chmod(copy, status.mode & 0o777);
    }
  }
}

/** Returns false if the file has been deleted, because the kernel does not link a file that has lost its last name. */
async function linkOpenFile(fd: number, path: string): Promise<boolean> {
  const call = fileCall.link(fd, AT_FDCWD, toByteString(path));
  return (await makeCalls([call], undefined, "stop"))[0] === 0;
}
