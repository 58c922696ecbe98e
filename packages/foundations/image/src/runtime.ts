// Finds all that a Node binary needs in order to run in an empty image.
import { existsSync } from "node:fs";
import { readFile, realpath } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { ARCHITECTURES, type Architecture } from "./architecture.ts";
import { unpackPackages } from "./debian-archive.ts";
import { type Elf, readElf } from "./elf.ts";
import type { Progress } from "./progress.ts";

/** musl's loader is its whole C library, and stands in for all of these libraries, including glibc's `libc.so.6`. */
const PARTS_OF_MUSL = /^lib(c|pthread|rt|m|dl|util|xnet)\./;

export interface Runtime {
  /** Such as `24.1.0`. */
  version: string;
  node: string;
  loader: string;
  /** Host paths, by the name that the loader looks for. */
  libraries: Map<string, string>;
  /**
   * Files that this Node reads from fixed absolute paths, as Debian's and Fedora's do. Maps each to its path on the
   * host.
   */
  fixedFiles: Map<string, string>;
}

export async function inspectRuntime(
  path: string,
  arch: Architecture,
  addon: string,
  progress?: Progress,
): Promise<Runtime> {
  const node = await realpath(path).catch((cause) => {
    throw new Error(`there is no Node at ${path} (${cause.code})`, { cause });
  });
  const elf = readElf(node);
  if (elf?.machine !== ARCHITECTURES[arch].elfMachine) {
    throw new Error(
      `${path} is not a Linux ${arch} program: give --node the bin/node of a linux-${arch} build of Node`,
    );
  }
  if (!elf.interpreter) throw new Error(`${path} is static, and so cannot load the agent's addon: use a dynamic Node`);

  // For ROOT/usr/bin/node, the libraries below ROOT are the ones that it was built against.
  const root = join(node, "../../..");
  const nearby = [...runPathOf(node, elf), ...libraryFolders(root, arch)];
  const elsewhere =
    arch === process.arch
      ? [dirname(elf.interpreter), ...libraryFolders("/", arch)]
      : libraryFolders(await unpackPackages(["libstdc++6"], { arch, dependencies: true, progress }), arch);
  const locate = (name: string, user: string, preferred: string[]): string => {
    const candidates = [...preferred, ...nearby, ...elsewhere].map((folder) => join(folder, name));
    const found = candidates.find((file) => existsSync(file) && readElf(file)?.machine === elf.machine);
    if (!found) throw new Error(`${user} needs ${name}, which was not found for ${arch}: use a Node from nodejs.org`);
    return found;
  };

  const loaderName = basename(elf.interpreter);
  const isInLoader = (name: string): boolean =>
    name === loaderName || (loaderName.startsWith("ld-musl-") && PARTS_OF_MUSL.test(name));
  const libraries = new Map<string, string>();
  const users = [node, addon];
  for (const user of users) {
    const parsed = readElf(user) as Elf;
    for (const name of parsed.needed) {
      if (isInLoader(name) || libraries.has(name)) continue;
      const file = locate(name, user, runPathOf(user, parsed));
      libraries.set(name, file);
      users.push(file);
    }
  }
  // A loader works only with the libc of its own build.
  const loader = locate(loaderName, node, [dirname(libraries.get("libc.so.6") ?? elf.interpreter)]);

  const code = await readFile([...libraries].find(([name]) => name.startsWith("libnode.so"))?.[1] ?? node);
  const [version] = stringsIn(code, "node.js/v", /(?<=^node\.js\/v)\d+\.\d+\.\d+/);
  if (!version) throw new Error(`${path} is not Node: give --node the path of a node binary`);
  const fixed = ["/usr/share/nodejs/", "/usr/lib/node_modules"].flatMap((start) => stringsIn(code, start, /^\S+\.js$/));
  return { version, node, loader, libraries, fixedFiles: new Map(fixed.map((file) => [file, join(root, file)])) };
}

function libraryFolders(root: string, arch: Architecture): string[] {
  const { triplet } = ARCHITECTURES[arch];
  return [`usr/lib/${triplet}`, `lib/${triplet}`, "usr/lib64", "lib64", "usr/lib", "lib"].map((name) =>
    join(root, name),
  );
}

function runPathOf(file: string, elf: Elf): string[] {
  return elf.runPath.map((folder) => folder.replace(/\$ORIGIN|\$\{ORIGIN\}/g, () => dirname(file)));
}

/** What `pattern` matches in each C string that begins with `start`. */
function stringsIn(code: Buffer, start: string, pattern: RegExp): string[] {
  const found: string[] = [];
  for (let at = code.indexOf(start); at >= 0; at = code.indexOf(start, at + 1)) {
    const match = pattern.exec(code.toString("latin1", at, Math.min(code.indexOf(0, at), at + 256)));
    if (match) found.push(match[0]);
  }
  return found;
}
