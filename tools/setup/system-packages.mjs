// The system packages that building and testing need. QEMU and a kernel are not listed, because
// packages/foundations/image fetches those when a guest is first booted.
import { existsSync, realpathSync } from "node:fs";
import { delimiter, dirname, isAbsolute, join } from "node:path";

/**
 * @typedef {object} SystemPackage
 * @property {"build" | "sqlite" | "test"} for The job that needs the package.
 * @property {string} name The package's name on Debian and Ubuntu.
 * @property {string} provides A program on PATH, or an absolute path. If that exists, the package is not installed.
 */

export const NODE_HEADERS = join(realpathSync(process.execPath), "../../include/node");
/**
 * The folder that holds uv.h. Most builds of Node have it among their own headers. A build that links to a shared libuv
 * leaves it to libuv's package, which is in the same prefix under conda, and otherwise the system's.
 */
export const UV_HEADERS =
  [NODE_HEADERS, dirname(NODE_HEADERS)].find((folder) => existsSync(join(folder, "uv.h"))) ?? "/usr/include";

/** @type {SystemPackage[]} */
export const SYSTEM_PACKAGES = [
  { for: "build", name: "gcc", provides: process.env.CC ?? "cc" },
  { for: "build", name: "libc6-dev", provides: "/usr/include/stdio.h" },
  { for: "build", name: "linux-libc-dev", provides: "/usr/include/linux/sched.h" },
  { for: "build", name: "libuv1-dev", provides: join(UV_HEADERS, "uv.h") },
  { for: "sqlite", name: "g++", provides: process.env.CXX ?? "g++" },
  { for: "sqlite", name: "make", provides: "make" },
  { for: "sqlite", name: "python3", provides: "python3" },
  { for: "test", name: "bash", provides: "bash" },
  { for: "test", name: "chromium", provides: "chromium" },
  // The tests use the flags of GNU's coreutils. BusyBox has most of those programs but no numfmt, which tells the two apart.
  { for: "test", name: "coreutils", provides: "numfmt" },
  { for: "test", name: "curl", provides: "curl" },
  { for: "test", name: "git", provides: "git" },
  { for: "test", name: "less", provides: "less" },
  { for: "test", name: "nginx-light", provides: "/usr/sbin/nginx" },
  { for: "test", name: "make", provides: "make" },
  { for: "test", name: "openssl", provides: "openssl" },
  { for: "test", name: "perl-base", provides: "perl" },
  { for: "test", name: "python3-venv", provides: process.env.PYTHON ?? "python3" },
  { for: "test", name: "tmux", provides: "tmux" },
  { for: "test", name: "util-linux", provides: "prlimit" },
];

/**
 * @param {SystemPackage[]} packages
 * @returns {string[]}
 */
export function missingPackages(packages) {
  const folders = (process.env.PATH ?? "").split(delimiter);
  return packages
    .filter(({ provides }) => !folders.some((dir) => existsSync(isAbsolute(provides) ? provides : join(dir, provides))))
    .map(({ name }) => name);
}
