import { execFileSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { NODE_HEADERS, UV_HEADERS } from "../setup/system-packages.mjs";

const ROOT = join(import.meta.dirname, "../..");
const CROSS_COMPILERS: Record<string, string> = { x64: "x86_64-linux-gnu-gcc", arm64: "aarch64-linux-gnu-gcc" };

export const C_FLAGS = ["-std=gnu11", "-O2", "-Wall", "-Wextra", "-Wshadow", "-Werror", "-D_GNU_SOURCE"];

/** The architectures named on the command line, or else this machine's. */
export function architecturesToBuild(): string[] {
  return process.argv.length > 2 ? process.argv.slice(2) : [process.arch];
}

export function compilerFor(arch: string): string {
  const compiler = arch === process.arch ? (process.env.CC ?? "cc") : CROSS_COMPILERS[arch];
  if (compiler === undefined) throw new Error(`unknown architecture ${arch}: use x64 or arm64`);
  return compiler;
}

export function compileAddon(arch: string, output: string, extraFlags: string[]): void {
  const folder = join(ROOT, "packages/foundations/linux/native");
  const sources = readdirSync(folder)
    .filter((name) => name.endsWith(".c"))
    .sort();
  // If Node was installed without its headers, Node-API's come from npm.
  const headers = [NODE_HEADERS, join(ROOT, "node_modules/node-api-headers/include")].flatMap((each) => [
    "-isystem",
    each,
  ]);
  // `-z now` binds every symbol at load time, so the dynamic linker never runs in a new child, which shares the
  // parent's memory.
  const link = ["-shared", "-fPIC", "-fvisibility=hidden", "-pthread", "-Wl,-z,now"];
  const args = [
    ...C_FLAGS,
    "-DNAPI_VERSION=8",
    // Ubuntu's compiler enables fortification, which calls functions that only glibc has. The same file must load under
    // musl.
    "-U_FORTIFY_SOURCE",
    ...link,
    ...extraFlags,
    ...headers,
    // This folder can hold other libraries' headers too, which must not hide the compiler's own.
    `-idirafter${UV_HEADERS}`,
    ...sources.map((name) => join(folder, name)),
  ];
  execFileSync(compilerFor(arch), [...args, "-o", output], { stdio: "inherit" });
}
