// Compiles the Node-API addon into dist/native/. Arguments name the architectures; the default is this machine's.
import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, renameSync } from "node:fs";
import { join } from "node:path";
import { NODE_HEADERS } from "../setup/system-packages.mjs";

const SOURCE = "packages/linux/native";
const CROSS_COMPILERS: Record<string, string> = { x64: "x86_64-linux-gnu-gcc", arm64: "aarch64-linux-gnu-gcc" };
const FLAGS = ["-std=gnu11", "-O2", "-Wall", "-Wextra", "-Wshadow", "-Werror", "-D_GNU_SOURCE", "-DNAPI_VERSION=8"];
// Binding every symbol at load keeps the dynamic linker out of the child, which shares our memory.
const LINK = ["-shared", "-fPIC", "-fvisibility=hidden", "-pthread", "-Wl,-z,now", "-s"];

// For a Node that came without its headers, npm has Node-API's, and uv.h is the system's.
const headers = [NODE_HEADERS, "node_modules/node-api-headers/include"].flatMap((folder) => ["-isystem", folder]);
const sources = readdirSync(SOURCE)
  .filter((name) => name.endsWith(".c"))
  .sort()
  .map((name) => join(SOURCE, name));

for (const arch of process.argv.length > 2 ? process.argv.slice(2) : [process.arch]) {
  const compiler = arch === process.arch ? (process.env.CC ?? "cc") : CROSS_COMPILERS[arch];
  if (compiler === undefined) throw new Error(`unknown architecture ${arch}: use x64 or arm64`);
  const folder = `dist/native/linux-${arch}`;
  const output = join(folder, "guestwire.node");
  mkdirSync(folder, { recursive: true });
  execFileSync(compiler, [...FLAGS, ...LINK, ...headers, ...sources, "-o", `${output}.new`], {
    stdio: "inherit",
  });
  // A running agent has the old file mapped: replace it, never overwrite it.
  renameSync(`${output}.new`, output);
}
