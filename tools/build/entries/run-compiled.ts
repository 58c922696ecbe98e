import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { Script } from "node:vm";

/** V8 checks only the length of the source, so the bytecode names the source's first line, which holds its hash. */
export function stampOf(source: string): string {
  return `${source.slice(0, source.indexOf("\n"))} ${process.version} ${process.arch}\n`;
}

export function compile(source: string, filename: string, cachedData?: Buffer): Script {
  return new Script(`(function (require, __dirname) {${source}\n})`, { filename, cachedData });
}

/** Runs a bundle from its bytecode. Any Node but the one that built it compiles the source, as it otherwise would. */
export function runCompiled(folder: string, name: string): void {
  const path = `${folder}/${name}`;
  const source = readFileSync(`${path}.cjs`, "utf8");
  const stamp = stampOf(source);
  const cache = readFileSync(`${path}.cache`);
  const fits = cache.toString("latin1", 0, stamp.length) === stamp;
  const script = compile(source, `${path}.cjs`, fits ? cache.subarray(stamp.length) : undefined);
  script.runInThisContext()(createRequire(path), folder);
}
