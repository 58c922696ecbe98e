/// <reference lib="es2024.arraybuffer" />
import { closeSync, fstatSync, openSync, readFileSync, readSync } from "node:fs";
import { createRequire } from "node:module";
import { Script } from "node:vm";

/** V8 checks only the length of the source, so the bytecode ends with the source's first line, which holds its hash. */
export function stampOf(source: string): string {
  return `${source.slice(0, source.indexOf("\n"))} ${process.version} ${process.arch}\n`;
}

/** Runs a bundle from its bytecode. Any Node but the one that built it compiles the source, as it otherwise would. */
export function runCompiled(folder: string, name: string): void {
  const path = `${folder}/${name}`;
  const source = readFileSync(`${path}.cjs`, "utf8");
  const stamp = stampOf(source);
  const memory = readResizable(`${path}.cache`);
  const cache = Buffer.from(memory);
  const fits = cache.toString("latin1", cache.length - stamp.length) === stamp;
  const cachedData = fits ? cache.subarray(0, -stamp.length) : undefined;
  const script = new Script(source, { filename: `${path}.cjs`, cachedData });
  // V8 has made its own copy. Left to the collector, this one could stay for as long as the agent is idle.
  memory.resize(0);
  script.runInThisContext()(createRequire(path), folder);
}

function readResizable(path: string): ArrayBuffer {
  const fd = openSync(path, "r");
  const { size } = fstatSync(fd);
  const memory = new ArrayBuffer(size, { maxByteLength: size });
  memory.resize(readSync(fd, new Uint8Array(memory)));
  closeSync(fd);
  return memory;
}
