// Gathers the licence texts of a bundle's binaries, from where distributions and Node's own archives keep them.
import { existsSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { copy, type FileTree } from "./file-tree.ts";
import type { Runtime } from "./runtime.ts";

const GLIBC = /^lib(c|m|dl|pthread|rt|util|resolv)\.so/;
/** The libraries whose package is not named after them, with that package's names in Debian, Fedora and Arch. */
const PACKAGES: [library: RegExp, packages: RegExp][] = [
  [GLIBC, /^(libc6|glibc)$/],
  [/^libgcc_s\./, /^(libgcc-s1|libgcc|gcc-libs)$/],
  [/^libstdc\+\+\./, /^(libstdc\+\+6|libgcc|gcc-libs)$/],
  [/^libz\./, /^zlib/],
  [/^lib(ssl|crypto)\./, /^(libssl\d|openssl)/],
  [/^libicu/, /^libicu/],
  [/^libbrotli/, /^libbrotli/],
];
/** Debian's copyright files refer to these texts instead of including them. */
const COMMON_LICENCES = ["LGPL-2.1", "GPL-2", "GPL-3"];

/** The texts, and the names of the binaries for which none was found. */
export function runtimeLicences(runtime: Runtime): { tree: FileTree; missing: string[] } {
  const tree: FileTree = {};
  const missing: string[] = [];
  const add = (name: string, files: [string, string][]): void => {
    if (files.length === 0) missing.push(name);
    for (const [path, source] of files) tree[path] = copy(source);
  };
  const prefix = join(runtime.node, "../..");
  const ofNode = [
    "LICENSE",
    "share/doc/node/LICENSE",
    "share/doc/nodejs/LICENSE",
    "share/doc/nodejs/copyright",
    "share/licenses/nodejs/LICENSE",
  ];
  add("node", existing(prefix, ofNode, "node"));
  for (const [name, file] of runtime.libraries) {
    const packages = PACKAGES.find(([library]) => library.test(name))?.[1];
    const stem = lettersAndDigits(name.replace(/\.so\b.*/, ""));
    const follows = (other: string): boolean => new RegExp(`^${stem}\\d*(t64)?$`).test(lettersAndDigits(other));
    add(
      name,
      licencesOf(file, (other) => packages?.test(other) ?? follows(other)),
    );
  }
  for (const [path, source] of existing("/usr/share/common-licenses", COMMON_LICENCES, "common"))
    tree[path] = copy(source);
  return { tree, missing };
}

/** Finds the licence files of the packages that `matches` accepts, in the nearest usr/share above `file`. */
function licencesOf(file: string, matches: (packageName: string) => boolean): [path: string, source: string][] {
  let root = dirname(file);
  while (root !== "/" && !existsSync(join(root, "usr/share"))) root = dirname(root);
  const inside = (folder: string): string[] => (existsSync(folder) ? readdirSync(folder) : []);
  const [docs, licences] = [join(root, "usr/share/doc"), join(root, "usr/share/licenses")];
  return [
    ...inside(docs)
      .filter(matches)
      .flatMap((name) => existing(join(docs, name), ["copyright"], name)),
    ...inside(licences)
      .filter(matches)
      .flatMap((name) => existing(join(licences, name), inside(join(licences, name)), name)),
  ];
}

function existing(folder: string, names: string[], owner: string): [path: string, source: string][] {
  return names
    .filter((name) => existsSync(join(folder, name)))
    .map((name) => [join(owner, name.slice(name.lastIndexOf("/") + 1)), join(folder, name)]);
}

function lettersAndDigits(name: string): string {
  return name.toLowerCase().replace(/[^a-z0-9]/g, "");
}
