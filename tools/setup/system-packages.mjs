// What this repository needs from the operating system. Guests get QEMU and a kernel from packages/foundations/image.
import { existsSync, realpathSync } from "node:fs";
import { delimiter, isAbsolute, join } from "node:path";

/**
 * @typedef {object} SystemPackage
 * @property {"build" | "sqlite" | "test"} for
 * @property {string} name Its name on Debian and Ubuntu.
 * @property {string} provides A program on PATH, or an absolute path, whose presence shows that it is not needed.
 */

export const NODE_HEADERS = join(realpathSync(process.execPath), "../../include/node");
const UV_HEADER = join(existsSync(join(NODE_HEADERS, "uv.h")) ? NODE_HEADERS : "/usr/include", "uv.h");

/** @type {SystemPackage[]} */
export const SYSTEM_PACKAGES = [
  { for: "build", name: "gcc", provides: process.env.CC ?? "cc" },
  { for: "build", name: "libc6-dev", provides: "/usr/include/stdio.h" },
  { for: "build", name: "linux-libc-dev", provides: "/usr/include/linux/sched.h" },
  { for: "build", name: "libuv1-dev", provides: UV_HEADER },
  { for: "sqlite", name: "g++", provides: process.env.CXX ?? "g++" },
  { for: "sqlite", name: "make", provides: "make" },
  { for: "sqlite", name: "python3", provides: "python3" },
  { for: "test", name: "bash", provides: "bash" },
  { for: "test", name: "chromium", provides: "chromium" },
  // The tests use GNU's flags. BusyBox has most of these programs without them, but not this one.
  { for: "test", name: "coreutils", provides: "numfmt" },
  { for: "test", name: "curl", provides: "curl" },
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
