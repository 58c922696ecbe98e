/// <reference lib="es2024.arraybuffer" />
import { closeSync, fstatSync, openSync, readFileSync, readSync } from "node:fs";
import { createRequire } from "node:module";
import { Script } from "node:vm";

/**
 * The stamp that ends a bytecode file, and identifies the source and the Node that it was built from. V8 itself checks
 * only the source's length, so the stamp includes the source's first line, which holds its hash.
 */
export function stampOf(source: string): string {
  return `${source.slice(0, source.indexOf("\n"))} ${process.version} ${process.arch}\n`;
}

/**
 * Runs a bundle from its cached bytecode. If the stamp does not match, as on a different Node, it compiles the source
 * instead.
 */
export function runCompiled(folder: string, name: string): void {
  const path = `${folder}/${name}`;
  const source = readFileSync(`${path}.cjs`, "utf8");
  const stamp = stampOf(source);
  const memory = readResizable(`${path}.cache`);
  const cache = Buffer.from(memory);
  const fits = cache.toString("latin1", cache.length - stamp.length) === stamp;
  const cachedData = fits ? cache.subarray(0, -stamp.length) : undefined;
  const script = new Script(source, { filename: `${path}.cjs`, cachedData });
  // V8 has copied the bytecode. Free this buffer now, because an idle agent might not collect garbage for a long time.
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
